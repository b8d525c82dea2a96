#include "remote/libvirt.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <csignal>

#include "base/file.h"
#include "capture/machine.h"

namespace weft::remote {
namespace {

constexpr std::int64_t kPatienceNs = 10'000'000'000;
constexpr std::size_t kMostXml = 4 << 20;

std::string read_until_end(const Fd& pipe) {
  const std::int64_t deadline = monotonic_ns() + kPatienceNs;
  std::string text;
  while (text.size() < kMostXml) {
    const auto left_ms = static_cast<int>((deadline - monotonic_ns()) / 1'000'000);
    pollfd watched{pipe.get(), POLLIN, 0};
    if (left_ms <= 0 || TEMP_FAILURE_RETRY(::poll(&watched, 1, left_ms)) <= 0) break;
    char piece[4096];
    const ssize_t size = ::read(pipe.get(), piece, sizeof piece);
    if (size <= 0) break;
    text.append(piece, size);
  }
  return text;
}

std::string domain_xml(const std::string& name) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return "";
  const Fd output(ends[0]);
  Fd input(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, input.get(), STDOUT_FILENO);
  const char* words[] = {"virsh", "--readonly", "dumpxml", "--domain", name.c_str(), nullptr};
  pid_t virsh = 0;
  const int code =
      ::posix_spawnp(&virsh, words[0], &actions, nullptr, const_cast<char**>(words), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return "";
  input = Fd();
  std::string xml = read_until_end(output);
  ::kill(virsh, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(virsh, nullptr, 0));
  return xml;
}

// The number in an attribute of the first such element.
std::optional<std::uint32_t> attribute(std::string_view xml, const std::string& element,
                                       const std::string& name) {
  const std::size_t start = xml.find("<" + element + " ");
  if (start == xml.npos) return std::nullopt;
  const std::string_view tag = xml.substr(start, xml.find('>', start) - start);
  const std::size_t at = tag.find(" " + name + "=");
  if (at == tag.npos) return std::nullopt;
  const std::string_view value = tag.substr(std::min(tag.size(), at + name.size() + 3));
  std::uint32_t number = 0;
  if (std::from_chars(value.begin(), value.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace

std::optional<std::uint32_t> cid_from_libvirt(const std::string& name) {
  const std::string xml = domain_xml(name);
  // A guest that is shut off has no id, and its CID may be another's by now.
  if (!attribute(xml, "domain", "id")) return std::nullopt;
  return attribute(xml, "cid", "address");
}

}  // namespace weft::remote
