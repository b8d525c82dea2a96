#include "output/staged_output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "ctf/metadata.h"
#include "dat/reader.h"

namespace weft {
namespace {

constexpr int kStopSignals[] = {SIGINT, SIGTERM, SIGHUP};
std::atomic<int> caught_signal = 0;
std::atomic<std::atomic<bool>*> cancelled_flag = nullptr;

void note_signal(int signal) {
  caught_signal = signal;
  *cancelled_flag = true;
}

void handle_stop_signals(void (*handler)(int)) {
  for (const int signal : kStopSignals) {
    if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

bool starts_as_ctf_does(const std::string& path) {
  constexpr std::uint32_t kIndex = 0xc1f1dcc1;
  std::uint32_t magic = 0;
  if (File(path, O_RDONLY).read_at(0, &magic, sizeof magic) == 0) return true;
  return magic == ctf::kPacketMagic || swap_bytes(magic) == ctf::kPacketMagic || magic == kIndex ||
         swap_bytes(magic) == kIndex;
}

bool starts_as_metadata_does(const std::string& path) {
  constexpr std::string_view kStarts[] = {"/* CTF", "\x1e", "\x57\x1d\xd1\x75", "\x75\xd1\x1d\x57"};
  std::string start(8, '\0');
  File(path, O_RDONLY).read_at(0, start.data(), start.size());
  return std::any_of(std::begin(kStarts), std::end(kStarts),
                     [&](std::string_view known) { return start.starts_with(known); });
}

bool starts_as_perfetto_export_does(const std::string& path) {
  constexpr std::string_view kFirstPacket = "\x0a\x07\x50\x01\x68\x01\xb8\x05\x01";
  std::string start(kFirstPacket.size(), '\0');
  File(path, O_RDONLY).read_at(0, start.data(), start.size());
  return start == kFirstPacket;
}

bool holds_only_ctf(const std::string& directory, bool in_trace) {
  in_trace = in_trace || path_exists(directory + "/metadata");
  for (const std::string& name : list_directory(directory)) {
    const std::string path = fmt::format("{}/{}", directory, name);
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0) return false;
    if (S_ISDIR(status.st_mode)) {
      if (!holds_only_ctf(path, in_trace)) return false;
    } else if (!S_ISREG(status.st_mode) || !in_trace ||
               !(name == "metadata" ? starts_as_metadata_does(path) : starts_as_ctf_does(path))) {
      return false;
    }
  }
  return true;
}

void check_replaceable(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return;
  if (S_ISREG(status.st_mode) &&
      (status.st_size == 0 || dat::looks_like_dat(path) || starts_as_perfetto_export_does(path))) {
    return;
  }
  if (S_ISDIR(status.st_mode) && holds_only_ctf(path, false)) return;
  fail(
      "{} exists, and is not just a trace.dat, a CTF trace or a Perfetto export\n"
      "It was left alone. Choose another name with -o, or remove it.",
      path);
}

std::string replaceable(std::string path) {
  path = without_final_slashes(std::move(path));
  check_replaceable(path);
  return path;
}

}  // namespace

Workspace::Workspace(const std::string& parent, const std::string& output,
                     std::atomic<bool>& cancelled)
    : path_(parent + kPrefix + "XXXXXX") {
  cancelled_flag = &cancelled;
  handle_stop_signals(note_signal);
  if (::mkdtemp(path_.data()) == nullptr) {
    const int code = errno;
    handle_stop_signals(SIG_DFL);
    throw SystemError(code, "cannot create " + output);
  }
}

Workspace::~Workspace() {
  remove();
  handle_stop_signals(SIG_DFL);
  if (caught_signal != 0) std::raise(caught_signal);
}

bool Workspace::was_interrupted() {
  return caught_signal != 0;
}

void Workspace::remove() const noexcept {
  try {
    remove_tree(path_);
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
}

StagedOutput::StagedOutput(const std::string& path, std::atomic<bool>& cancelled)
    : path_(replaceable(path)),
      workspace_(directory_prefix(path_), path_, cancelled),
      staged_(fmt::format("{}/{}", workspace_.path(), last_component(path_))) {}

void StagedOutput::commit() {
  if (caught_signal != 0) return;
  check_replaceable(path_);
  if (::rename(staged_.c_str(), path_.c_str()) == 0) return;
  // rename() replaces neither a directory that has files, nor one kind of file by another.
  if (::renameat2(AT_FDCWD, staged_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) == 0) return;
  if (errno != EINVAL && errno != ENOSYS) fail_errno("cannot replace {}", path_);
  const std::string replaced = staged_ + ".old";
  rename_file(path_, replaced);
  if (::rename(staged_.c_str(), path_.c_str()) == 0) return;
  const int code = errno;
  rename_file(replaced, path_);
  throw SystemError(code, "cannot replace " + path_);
}

}  // namespace weft
