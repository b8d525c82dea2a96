#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Where tracefs is, and what keeps this process from using it. Only tracing_directory() changes
// anything, so `doctor` can give the answer that a recording would get.
namespace weft::ftrace {

// Each includes those before it.
enum class Use : std::uint8_t { reading, changing, making_instances };

// Mounts it if need be. Throws if it is absent or cannot be read.
const std::string& tracing_directory();
// Throws the obstacle to this use, if there is one.
void require(Use use);

// Empty if it is not mounted.
std::string mounted_directory();
// Whether it is mounted, and this user may change it.
bool is_at_hand();

// Each is worded as an Error is, and names the setting to change.
std::optional<std::string> obstacle_to(Use use, const std::string& directory);
std::optional<std::string> obstacle_to_mounting();

}  // namespace weft::ftrace
