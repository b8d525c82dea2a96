#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "ring/control.h"

// The recorder's side of ring/control.h.
namespace weft {

// What a memory map adds to the name of a file that is gone.
inline constexpr std::string_view kRemovedMark = " (deleted)";

// A control page in a process's memory map.
struct ControlMapping {
  std::string addresses;
  std::string file;  // "weft-UID/control"; empty if it was removed, or is a System V segment
  std::optional<int> segment;
};

// `maps` is the text of /proc/PID/maps.
std::vector<ControlMapping> find_control_pages(std::string_view maps);

class ControlPage {
 public:
  using Requests = ring::AttachRequest[ring::ControlPage::kRequests];

  // `directory` is the process's /dev/shm, as weft reaches it.
  ControlPage(pid_t pid, const ControlMapping& mapping, const std::string& directory);

  // The pages that the user's next programs will map, which are made if they are absent. One whose
  // name someone else has taken is left out.
  static std::vector<ControlPage> of_user(uid_t uid);

  bool is(const ControlPage& other) const { return identity_ == other.identity_; }
  void read(Requests& requests) const;
  // Changes the requests, and tells the programs.
  void edit(const std::function<void(Requests&)>& change) const;

 private:
  ControlPage() = default;
  void use_file(File file);
  void use_segment(int id);

  std::string identity_;
  // A file is not mapped, since its owner could truncate it. A segment cannot be.
  std::optional<File> file_;
  std::shared_ptr<ring::ControlPage> segment_;
};

}  // namespace weft
