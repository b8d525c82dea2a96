#include "formats/perf/places.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/escape.h"
#include "symbols/namer.h"

namespace weft::perf {
namespace {

constexpr std::size_t kMostPlaces = 1 << 22;
constexpr std::size_t kLongestFunctionName = 400;

}  // namespace

Places::Places(const PerfFile& file)
    : binaries(file),
      kernel(file.header),
      file_(file),
      kernel_module_(binaries.add_unreadable("[kernel]").id),
      no_module_(binaries.add_unreadable("").id) {}

PlaceId Places::id_of(symbols::Location location) {
  FlatMap<PlaceId>& ids =
      *by_module_.get(location.module, [this] { return &by_address_.emplace_back(); });
  return ids.get(location.address, [&] {
    if (locations_.size() == kMostPlaces) {
      fail("{}: its stacks have more than {} different addresses, which is weft's limit",
           file_.path, kMostPlaces);
    }
    locations_.push_back(location);
    return static_cast<PlaceId>(locations_.size() - 1);
  });
}

std::unique_ptr<PlaceNames> Places::find_names(const kevent::Kernel& symbols) const {
  auto names = std::make_unique<PlaceNames>();
  std::map<Frame, std::uint32_t> numbers;
  std::map<symbols::Location, std::vector<std::uint32_t>> named;
  const auto add = [&](symbols::Location location, Frame frame) {
    frame.function.resize(std::min(frame.function.size(), kLongestFunctionName));
    const auto [entry, is_new] = numbers.try_emplace(std::move(frame), numbers.size());
    named[location].push_back(entry->second);
    if (!is_new) return;
    const std::string text =
        std::string(PlaceNames::kSeparator) + summary_of(names->frames.emplace_back(entry->first));
    names->texts.emplace_back(text);
    names->escaped_texts.emplace_back(escaped(text));
  };
  symbols::Namer namer(binaries.modules);
  for (const symbols::Location location : locations_) {
    if (location.module != kernel_module_) namer.ask(location);
  }
  bool has_kernel = false, knows_kernel = false;
  for (const symbols::Location location : locations_) {
    if (location.module != kernel_module_) continue;
    Frame frame = kernel.frame_at(location.address, symbols.symbols());
    has_kernel = true;
    knows_kernel |= !frame.function.starts_with("0x");
    add(location, std::move(frame));
  }
  do {
    for (auto& [location, frames] : namer.take(kSecond / 10)) {
      for (symbols::Frame& frame : frames) {
        add(location, {std::move(frame.function), std::move(frame.file),
                       binaries.name_of(location.module), frame.line, &frame != &frames.back()});
      }
    }
  } while (namer.outstanding() != 0);
  names->starts.push_back(0);
  for (const symbols::Location location : locations_) {
    std::ranges::copy(named[location], std::back_inserter(names->lists));
    names->starts.push_back(names->lists.size());
  }
  tell_of_missing_names(has_kernel && !knows_kernel);
  return names;
}

void Places::tell_of_missing_names(bool lacks_kernel) const {
  constexpr std::size_t kMostListed = 3;
  std::vector<std::string> missing(binaries.missing().begin(), binaries.missing().end());
  if (lacks_kernel) missing.insert(missing.begin(), "the kernel");
  if (missing.empty()) return;
  std::string list;
  for (std::size_t i = 0; i < std::min(missing.size(), kMostListed); ++i)
    list.append(i == 0 ? "" : ", ").append(missing[i]);
  if (missing.size() > kMostListed)
    list += fmt::format(" and {} more", missing.size() - kMostListed);
  file_.problems.warn(
      fmt::format("{}: there are no names for the code of {}\nThe build that was recorded is not "
                  "here, or cannot "
                  "be read. Run `perf archive` where it was recorded, and unpack that into {}.",
                  file_.path, list, cache_directory()));
}

}  // namespace weft::perf
