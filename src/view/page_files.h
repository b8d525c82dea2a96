#pragma once

#include <span>
#include <string_view>

namespace weft::view {

struct PageFile {
  std::string_view name;
  std::string_view content;
};

// The files of page/, which embed.cmake puts in the binary.
std::span<const PageFile> page_files();

}  // namespace weft::view
