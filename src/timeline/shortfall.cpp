#include "timeline/shortfall.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/file.h"
#include "base/units.h"
#include "recording/contents.h"

namespace weft {
namespace {

constexpr std::size_t kBatchSize = 1024;

struct Found {
  std::uint64_t events = 0;
  std::uint64_t lost_by_programs = 0;
  bool kernel_lost_some = false;

  void add(const Event& event) {
    if (event.type->kind != Kind::lost) {
      ++events;
    } else if (event.stream().domain == Domain::kernel) {
      kernel_lost_some = true;
    } else {
      lost_by_programs += event.loss().count.value_or(0);
    }
  }
};

Found count_in(std::span<const Part> parts) {
  Found found;
  for (const Part& part : parts) {
    for (std::unique_ptr<Source>& owned : part.trace->open_sources({.raw = true})) {
      const std::unique_ptr<Source> source = std::move(owned);
      for (Batch batch; source->read(batch, kBatchSize);) {
        for (const Event& event : batch.events) found.add(event);
      }
    }
  }
  return found;
}

void compare_counts(const std::string& directory, const Manifest& manifest,
                    std::span<const Part> parts, Problems& problems) {
  if (manifest.events == 0 && manifest.lost.empty()) return;
  const Found found = count_in(parts);
  std::uint64_t lost = 0;
  for (const auto& [reason, count] : manifest.lost) {
    // weft.json adds the kernel's to these two, and its pages do not always state theirs.
    const bool is_shared =
        reason == name_of(LossReason::overwritten) || reason == name_of(LossReason::full);
    if (!is_shared || !found.kernel_lost_some) lost += count;
  }
  if (found.events < manifest.events) {
    problems.damaged(
        fmt::format("{} holds only {} of the {} events that were recorded\n"
                    "A file in it was cut short or removed; every event that is left was read.",
                    directory, format_count(found.events), format_count(manifest.events)));
  } else if (found.lost_by_programs < lost) {
    problems.damaged(
        fmt::format("{} shows only {} of the {} events that were counted as lost\n"
                    "A file in it was cut short or removed, so not every gap is marked.",
                    directory, format_count(found.lost_by_programs), format_count(lost)));
  }
}

// For a weft.json without a list: what its other files show to have been there.
std::vector<std::string> implied_parts(const std::string& directory, const Manifest& manifest) {
  std::vector<std::string> parts;
  const auto is_a_rings = [](const std::string& name) {
    return name.starts_with("cpu") || name.starts_with("pool");
  };
  if (manifest.events != 0 &&
      std::ranges::any_of(list_directory(directory + kUserDirectory), is_a_rings)) {
    parts.emplace_back(kThreadsFile + 1);
  }
  for (const std::string& name : list_directory(directory + kPeersDirectory)) {
    const std::string peer = fmt::format("{}/{}", kPeersDirectory + 1, name);
    if (!is_directory(fmt::format("{}/{}", directory, peer))) continue;
    parts.emplace_back(kPeersFile + 1);
    if (path_exists(fmt::format("{}/{}{}", directory, peer, kUserDirectory)))
      parts.push_back(peer + kManifestFile);
  }
  return parts;
}

// True if all are there.
bool check_presence(const std::string& directory, const std::vector<std::string>& parts,
                    Problems& problems) {
  std::set<std::string> missing;
  for (const std::string& part : parts) {
    // A link to nothing is missing too.
    const std::string path = fmt::format("{}/{}", directory, part);
    if (::access(path.c_str(), F_OK) != 0) missing.insert(path);
  }
  if (missing.empty()) return true;
  problems.damaged(fmt::format(
      "{} is missing{}\nThe recording had it when it was finished; all that is left was read.",
      *missing.begin(),
      missing.size() == 1 ? "" : fmt::format(", and {} more", format_count(missing.size() - 1))));
  return false;
}

}  // namespace

void report_shortfall(const std::string& directory, const Manifest& manifest,
                      std::span<const Part> parts, Problems& problems) {
  const std::optional<std::vector<std::string>> listed = read_listed_parts(directory);
  const bool has_all =
      check_presence(directory, listed ? *listed : implied_parts(directory, manifest), problems);
  const auto notices_cuts = [](const Part& part) { return part.trace->notices_cuts(); };
  if (!listed || !has_all || !std::ranges::all_of(parts, notices_cuts))
    compare_counts(directory, manifest, parts, problems);
}

}  // namespace weft
