#include "archive/extractor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "archive/decompressor.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/formats.h"

namespace weft::archive {
namespace {

// Traces shrink to a hundredth at best. Zeros shrink to a thousandth or less.
constexpr std::uint64_t kMostGrowth = 300;
constexpr std::uint64_t kAlwaysAllowed = 256 * kMiB;
constexpr std::uint64_t kMostFiles = 50'000;
constexpr std::size_t kMostDepth = 32;

bool is_zip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

bool is_tar(std::string_view start) {
  constexpr std::size_t kMagicAt = 257;
  return start.size() > kMagicAt && start.substr(kMagicAt).starts_with("ustar");
}

// What macOS adds beside each file. In a CTF trace it would be taken for a stream.
bool is_finder_litter(std::string_view component) {
  return component == "__MACOSX" || component == ".DS_Store" || component.starts_with("._");
}

// The time of a perf.data decides which builds of its programs can be trusted.
void set_modified(const std::string& path, timespec time) {
  const timespec times[] = {time, time};
  ::utimensat(AT_FDCWD, path.c_str(), times, 0);
}

struct TarInput {
  Decompressor& decompressor;
  Bytes first;

  static la_ssize_t read(::archive*, void* self, const void** data) {
    auto& [decompressor, first] = *static_cast<TarInput*>(self);
    const Bytes piece = first.empty() ? decompressor.next() : std::exchange(first, {});
    *data = piece.data();
    return static_cast<la_ssize_t>(piece.size());
  }
};

}  // namespace

bool is_packed(std::string_view start) {
  return is_zip(start) || is_tar(start) || is_compressed(start);
}

void copy_modified(int from, const std::string& to) {
  struct stat status {};
  const bool has_time = ::fstat(from, &status) == 0 && S_ISREG(status.st_mode);
  set_modified(to, has_time ? status.st_mtim : timespec{});
}

bool Watch::is_hopeless(const File& file) {
  if (is_known_ || file.size() <= kMostBytesToRecognise) return false;
  is_known_ = is_packed(start_of_file(file.path())) || find_format(file.path()) != nullptr;
  return !is_known_;
}

Extractor::Extractor(std::string name, std::uint64_t size, Problems& problems)
    : name_(std::move(name)),
      problems_(problems),
      most_bytes_(kAlwaysAllowed + kMostGrowth * size) {}

void Extractor::count_file() {
  if (++files_ <= kMostFiles) return;
  fail("{} has more than the limit of {} files\nIf you trust it, unpack it yourself.", name_,
       format_count(kMostFiles));
}

void Extractor::count_bytes(std::uint64_t bytes) {
  if (bytes > most_bytes_ - bytes_) {
    fail(
        "{} unpacks to more than the limit of {}, which is {} and {} times its size\n"
        "If you trust it, unpack it yourself.",
        name_, format_size(most_bytes_), format_size(kAlwaysAllowed), kMostGrowth);
  }
  bytes_ += bytes;
}

void Extractor::report(const std::string& where, const std::string& damage) {
  problems_.damaged(
      fmt::format("{} cannot be unpacked whole: {}\n"
                  "Events may be missing or wrong. Copy or download the file again.",
                  where, damage));
}

std::string Extractor::place_for(std::string_view name, const std::string& to) {
  std::vector<std::string_view> components = split(name, '/');
  std::erase_if(components, [](std::string_view it) { return it.empty() || it == "."; });
  if (std::ranges::any_of(components, is_finder_litter)) return {};
  if (components.empty() || components.size() > kMostDepth ||
      std::ranges::find(components, "..") != components.end()) {
    problems_.damaged(fmt::format(
        "{} has a file named \"{}\"\nIt is left out, since it lies outside the archive or more "
        "than {} directories deep.",
        to, name, kMostDepth));
    return {};
  }
  std::string path = to;
  for (const std::string_view component : components) {
    if (::mkdir(path.c_str(), 0700) == 0) count_file();
    path.append("/").append(component);
  }
  return path;
}

void Extractor::write_entry(const Handle& reader, const std::string& path,
                            std::uint64_t stated_size) {
  const File file(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
  const auto read_block = WEFT_ARCHIVE(read_data_block);
  for (std::uint64_t counted = stated_size;;) {
    const void* data = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    const int status = read_block(reader.get(), &data, &size, &offset);
    if (status == ARCHIVE_EOF) break;
    if (status < ARCHIVE_WARN) return report(path, error_of(reader));
    if (const std::uint64_t end = offset + size; end > counted)
      count_bytes(end - std::exchange(counted, end));
    file.write_at(offset, {static_cast<const std::uint8_t*>(data), size});
    if (status == ARCHIVE_WARN) return report(path, error_of(reader));
  }
  // A sparse file may end in a hole.
  if (file.size() < stated_size) file.resize(stated_size);
}

void Extractor::extract(const Handle& reader, const std::string& to) {
  make_directory(to);
  archive_entry* entry = nullptr;
  for (int status = 0;
       (status = WEFT_ARCHIVE(read_next_header)(reader.get(), &entry)) != ARCHIVE_EOF;) {
    count_file();
    if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY) return report(to, error_of(reader));
    const auto type = WEFT_ARCHIVE(entry_filetype)(entry);
    if (type == AE_IFDIR) continue;
    // One that is left out is still decompressed.
    const std::uint64_t size = std::max<la_int64_t>(WEFT_ARCHIVE(entry_size)(entry), 0);
    count_bytes(size);
    const char* name = WEFT_ARCHIVE(entry_pathname)(entry);
    const std::string path = place_for(name != nullptr ? name : "", to);
    if (path.empty()) continue;
    if (WEFT_ARCHIVE(entry_is_encrypted)(entry) != 0)
      fail("{} needs a password\nUnpack it yourself.", name_);
    const char* link = WEFT_ARCHIVE(entry_hardlink)(entry);
    const std::string same = link != nullptr ? place_for(link, to) : "";
    // A file that was added again replaces the earlier one, or is a link to itself.
    if (same == path) continue;
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
      report(path, std::generic_category().message(errno));
    } else if (link != nullptr) {
      if (::link(same.c_str(), path.c_str()) == 0) {
        count_bytes(File(path, O_RDONLY).size());
      } else {
        report(path, "the file that it is a link to is missing");
      }
    } else if (type == AE_IFREG) {
      write_entry(reader, path, size);
      // It may have been cut to a whole second.
      set_modified(path, {WEFT_ARCHIVE(entry_mtime)(entry), 999'999'999});
    } else {
      problems_.warn(path + " is left out, since it is a link or another special file");
    }
  }
}

void Extractor::unpack(const std::string& file, const std::string& to) {
  const Utf8Names names;
  const File packed(file, O_RDONLY);
  const std::string start = start_of_file(file);
  const auto new_reader = [] { return Handle(WEFT_ARCHIVE(read_new)(), WEFT_ARCHIVE(read_free)); };
  if (is_zip(start)) {
    const Handle zip = new_reader();
    WEFT_ARCHIVE(read_support_format_zip)(zip.get());
    if (WEFT_ARCHIVE(read_open_fd)(zip.get(), packed.fd(), 256 * kKiB) < ARCHIVE_OK)
      fail("{} cannot be unpacked: {}", to, error_of(zip));
    return extract(zip, to);
  }
  Decompressor decompressor(packed, start);
  Bytes piece = decompressor.next();
  if (is_tar(as_text(piece))) {
    TarInput input{decompressor, piece};
    const Handle tar = new_reader();
    WEFT_ARCHIVE(read_support_format_tar)(tar.get());
    if (WEFT_ARCHIVE(read_open)(tar.get(), &input, nullptr, TarInput::read, nullptr) < ARCHIVE_OK)
      fail("{} cannot be unpacked: {}", to, error_of(tar));
    extract(tar, to);
    // libarchive says nothing of a tar that was cut between two files.
    if (WEFT_ARCHIVE(errno)(tar.get()) == 0 && decompressor.damage().empty() &&
        WEFT_ARCHIVE(filter_bytes)(tar.get(), -1) == WEFT_ARCHIVE(read_header_position)(tar.get()))
      report(to, "its end is missing");
    // The checksum comes last.
    while (!(piece = decompressor.next()).empty()) count_bytes(piece.size());
  } else {
    const File plain(to, O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (Watch watch; !piece.empty(); piece = decompressor.next()) {
      count_bytes(piece.size());
      plain.write(piece);
      if (watch.is_hopeless(plain)) return;
    }
    copy_modified(packed.fd(), to);
  }
  if (!decompressor.damage().empty()) report(to, decompressor.damage());
}

}  // namespace weft::archive
