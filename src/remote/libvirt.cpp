#include "remote/libvirt.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/numbers.h"
#include "base/process.h"

namespace weft::remote {
namespace {

constexpr std::chrono::seconds kPatience(10);
// A guest that is shut off has no id, and its CID may be another's by now.
constexpr char kCidOfRunningGuest[] = "/domain[@id]/devices/vsock/cid/@address";

// The answer is one short line, which the pipe holds until virsh has ended.
std::string ask_virsh(const std::string& name) {
  const Pipe answer;
  Process virsh({"virsh", "--readonly", "dumpxml", "--domain", name, "--xpath", kCidOfRunningGuest},
                {ProcessOptions::kDevNull, answer.writer.get(), ProcessOptions::kDevNull});
  if (!virsh.wait_for(kPatience)) virsh.send_signal(SIGKILL);
  virsh.wait();
  ::fcntl(answer.reader.get(), F_SETFL, O_NONBLOCK);
  std::string text(64, '\0');
  text.resize(std::max<ssize_t>(::read(answer.reader.get(), text.data(), text.size()), 0));
  return text;
}

}  // namespace

std::optional<std::uint32_t> cid_from_libvirt(const std::string& name) try {
  const std::string answer = ask_virsh(name);  // address="3"
  return leading_number<std::uint32_t>(answer.substr(answer.find('"') + 1));
} catch (const SystemError&) {
  return std::nullopt;
}

}  // namespace weft::remote
