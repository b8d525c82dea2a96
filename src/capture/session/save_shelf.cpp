#include "capture/session/save_shelf.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "capture/session/output_place.h"
#include "recording/contents.h"
#include "recording/manifest.h"
#include "recording/peers.h"

namespace weft {
namespace {

constexpr std::size_t kKept = SaveSchedule::kKeptOfAKind;

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

}  // namespace

std::string save_path(const std::string& output, std::uint32_t number) {
  if (is_dat_name(output))
    return fmt::format("{}.{}.dat", output.substr(0, output.size() - 4), number);
  return fmt::format("{}{}/{}", output, kSavesDirectory, number);
}

std::string draft_save_path(const std::string& output) {
  return work_directory_of(output) + "/.save";
}

std::uint64_t size_of_one_recording(const RecordOptions& options) {
  if (!options.is_flight_recorder()) return options.max_size;
  const auto saves_on = [](const auto& machine) { return !machine.program.save_on.empty(); };
  return options.max_size /
         (saves_on(options) || std::ranges::any_of(options.peers, saves_on) ? 3 : 2);
}

std::int64_t overwritten_for_ns(const std::string& directory) {
  std::int64_t ns = 0;
  const auto consider = [&](const std::string& machine) {
    if (!is_recording(machine)) return;
    const Manifest manifest = read_manifest(machine);
    if (manifest.whole_from)
      ns = std::max(ns, manifest.clock.scale.since(manifest.clock.anchor, *manifest.whole_from));
  };
  consider(directory);
  for (const std::string& name : list_directory(directory + kPeersDirectory))
    consider(peer_directory(directory, name));
  return ns;
}

SaveShelf::SaveShelf(std::string output, const RecordOptions& options)
    : output_(std::move(output)),
      shown_output_(options.output),
      budget_(options.max_size - size_of_one_recording(options)) {}

std::uint32_t SaveShelf::free_number(std::uint32_t least) const {
  while (path_exists(save_path(output_, least))) ++least;
  return least;
}

std::string SaveShelf::begin() const {
  std::string draft = draft_save_path(output_);
  if (!is_dat_name(output_)) make_directory(draft);
  return draft;
}

void SaveShelf::finish(const SaveSchedule::Save& save) {
  const std::string draft = draft_save_path(output_);
  const std::uint64_t size = tree_size(draft);
  if (!is_dat_name(output_)) make_directory(output_ + kSavesDirectory);
  rename_to_new(draft, save_path(output_, save.number));
  entries_.push_back({save, size});
  ++made_;
  merged_ += save.merged;

  for (std::size_t index = entries_.size(); index-- != 0;) {
    if (!is_wanted(index)) drop(index);
  }
  if (budget_ != 0) keep_to_budget();
}

std::size_t SaveShelf::rank_of(const Entry& entry) const {
  if (entry.save.slowest_ns == 0) return SIZE_MAX;
  return std::ranges::count_if(entries_, [&](const Entry& other) {
    return std::pair(other.save.slowest_ns, entry.save.number) >
           std::pair(entry.save.slowest_ns, other.save.number);
  });
}

bool SaveShelf::is_wanted(std::size_t index) const {
  const Entry& entry = entries_[index];
  if (index < kKept || index + kKept >= entries_.size() || rank_of(entry) < kKept) return true;
  // A program's storm of triggers must not push out what a person asked for.
  const std::size_t later_by_person = std::ranges::count_if(entries_, [&](const Entry& other) {
    return other.save.by_person && other.save.number > entry.save.number;
  });
  return entry.save.by_person && later_by_person < kKept;
}

void SaveShelf::keep_to_budget() {
  const auto worth = [this](const Entry& entry) {
    return rank_of(entry) < kKept ? entry.save.slowest_ns : 0;
  };
  while (entries_.size() > 1) {
    std::uint64_t used = 0;
    for (const Entry& entry : entries_) used += entry.size;
    if (used <= budget_) return;
    // The oldest of those that are worth least, but never the latest or the slowest.
    const auto least = std::ranges::min_element(entries_.begin(), entries_.end() - 1, {}, worth);
    if (rank_of(*least) == 0) return;
    dropped_for_room_ = true;
    drop(least - entries_.begin());
  }
}

void SaveShelf::drop(std::size_t index) {
  const Entry entry = entries_[index];
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(index));
  const std::string path = save_path(output_, entry.save.number);
  // One that the user has moved, changed or added to is theirs now.
  if (tree_size(path) != entry.size || find_foreign_file(path)) return;
  remove_quietly(path);
  ++dropped_;
  dropped_triggers_ += 1 + entry.save.merged;
  slowest_dropped_ns_ = std::max(slowest_dropped_ns_, entry.save.slowest_ns);
}

void SaveShelf::abandon() const noexcept {
  remove_quietly(draft_save_path(output_));
}

std::string SaveShelf::slowest() const {
  for (const Entry& entry : entries_) {
    if (rank_of(entry) == 0) return save_path(shown_output_, entry.save.number);
  }
  return {};
}

std::string SaveShelf::summary() const {
  if (entries_.empty()) return {};
  std::string text = fmt::format("\n{}, with {} merged in; the last is {}", counted(made_, "save"),
                                 counted(merged_, "further trigger"),
                                 save_path(shown_output_, entries_.back().save.number));
  for (const Entry& entry : entries_) {
    if (rank_of(entry) != 0) continue;
    text += fmt::format("\nThe slowest trigger took {}, and is in {}",
                        format_duration(entry.save.slowest_ns),
                        save_path(shown_output_, entry.save.number));
  }
  if (dropped_ == 0) return text;
  text += fmt::format("\nDropped {} with {}", counted(dropped_, "save"),
                      counted(dropped_triggers_, "trigger"));
  if (slowest_dropped_ns_ != 0)
    text += ", the slowest of which took " + format_duration(slowest_dropped_ns_);
  if (dropped_for_room_) return text + ", to keep to --max-size";
  return text + fmt::format("; the first {0}, the latest {0} and the slowest {0} are kept", kKept);
}

}  // namespace weft
