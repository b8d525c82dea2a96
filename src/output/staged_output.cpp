#include "output/staged_output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/shell.h"
#include "ctf/metadata.h"
#include "dat/reader.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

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

bool starts_as_perfetto_export_does(const std::string& path) {
  constexpr std::string_view kFirstPacket = "\x0a\x07\x50\x01\x68\x01\xb8\x05\x01";
  std::string start(kFirstPacket.size(), '\0');
  File(path, O_RDONLY).read_at(0, start.data(), start.size());
  return start == kFirstPacket;
}

// A recorded trace.dat, weft's or another tool's, cannot be made again.
bool is_dat_export(const std::string& path) {
  if (!dat::looks_like_dat(path)) return false;
  Problems unheard([](const std::string&) {});
  return dat::is_export(*dat::open_trace(path, unheard));
}

// Nothing unless `directory` holds one trace that weft exported, and nothing else.
std::optional<ctf::Metadata> exported_trace_in(const fs::path& directory) {
  if (!fs::is_regular_file(fs::symlink_status(directory / "metadata"))) return std::nullopt;
  ctf::Metadata metadata = ctf::read_metadata(MappedFile(directory / "metadata").bytes());
  if (!metadata.from_exporter() || !metadata.uuid) return std::nullopt;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    const std::string name = entry.path().filename();
    if (name == "metadata") continue;
    if (!fs::is_regular_file(entry.symlink_status()) ||
        !path_matches(name, "stream_+([0-9])_+([0-9])")) {
      return std::nullopt;
    }
    ctf::Uuid uuid{};
    File(entry.path(), O_RDONLY).read_at(sizeof ctf::kPacketMagic, uuid.data(), uuid.size());
    if (uuid != metadata.uuid) return std::nullopt;
  }
  return metadata;
}

// An empty directory counts as one.
bool is_ctf_export(const fs::path& directory) {
  if (exported_trace_in(directory)) return true;
  std::set<std::string> ids;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    if (!fs::is_directory(entry.symlink_status()) ||
        !path_matches(entry.path().filename(), "+([0-9])")) {
      return false;
    }
    const std::optional<ctf::Metadata> metadata = exported_trace_in(entry.path());
    if (!metadata) return false;
    ids.emplace(metadata->env_text("weft_export_id"));
  }
  return ids.size() <= 1 && !ids.contains("");
}

// An extended attribute holds the hash of what weft wrote, so a file that was edited is the user's.
constexpr const char* kOwnAttribute = "user.weft.export";

std::size_t hash_of_file(const std::string& path) {
  return std::hash<std::string_view>()(as_text(MappedFile(path).bytes()));
}

bool is_marked_as_own(const std::string& path) {
  std::size_t hash = 0;
  return ::getxattr(path.c_str(), kOwnAttribute, &hash, sizeof hash) == sizeof hash &&
         hash == hash_of_file(path);
}

bool is_export(const std::string& path, const struct stat& status) {
  try {
    if (S_ISDIR(status.st_mode)) return is_ctf_export(path);
    return S_ISREG(status.st_mode) && (status.st_size == 0 || is_marked_as_own(path) ||
                                       is_dat_export(path) || starts_as_perfetto_export_does(path));
  } catch (const std::runtime_error&) {
    return false;
  }
}

void check_replaceable(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0 || is_export(path, status)) return;
  fail(
      "{} exists, and is not just an earlier export of weft's\n"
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

void StagedOutput::mark_as_own() const {
  const std::size_t hash = hash_of_file(staged_);
  ::setxattr(staged_.c_str(), kOwnAttribute, &hash, sizeof hash, 0);
}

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
