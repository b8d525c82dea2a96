#include "capture/segment/live_segment.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "capture/segment/ring_plan.h"
#include "capture/segment/stale_segments.h"
#include "capture/session/machine.h"
#include "capture/session/recording_clock.h"

namespace weft {
namespace {

// The most, up to `memory`, that the rings can have of what is available. They are charged to the
// recorder's cgroup, and passing its limit wakes the OOM killer. So there must also be room for the
// tables, for the pages' bookkeeping, and for the recorder to work.
std::uint64_t most_for_rings(std::uint64_t memory, std::uint64_t available, std::size_t ring_cpus,
                             RingAdditions additions) {
  const std::uint64_t room = available - std::min(available, 5 * kMiB + available / 128);
  for (memory = std::min(memory, room); memory >= least_ring_memory(ring_cpus);
       memory = (memory - 1) / kMiB * kMiB) {
    if (plan_rings(memory, ring_cpus, additions).size <= room) return memory;
  }
  return 0;
}

RingAdditions additions_for(const ProgramOptions& options) {
  return {!options.keeps.empty(), options.filters.size()};
}

std::uint64_t choose_memory(const ProgramOptions& options, const LiveSegment::Place& place,
                            std::size_t ring_cpus) {
  const RingAdditions additions = additions_for(options);
  const std::uint64_t least = least_ring_memory(ring_cpus);
  const std::uint64_t room = free_bytes(place.directory);
  const std::uint64_t available = available_memory();
  const auto fits = [&](std::uint64_t memory) {
    return memory < room && plan_rings(memory, ring_cpus, additions).size <= room;
  };
  const std::string more_room =
      fmt::format("make {} larger (docker run --shm-size){}", ring::kSharedDirectory,
                  advice_on_stale_segments(place.directory));
  const auto memory_shortage = [&] {
    return fmt::format("{} only {} of memory available",
                       room_in_cgroup() / 2 <= available ? "the limit of weft's cgroup leaves"
                                                         : "this machine has",
                       format_size(available));
  };
  if (options.memory) {
    const std::uint64_t memory = *options.memory;
    if (memory < least)
      fail("--memory {} is too little: {} CPUs need at least {}", format_size(memory),
           place.cpus.size(), format_size(least));
    if (!fits(memory)) {
      fail(
          "--memory {} does not fit in {}, which has {} free\nAsk for less (weft's tables take up "
          "to {} more), or {}.",
          format_size(memory), ring::kSharedDirectory, format_size(room),
          format_size(plan_rings(std::min(memory, room), ring_cpus, additions).size -
                      std::min(memory, room)),
          more_room);
    }
    if (const std::uint64_t most = most_for_rings(memory, available, ring_cpus, additions);
        most < memory) {
      fail("--memory {} is too much: {}\n{}", format_size(memory), memory_shortage(),
           most == 0 ? "Give it more memory."
                     : fmt::format("Ask for {} or less.", format_size(most)));
    }
    return memory;
  }
  // Half is left for the program, and for other recordings.
  const std::uint64_t wanted = default_ring_memory(place.cpus.size());
  const std::uint64_t memory = most_for_rings(std::min(wanted, std::min(room, available) / 2),
                                              available, ring_cpus, additions);
  const std::string shortage =
      room <= available
          ? fmt::format("{} has only {} free", ring::kSharedDirectory, format_size(room))
          : memory_shortage();
  const std::string remedy = room <= available ? more_room : "give it more memory";
  if (memory < least || !fits(memory))
    fail("{}, too little for weft's rings\nFree some of it, or {}.", shortage, remedy);
  if (memory < wanted) {
    tell_user(fmt::format("{}, so the rings get {} and not {}\nIf events are lost, {}.", shortage,
                          format_size(memory), format_size(wanted), remedy));
  }
  return memory;
}

void write_rules(const ProgramOptions& options, const RecordingClock& clock, ring::Header& header) {
  std::size_t count = 0;
  const auto add = [&](ring::Rule::Kind kind, const std::string& glob, std::uint64_t longest) {
    if (count == ring::kMostRules)
      fail("-u, -x, --save-on and --keep can be given {} times in all", ring::kMostRules);
    ring::Rule& rule = header.rules[count++];
    if (glob.size() >= sizeof rule.glob)
      fail("a glob can have at most {} characters", sizeof rule.glob - 1);
    rule.kind = kind;
    rule.longest = longest;
    glob.copy(rule.glob, glob.size());
  };
  for (const std::string& glob : options.includes) add(ring::Rule::include, glob, 0);
  for (const std::string& glob : options.excludes) add(ring::Rule::exclude, glob, 0);
  for (const SaveOn& rule : options.save_on)
    add(ring::Rule::save_on, rule.span, clock.scale.ticks_in(rule.longer_than_ns));
  for (const std::string& glob : options.keeps) add(ring::Rule::keep, glob, 0);
  if (options.level) add(ring::Rule::level, "", *options.level);
  // A program that knows no conditions must not leave out what one of them would include.
  if (std::string copy = options.filters;
      !copy.empty() && !options.includes.empty() &&
      ring::FilterTable(reinterpret_cast<std::uint8_t*>(copy.data()), copy.size())
              .those_that(false) != 0) {
    add(ring::Rule::without_filters, "", 0);
    add(ring::Rule::include, "*", 0);
  }
}

void write_filters(const std::string& filters, const SegmentFile& segment) {
  const ring::Layout& layout = segment.layout();
  std::copy_n(filters.begin(), layout.filter_bytes, segment.at(layout.filters_offset()));
}

}  // namespace

LiveSegment::LiveSegment(const RecordOptions& options, const Place& place,
                         const RecordingClock& clock)
    : directory_(place.directory), filters_(options.program.filters) {
  sweep_segments(place.directory);
  if (options.records_programs() && !options.program.per_thread && has_rseq()) cpus_ = place.cpus;
  if (options.records_programs()) memory_ = choose_memory(options.program, place, cpus_.size());

  ring::Layout layout = plan_rings(memory_, cpus_.size(), additions_for(options.program));
  if (options.program.first_release_types) layout.takes_tagged_text = layout.more_ids = 0;
  layout.token = random_token();
  layout.clock = clock_id_of(clock.name).value_or(CLOCK_MONOTONIC);
  layout.when_full = options.program.when_full;
  layout.pid_namespace = namespace_of(0, "pid");
  try {
    file_ = SegmentFile::create(directory_ + "/" + segment_name(layout.token), layout, cpus_,
                                place.uid);
  } catch (const SystemError& error) {
    fail("{}\nweft needs {} in {} for its rings; --memory sets how much.", error.what(),
         format_size(layout.size), ring::kSharedDirectory);
  }
  try {
    write_rules(options.program, clock, file_->header());
    write_filters(filters_, *file_);
  } catch (const Error&) {
    file_->remove();
    throw;
  }
}

const SegmentFile& LiveSegment::rings_for(uid_t user, std::uint64_t room) {
  const SegmentFile* best = nullptr;
  for (const SegmentFile* part : file_->parts()) {
    if (part->owner() != user || part->layout().size > room) continue;
    if (best == nullptr || part->layout().size > best->layout().size) best = part;
  }
  const ring::Layout& main = file_->layout();
  // Half is left for the programs.
  const std::uint64_t size =
      std::min({room, main.size, free_bytes(directory_) / 2, available_memory() / 2});
  if (best != nullptr && best->layout().size >= size / 4) return *best;
  if (std::min(room, free_bytes(directory_)) < kSmallestSegment) fail("no room for an annex");

  const RingAdditions additions{main.kept_ring_size != 0, main.filter_bytes};
  ring::Layout layout = plan_rings_within(size, cpus_.size(), additions);
  if (layout.ring_count() > SegmentFile::kMostAnnexRings)
    layout = plan_rings_within(size, 0, additions);
  layout.token = main.token;
  layout.clock = main.clock;
  layout.when_full = main.when_full;
  layout.pid_namespace = main.pid_namespace;
  layout.takes_tagged_text = main.takes_tagged_text;
  const bool per_cpu = layout.tiers[ring::kCpuTier].rings != 0;
  const SegmentFile& annex = file_->add_annex(layout, per_cpu ? cpus_ : std::vector<int>(), user);
  for (std::size_t i = 0; i < ring::kMostRules; ++i) {
    const ring::Rule& rule = file_->header().rules[i];
    ring::Rule& copy = annex.header().rules[i];
    copy.kind = rule.kind;
    copy.longest = rule.longest;
    std::ranges::copy(rule.glob, copy.glob);
  }
  write_filters(filters_, annex);
  return annex;
}

LiveSegment::~LiveSegment() {
  file_->close();
  if (!left_) file_->remove();
}

// Without huge pages, a writer's read fault then maps sixteen pages at once, and finds them
// cleared.
bool LiveSegment::warm_up() {
  bool more = false;
  for (const std::uint32_t ring : file_->rings_in_use()) {
    const ring::View view = file_->view(ring);
    if (view.size < kMiB) continue;
    std::uint32_t& warmed = warmed_[ring];
    if (warmed >= view.size) continue;
    const ring::Cursor cursor{view.ring->commit.load(std::memory_order_relaxed)};
    if (!view.holds(cursor) || (view.slot(cursor) == 0 && cursor.lap() == 0)) continue;
    warmed =
        cursor.lap() != 0 ? view.size : std::max(warmed, (view.slot(cursor) + 1) * (view.mask + 1));
    const std::uint32_t step = std::min<std::uint32_t>(view.size - warmed, 2 * kMiB);
    ::madvise(view.data + warmed, step, MADV_POPULATE_WRITE);
    warmed += step;
    more |= warmed < view.size;
  }
  return more;
}

}  // namespace weft
