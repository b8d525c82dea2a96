#include "symbols/naming/debug_files.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fmt/ranges.h>
#include <lzma.h>
#include <sys/auxv.h>
#include <zlib.h>

#include <cstdlib>

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

namespace weft::symbols {
namespace {

constexpr char kDebugDirectory[] = "/usr/lib/debug";
constexpr std::size_t kLargestEmbedded = 256 * kMiB;

std::string noted_build_id(const OpenElf& file) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(file.elf.get(), &bytes);
  if (size > 0) return {static_cast<const char*>(bytes), static_cast<std::size_t>(size)};
  // A copy from memory has the note, but no section for it.
  return read_head(file.file.get()).value_or(ElfHead()).build_id;
}

std::uint32_t checksum_of(const OpenElf& file) {
  std::size_t size = 0;
  const char* bytes = elf_rawfile(file.elf.get(), &size);
  return static_cast<std::uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(bytes), size));
}

// The library is loaded only here, since it brings in an HTTP client and few users want it.
Fd download(const std::string& build_id) {
  const bool is_static = ::getauxval(AT_BASE) == 0;
  void* library = is_static ? nullptr : ::dlopen("libdebuginfod.so.1", RTLD_NOW);
  if (library == nullptr) return {};
  const auto begin = reinterpret_cast<void* (*)()>(::dlsym(library, "debuginfod_begin"));
  const auto find = reinterpret_cast<int (*)(void*, const char*, int, char**)>(
      ::dlsym(library, "debuginfod_find_debuginfo"));
  static void* const client = begin != nullptr && find != nullptr ? begin() : nullptr;
  if (client == nullptr) return {};
  return Fd(
      std::max(-1, find(client, build_id.data(), static_cast<int>(build_id.size()), nullptr)));
}

std::optional<OpenElf> find_file(const DebugSearch& search, const std::string& build_id,
                                 std::vector<std::string> paths, auto is_right) {
  if (build_id.size() >= 2) {
    const std::string hex = fmt::format("{:02x}", fmt::join(bytes_of(build_id), ""));
    paths.insert(paths.begin(), fmt::format("{}/.build-id/{}/{}.debug", kDebugDirectory,
                                            hex.substr(0, 2), hex.substr(2)));
  }
  for (int root = search.root;; root = kOwnRoot) {
    for (const std::string& path : paths) {
      OpenElf file(open_regular(path, root), path);
      if (file.elf && is_right(file)) return file;
    }
    if (root == kOwnRoot) break;
  }
  if (!search.may_download || build_id.empty()) return std::nullopt;
  OpenElf file(download(build_id));
  return file.elf && is_right(file) ? std::optional(std::move(file)) : std::nullopt;
}

}  // namespace

OpenElf::OpenElf(Fd fd, std::string its_path)
    : file(std::move(fd)),
      path(std::move(its_path)),
      stamp(file.get()),
      elf(begin_elf(file.get(), ELF_C_READ_MMAP)) {
  if (elf_kind(elf.get()) != ELF_K_ELF) elf.reset();
}

std::optional<OpenElf> DebugSearch::debug_file_of(const OpenElf& stripped) const {
  const std::string build_id = noted_build_id(stripped);
  std::vector<std::string> paths;
  GElf_Word checksum = 0;
  if (const char* link = dwelf_elf_gnu_debuglink(stripped.elf.get(), &checksum)) {
    const std::string directory = directory_prefix(stripped.path);
    paths = {directory + link, directory + ".debug/" + link, kDebugDirectory + directory + link};
  }
  return find_file(*this, build_id, paths, [&](const OpenElf& file) {
    // The link may have the stripped file's own name.
    if (find_section(file.elf.get(), ".gnu_debuglink") != nullptr &&
        find_section(file.elf.get(), ".debug_info") == nullptr) {
      return false;
    }
    return build_id.empty() ? checksum_of(file) == checksum : noted_build_id(file) == build_id;
  });
}

std::optional<OpenElf> DebugSearch::shared_file(const OpenElf& user, const std::string& name,
                                                const std::string& build_id) const {
  std::vector<std::string> paths{name.starts_with('/') ? name : directory_prefix(user.path) + name};
  // A relative name starts from where the file really is, and not from a link to it.
  if (const std::size_t at = name.find(".dwz/"); at != std::string::npos)
    paths.push_back(fmt::format("{}/{}", kDebugDirectory, name.substr(at)));
  return find_file(*this, build_id, paths,
                   [&](const OpenElf& file) { return noted_build_id(file) == build_id; });
}

std::optional<OpenElf> embedded_symbols_of(const OpenElf& stripped) {
  const Bytes packed = section_bytes(find_section(stripped.elf.get(), ".gnu_debugdata"));
  if (packed.empty()) return std::nullopt;
  for (std::size_t room = 16 * packed.size(); room <= kLargestEmbedded; room *= 4) {
    std::vector<std::uint8_t> image(room);
    std::uint64_t memory = kLargestEmbedded;
    std::size_t read = 0, written = 0;
    const lzma_ret status = lzma_stream_buffer_decode(&memory, 0, nullptr, packed.data(), &read,
                                                      packed.size(), image.data(), &written, room);
    if (status == LZMA_OK) return OpenElf(file_with({image.data(), written}));
    if (status != LZMA_BUF_ERROR) break;
  }
  return std::nullopt;
}

bool is_download_wanted() {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  return servers != nullptr && !trim(servers).empty();
}

}  // namespace weft::symbols
