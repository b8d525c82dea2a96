#include "archive/unpacker.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "archive/extractor.h"
#include "base/path.h"
#include "base/shell.h"
#include "base/temporary.h"
#include "base/units.h"
#include "formats/formats.h"
#include "recording/manifest.h"

namespace weft::archive {
namespace {

constexpr std::string_view kStandardInput = "-";
// As in a zip, from a CI job, of a tar.gz of a trace.json.gz.
constexpr int kMostLayers = 4;

// Standard input is copied even if it is a file, which may have no name or be half read.
bool is_stream(const std::string& path) {
  struct stat status {};
  return path == kStandardInput || (::stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode));
}

// The part of `typed` that names something to unpack; empty if none does.
std::string source_of(std::string typed) {
  if (is_stream(typed)) return typed;
  while (!typed.empty() && !path_exists(typed))
    typed.resize(typed.find('/') == std::string::npos ? 0 : typed.rfind('/'));
  return is_packed(start_of_file(typed)) ? typed : "";
}

void copy_stream(const std::string& source, const std::string& to) {
  std::optional<File> pipe;
  if (source != kStandardInput) pipe.emplace(source, O_RDONLY);
  const int from = pipe ? pipe->fd() : STDIN_FILENO;
  if (::isatty(from) != 0)
    fail("- stands for standard input, which is a terminal\nPipe a trace in, or name its file.");
  const File copy(to, O_WRONLY | O_CREAT | O_EXCL, 0600);
  std::vector<std::uint8_t> piece(kMiB);
  for (Watch watch; !watch.is_hopeless(copy);) {
    const ssize_t size = ::read(from, piece.data(), piece.size());
    if (size == 0) return copy_modified(from, to);
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) fail_errno("cannot read {}", source);
    copy.write(Bytes(piece).first(size));
  }
}

class TraceSearch {
 public:
  explicit TraceSearch(Extractor& extractor) : extractor_(extractor) {}

  // Returns whether all that it found is CTF, which is read as one tree.
  bool visit(const std::string& path, int layers) {
    if (is_packed(start_of_file(path)) && layers < kMostLayers) {
      const std::string packed = path + ".packed-by-weft";
      rename_file(path, packed);
      extractor_.unpack(packed, path);
      remove_tree(packed);
      return visit(path, layers + 1);
    }
    if (is_recording(path) || is_trace_by_itself(path)) {
      traces.push_back(path);
      return !is_recording(path) && path_exists(path + "/metadata");
    }
    const std::size_t first = traces.size();
    bool is_ctf = true;
    for (const std::string& name : list_directory(path))
      is_ctf &= visit(fmt::format("{}/{}", path, name), layers);
    if (is_ctf && traces.size() > first) {
      traces.resize(first);
      traces.push_back(path);
    }
    return is_ctf;
  }

  std::vector<std::string> traces;

 private:
  Extractor& extractor_;
};

}  // namespace

bool needs_unpacking(const std::string& typed) {
  return !source_of(without_final_slashes(typed)).empty();
}

const Unpacker::Unpacked& Unpacker::unpack(const std::string& source, Problems& problems) try {
  const auto earlier = std::ranges::find(unpacked_, source, &Unpacked::source);
  if (earlier != unpacked_.end()) return *earlier;
  if (!scratch_) scratch_.emplace();
  const std::string directory = fmt::format("{}/{}", scratch_->path(), unpacked_.size());
  make_directory(directory);
  Unpacked& made = unpacked_.emplace_back(Unpacked{source, directory + "/trace"});
  const bool is_copied = is_stream(source);
  if (is_copied) copy_stream(source, made.path);
  Extractor extractor(source, File(is_copied ? made.path : source, O_RDONLY).size(), problems);
  if (!is_copied) extractor.unpack(source, made.path);
  TraceSearch search(extractor);
  search.visit(made.path, is_copied ? 0 : 1);
  made.traces = std::move(search.traces);
  return made;
} catch (const SystemError& error) {
  if (scratch_ && error.code() != ENOSPC && error.code() != EDQUOT) throw;
  fail("{}\nweft unpacks {} into {}. Set TMPDIR to a directory with room for it.", error.what(),
       source, temporary_directory());
}

std::string Unpacker::locate(const std::string& typed, Problems& problems) {
  const std::string source = source_of(without_final_slashes(typed));
  if (source.empty()) return typed;
  const Unpacked& unpacked = unpack(source, problems);
  const std::string within = without_final_slashes(typed).substr(source.size());
  // Opening a file that is no trace says what it is.
  if (!within.empty() || !is_directory(unpacked.path)) return unpacked.path + within;
  const std::vector<std::string>& traces = unpacked.traces;
  if (traces.size() == 1) return traces[0];
  if (traces.empty()) fail("{} holds no trace\n{}", source, what_weft_reads());
  std::string list;
  for (const std::string& trace : std::span(traces).first(std::min<std::size_t>(traces.size(), 20)))
    list += "\n  " + shell_word(as_typed(trace));
  fail("{} holds {} traces\n{} those to read together:{}", source, traces.size(),
       is_stream(source) ? "Save it to a file, and name" : "Name", list);
}

std::string Unpacker::as_typed(std::string text) const {
  for (const Unpacked& unpacked : unpacked_) {
    for (std::size_t at = 0; (at = text.find(unpacked.path, at)) != std::string::npos;
         at += unpacked.source.size()) {
      text.replace(at, unpacked.path.size(), unpacked.source);
    }
  }
  return text;
}

std::vector<std::string> Unpacker::sources() const {
  std::vector<std::string> sources;
  for (const Unpacked& unpacked : unpacked_) sources.push_back(unpacked.source);
  return sources;
}

void Unpacker::clear() {
  unpacked_.clear();
  scratch_.reset();
}

}  // namespace weft::archive
