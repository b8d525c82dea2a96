#include "archive/packer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include <exception>
#include <filesystem>
#include <set>
#include <utility>

#include "archive/libarchive.h"
#include "base/file.h"
#include "base/path.h"
#include "base/units.h"
#include "base/workers.h"
#include "formats/formats.h"
#include "recording/contents.h"
#include "recording/manifest.h"

namespace weft::archive {
namespace {

namespace fs = std::filesystem;

// libarchive's own zstd filter has no checksum, and only a level to choose.
class Compressor {
 public:
  explicit Compressor(const std::string& path) : file_(path, O_WRONLY | O_CREAT | O_EXCL) {
    tune(false);
  }

  // Events repeat in runs of three to six bytes, and only nearby. A search for those gives what
  // level 19 does, ten times as fast, and up to 40% less than level 9.
  void expect(bool program_events) {
    if (program_events == has_program_events_) return;
    write({}, ZSTD_e_end);
    tune(program_events);
  }

  void write(Bytes bytes, ZSTD_EndDirective how) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (std::size_t left = 1; how == ZSTD_e_end ? left != 0 : in.pos < in.size;) {
      ZSTD_outBuffer out{buffer_.data(), buffer_.size(), 0};
      left = ZSTD_compressStream2(context_.get(), &out, &in, how);
      if (ZSTD_isError(left) != 0) fail("cannot compress: {}", ZSTD_getErrorName(left));
      file_.write(Bytes(buffer_).first(out.pos));
    }
  }

  // For libarchive, through which no exception may pass.
  static la_ssize_t take(::archive*, void* self, const void* data, std::size_t size) {
    auto& compressor = *static_cast<Compressor*>(self);
    try {
      compressor.write({static_cast<const std::uint8_t*>(data), size}, ZSTD_e_continue);
      return static_cast<la_ssize_t>(size);
    } catch (const std::exception&) {
      compressor.failure = std::current_exception();
      return -1;
    }
  }

  std::exception_ptr failure;

 private:
  void tune(bool program_events) {
    has_program_events_ = program_events;
    const auto set = [&](ZSTD_cParameter what, int value) {
      ZSTD_CCtx_setParameter(context_.get(), what, value);
    };
    ZSTD_CCtx_reset(context_.get(), ZSTD_reset_parameters);
    set(ZSTD_c_checksumFlag, 1);
    set(ZSTD_c_nbWorkers, static_cast<int>(usable_cpus(16)));
    set(ZSTD_c_compressionLevel, 6);
    if (!program_events) return;
    set(ZSTD_c_strategy, ZSTD_btultra);
    set(ZSTD_c_minMatch, 3);
    set(ZSTD_c_searchLog, 1);
    set(ZSTD_c_targetLength, 32);
    set(ZSTD_c_windowLog, 17);
    set(ZSTD_c_chainLog, 14);
    set(ZSTD_c_hashLog, 14);
  }

  File file_;
  std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context_{ZSTD_createCCtx(),
                                                                   ZSTD_freeCCtx};
  std::vector<std::uint8_t> buffer_ = std::vector<std::uint8_t>(ZSTD_CStreamOutSize());
  bool has_program_events_ = false;
};

struct TraceFiles {
  void add(const std::string& path, bool is_in_trace) {
    if (!is_directory(path)) {
      if (is_in_trace && fs::is_regular_file(path)) files.push_back(path);
      return;
    }
    if (!seen.insert(fs::canonical(path)).second) return;
    is_in_trace = is_in_trace || is_trace_by_itself(path);
    for (const std::string& name : list_directory(path)) {
      if (name[0] != '.') add(fmt::format("{}/{}", path, name), is_in_trace);
    }
  }

  std::vector<std::string> files;
  std::set<fs::path> seen;  // links can lead to a directory twice
};

std::vector<std::string> files_of(const std::string& root) {
  if (is_recording(root)) return list_readable_files(root);
  TraceFiles found;
  found.add(root, !is_directory(root));
  return found.files;
}

}  // namespace

void pack(const std::string& path, const std::string& output, const std::atomic<bool>& cancelled) {
  fs::path whole = fs::canonical(path);
  // CTF's and perf's directories may be named by their main file.
  const bool is_main = whole.filename() == "metadata" || whole.filename() == "data";
  if (is_main && !fs::is_directory(whole) && is_trace_by_itself(whole.parent_path()))
    whole = whole.parent_path();
  const std::string root = whole;
  const std::string name = whole.filename();
  const Utf8Names names;
  Compressor compressor(output);
  const Handle tar(WEFT_ARCHIVE(write_new)(), WEFT_ARCHIVE(write_free));
  const auto check = [&](la_ssize_t status) {
    if (compressor.failure) std::rethrow_exception(compressor.failure);
    if (status < 0 && status != ARCHIVE_WARN) fail("cannot write {}: {}", output, error_of(tar));
  };
  check(WEFT_ARCHIVE(write_set_format_pax_restricted)(tar.get()));
  check(WEFT_ARCHIVE(write_set_bytes_per_block)(tar.get(), 0));
  check(WEFT_ARCHIVE(write_open)(tar.get(), &compressor, nullptr, Compressor::take, nullptr));
  std::vector<std::uint8_t> piece(kMiB);
  for (const std::string& each : files_of(root)) {
    const File file(each, O_RDONLY);
    struct stat status {};
    if (::fstat(file.fd(), &status) != 0) fail_errno("cannot read {}", each);
    const auto size = static_cast<std::uint64_t>(status.st_size);
    if (size > 64 * kKiB) compressor.expect(is_stream_name(std::string(last_component(each))));
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(WEFT_ARCHIVE(entry_new)(),
                                                                         WEFT_ARCHIVE(entry_free));
    WEFT_ARCHIVE(entry_copy_pathname)(entry.get(), (name + each.substr(root.size())).c_str());
    WEFT_ARCHIVE(entry_set_mode)(entry.get(), AE_IFREG | (status.st_mode & 0666));
    WEFT_ARCHIVE(entry_set_size)(entry.get(), status.st_size);
    WEFT_ARCHIVE(entry_set_mtime)(entry.get(), status.st_mtime, 0);
    check(WEFT_ARCHIVE(write_header)(tar.get(), entry.get()));
    for (std::uint64_t at = 0; at < size;) {
      // Without this, freeing the writer would compress zeros for the rest of the file.
      if (cancelled) return static_cast<void>(WEFT_ARCHIVE(write_fail)(tar.get()));
      const std::size_t got = file.read_at(at, piece.data(), std::min(piece.size(), size - at));
      if (got == 0) fail("{} shrank while it was read\nWait until its recorder has ended.", each);
      check(WEFT_ARCHIVE(write_data)(tar.get(), piece.data(), got));
      at += got;
    }
  }
  check(WEFT_ARCHIVE(write_close)(tar.get()));
  compressor.write({}, ZSTD_e_end);
}

}  // namespace weft::archive
