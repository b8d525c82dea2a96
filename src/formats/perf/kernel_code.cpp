#include "formats/perf/kernel_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/lines.h"
#include "base/numbers.h"
#include "base/path.h"
#include "formats/perf/binaries.h"

namespace weft::perf {
namespace {

constexpr std::string_view kKernelPath = "[kernel.kallsyms]";
// Stands where no symbol may reach on.
constexpr std::string_view kBarrier = "[unknown]";

struct KallsymsLine {
  std::uint64_t address;
  std::string_view rest;  // " T name"
  std::string_view module;
};

KallsymsLine take_symbol(std::string_view& text) {
  const std::string_view line = take_line(text);
  const std::size_t space = std::min(line.find(' '), line.size());
  const std::size_t tab = std::min(line.find('\t', space), line.size());
  const std::string_view tag = line.substr(tab);  // "\t[ext4]"
  return {leading_number<std::uint64_t>(line, 16).value_or(0), line.substr(space, tab - space),
          tag.size() > 3 ? tag.substr(2, tag.size() - 3) : ""};
}

}  // namespace

void KernelCode::add_piece(Pieces& pieces, std::string name, symbols::Range range) {
  if (range.start >= range.end) return;
  auto other = pieces.lower_bound(range.start);
  if (other != pieces.begin() && std::prev(other)->second.end > range.start) --other;
  for (; other != pieces.end() && other->first < range.end; other = pieces.erase(other)) {
    if (other->first != range.start || other->second.name != name) name.clear();
    range = {std::min(range.start, other->first), std::max(range.end, other->second.end)};
  }
  pieces[range.start] = {range.end, std::move(name)};
}

const KernelCode::Pieces::value_type* KernelCode::piece_at(const Pieces& pieces,
                                                           std::uint64_t address) {
  auto piece = pieces.upper_bound(address);
  if (piece == pieces.begin() || (--piece)->second.end <= address) return nullptr;
  return piece->second.name.empty() ? nullptr : &*piece;
}

void KernelCode::add_mapping(std::string_view path, symbols::Range range, std::uint64_t offset,
                             const std::string& build_id) {
  if (path.starts_with(kKernelPath)) {
    anchor_ = path.substr(kKernelPath.size());
    anchor_address_ = offset;
    build_id_ = build_id;
    return;
  }
  // "/lib/modules/6.1/kernel/fs/fuse/virtio-fs.ko.xz", or "[virtio_fs]"
  const std::string_view file = last_component(path);
  const bool is_bare = file.size() > 2 && file.starts_with('[');
  if (!is_bare && file.find(".ko") == std::string_view::npos) return;
  std::string name(is_bare ? file.substr(1, file.size() - 2) : file.substr(0, file.find(".ko")));
  std::ranges::replace(name, '-', '_');
  add_piece(modules_, std::move(name), range);
}

void KernelCode::add_symbol(std::string_view name, symbols::Range range) {
  add_piece(functions_, std::string(name), range);
}

// The kernel moves as a whole at each boot. A module counts only if it is where it was.
std::string KernelCode::relocate(std::string_view kallsyms, bool must_be_in_place) const {
  std::uint64_t anchor = 0, end = 0;
  std::set<std::string_view> in_place;
  for (std::string_view text = kallsyms; !text.empty();) {
    const auto [address, rest, module] = take_symbol(text);
    if (!module.empty()) {
      const auto found = modules_.find(address);
      if (found != modules_.end() && found->second.name == module) in_place.insert(module);
    } else if (rest.size() > 3) {
      if (rest.substr(3) == anchor_) anchor = address;
      if (rest.substr(3) == "_etext" || rest.substr(3) == "_einittext")
        end = std::max(end, address);
    }
  }
  const std::uint64_t moved = anchor_address_ - anchor;
  if (anchor == 0 || end == 0 || (must_be_in_place && moved != 0)) return "";
  std::string lines;
  for (std::string_view text = kallsyms; !text.empty();) {
    const auto [address, rest, module] = take_symbol(text);
    if (module.empty() ? address >= anchor && address < end
                       : moved == 0 && in_place.contains(module)) {
      lines += fmt::format("{:x}{}\n", address + moved, rest);
    }
  }
  lines += fmt::format("{:x} t {}\n", end + moved, kBarrier);
  for (const auto& [start, module] : modules_) {
    if (!modules_.contains(module.end)) lines += fmt::format("{:x} t {}\n", module.end, kBarrier);
    if (moved != 0 || !in_place.contains(module.name))
      lines += fmt::format("{:x} t {}\n", start, kBarrier);
  }
  return lines;
}

std::string KernelCode::kallsyms() const {
  constexpr std::size_t kShortestId = 8, kUsualId = 20;
  if (anchor_address_ == 0) return "";
  std::string id = build_id_;
  if (const auto listed = header_.build_ids.find(kKernelPath); listed != header_.build_ids.end())
    id = *listed->second.begin();
  const auto read = [](const std::string& path) { return try_read_file(path).value_or(""); };
  if (id.size() < kShortestId)
    return header_.is_from_this_kernel() ? relocate(read("/proc/kallsyms"), true) : "";
  if (read("/sys/kernel/notes").find(id) != std::string::npos) {
    if (std::string own = relocate(read("/proc/kallsyms"), false); !own.empty()) return own;
  }
  id.resize(kUsualId);
  return relocate(
      read(fmt::format("{}/{}/{}/kallsyms", cache_directory(), kKernelPath, as_hex(id))), false);
}

Frame KernelCode::frame_at(std::uint64_t address, const kevent::Symbols& symbols) const {
  const auto* module = piece_at(modules_, address);
  Frame frame{.module = module != nullptr ? "[kernel " + module->second.name + "]" : "[kernel]"};
  if (const auto* function = piece_at(functions_, address)) {
    frame.function = function->second.name;
  } else if (const std::string_view name = symbols.name_at(address); name != kBarrier) {
    frame.function = name;
  }
  if (frame.function.empty()) frame.function = fmt::format("{:#x}", address);
  return frame;
}

}  // namespace weft::perf
