#include "capture/save_shelf.h"

#include <numeric>

#include "base/error.h"
#include "base/file.h"
#include "capture/output_place.h"
#include "capture/save_schedule.h"
#include "recording/manifest.h"

namespace weft {

std::string save_path(const std::string& output, std::uint32_t number) {
  if (is_dat_name(output))
    return fmt::format("{}.{}.dat", output.substr(0, output.size() - 4), number);
  return fmt::format("{}{}/{}", output, kSavesDirectory, number);
}

std::string draft_save_path(const std::string& output) {
  return work_directory_of(output) + "/.save";
}

std::string SaveShelf::begin() const {
  std::string draft = draft_save_path(output_);
  if (!is_dat_name(output_)) make_directory(draft);
  return draft;
}

void SaveShelf::finish(std::uint32_t number) {
  const std::string draft = draft_save_path(output_);
  const std::uint64_t size = tree_size(draft);
  const auto used = [this] {
    return std::accumulate(sizes_.begin(), sizes_.end(), std::uint64_t{0},
                           [](std::uint64_t sum, const auto& save) { return sum + save.second; });
  };
  while (budget_ != 0 && !sizes_.empty() && used() + size > budget_) remove(sizes_.begin()->first);
  if (sizes_.size() == SaveSchedule::kMostSaves)
    remove(std::next(sizes_.begin(), SaveSchedule::kMostSaves / 2)->first);

  if (!is_dat_name(output_)) make_directory(output_ + kSavesDirectory);
  rename_file(draft, save_path(output_, number));
  sizes_[number] = size;
}

void SaveShelf::remove(std::uint32_t number) {
  remove_tree(save_path(output_, number));
  sizes_.erase(number);
}

void SaveShelf::abandon() const noexcept {
  remove_quietly(draft_save_path(output_));
}

}  // namespace weft
