#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "capture/command/account.h"
#include "capture/command/control_page.h"
#include "capture/options.h"
#include "ring/segment.h"

namespace weft {

// Whether a process has a control page, through which it can be asked to join a recording.
bool has_libweft(pid_t pid);

// The running processes that --attach names, and the requests that ask them to join a recording.
class Attachment {
 public:
  // Finds and checks the processes. Throws if one cannot be recorded.
  Attachment(const RecordOptions& options, const Account& account);
  ~Attachment();

  // The processes' /dev/shm: as this process reaches it, and as another weft can.
  std::string shared_directory() const;
  const std::string& public_directory() const { return public_directory_; }
  bool shares_our_directory() const { return public_directory_ == ring::kSharedDirectory; }
  bool has_outsiders() const { return has_outsiders_; }
  uid_t uid() const { return uid_; }
  std::vector<int> cpus() const;

  void request(std::uint64_t token);
  void withdraw();

  // Never, for --attach all.
  bool all_ended() const;
  // For an agent, whose messages the user may not see.
  const std::vector<std::string>& left_out() const { return left_out_; }

 private:
  struct Target {
    pid_t pid;
    Fd pidfd;
  };
  struct Page {
    ControlPage control;
    std::vector<ring::AttachRequest> requests;
  };

  void add_process(pid_t pid, bool takes_outsiders);
  void add_all(uid_t uid, bool may_be_none);
  Page& add_page(ControlPage control);
  void check_not_recorded(pid_t pid, const std::string& segment_name) const;

  Fd directory_;
  std::string public_directory_;
  uid_t uid_ = 0;
  pid_t first_to_join_ = 0;
  bool has_outsiders_ = false;
  std::vector<Target> targets_;
  std::vector<Page> pages_;
  std::vector<std::string> left_out_;
  std::uint64_t token_ = 0;
};

}  // namespace weft
