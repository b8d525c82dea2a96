#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "ring/door.h"
#include "ring/filters.h"
#include "ring/futex.h"
#include "ring/ring.h"
#include "ring/unserved.h"
#include "ring/untimed.h"

// The segment: one file in /dev/shm that a recording's processes share with its recorder.
//
//   Header | descriptions | thread notes | Extras | Ring of every ring | their boundaries and data
//   | the rings of --keep | Filters | the spans that have passed them
//
// The header states where everything is and how large, and a program takes a private copy of that
// when it joins. The recorder never reads those numbers back. Fields are only ever added at the
// end of a structure; any other change needs a new kLayoutVersion, and recorders keep serving the
// old ones.
namespace weft::ring {

inline constexpr std::uint32_t kSegmentMagic = 0x74666577;  // "weft"
inline constexpr std::uint32_t kLayoutVersion = 1;
inline constexpr char kSharedDirectory[] = "/dev/shm";
// A segment's name is this and its token in 16 hex digits. The variable gives a launched program
// its path.
inline constexpr char kSegmentPrefix[] = "weft-rings-";
inline constexpr char kSegmentVariable[] = "WEFT_SEGMENT";
// A datagram socket beside the segment. A process in another pid namespace sends it the
// thread_word of its own pid, and the kernel adds the pid as the recorder sees it.
inline constexpr char kPidSocketSuffix[] = ".pids";

// Bytes of the file that are locked: by the recorder while it lives, and by each program for as
// long as it maps the segment.
inline constexpr int kRecorderLockByte = 0;
inline constexpr int kProgramLockByte = 1;

// The large rings lie in huge pages if the kernel has some. A mapping has the good of that only if
// it starts at a multiple of their size.
inline constexpr std::size_t kHugePage = 2 << 20;

inline constexpr std::uint32_t kMostCpus = 8192;
inline constexpr std::uint32_t kMostNamespaces = 256;
// An annex is a further segment of the same recording, for another user's processes or for those
// with few addresses to spare. Its name is the main one's, a dot and a number.
inline constexpr std::uint32_t kMostAnnexes = 15;

// Rings of one size.
struct Tier {
  std::uint32_t first_ring;
  std::uint32_t rings;
  std::uint32_t subbuffer_size;
  std::uint32_t subbuffers;
  std::uint64_t boundaries_offset;
  std::uint64_t data_offset;

  std::uint64_t ring_size() const { return std::uint64_t{subbuffer_size} * subbuffers; }
  bool has(std::uint32_t ring) const { return ring - first_ring < rings; }
};

// The CPUs' rings, then the pool. A thread starts in a small ring and moves up when that fills, so
// the busy threads get the memory. Shared rings are borrowed for one event, by threads that found
// no ring to keep.
enum TierIndex : std::uint8_t {
  kCpuTier,
  kSharedTier,
  kSmallTier,
  kMediumTier,
  kLargeTier,
  kTiers
};

// After the pool come the rings of --keep. There are several only so that no writer has to wait.
inline constexpr std::uint32_t kKeptRings = 8;

struct Layout {
  std::uint32_t magic;
  std::uint32_t version;
  std::uint64_t size;
  std::uint64_t token;  // random and even: the generation while the recording lasts
  std::int32_t clock;
  WhenFull when_full;
  std::uint64_t pid_namespace;  // the inode of the recorder's
  std::uint64_t descriptions_offset;
  std::uint64_t notes_offset;
  std::uint64_t rings_offset;
  std::uint32_t description_bytes;
  std::uint32_t note_count;
  Tier tiers[kTiers];
  // Programs of the first release do not read these, and its recorder leaves them 0.
  std::uint64_t extras_offset;
  std::uint16_t more_ids;  // ids from Descriptions::kMostIds on
  std::uint16_t doubt_count;
  std::uint32_t takes_tagged_text;  // whether a type may have kTaggedText; or kTakesNotes
  std::uint32_t kept_ring_size;     // a power of two; 0 without --keep
  std::uint32_t filter_bytes;       // of the Filters; 0 without any

  std::uint32_t first_kept_ring() const {
    return tiers[kLargeTier].first_ring + tiers[kLargeTier].rings;
  }
  std::uint32_t ring_count() const {
    return first_kept_ring() + (kept_ring_size != 0 ? kKeptRings : 0);
  }

  // The header has no room to state where these lie, so each follows the one before.
  static std::uint64_t aligned(std::uint64_t offset) { return (offset + 63) / 64 * 64; }
  Tier kept_tier() const {
    const Tier& last = tiers[kLargeTier];
    Tier tier{.first_ring = first_kept_ring(), .rings = ring_count() - first_kept_ring()};
    tier.subbuffer_size = std::clamp(kept_ring_size / 2, 1U, kLargestSubbuffer / 2);
    tier.subbuffers = kept_ring_size / tier.subbuffer_size;
    tier.boundaries_offset = aligned(last.data_offset + last.ring_size() * last.rings);
    tier.data_offset =
        aligned(tier.boundaries_offset + 2 * sizeof(Boundary) * tier.subbuffers * tier.rings);
    return tier;
  }
  std::uint64_t filters_offset() const {
    return kept_tier().data_offset + std::uint64_t{kept_ring_size} * kKeptRings;
  }
  // Nine bytes for each slot: see probe/passed_spans.h.
  std::uint64_t spans_offset() const { return aligned(filters_offset() + filter_bytes); }
  std::uint32_t span_slots() const {
    return 8 * std::bit_floor(std::clamp(note_count, 16U, 1U << 14));
  }
  std::uint64_t spans_size() const { return filter_bytes != 0 ? 9 * span_slots() : 0; }

  int tier_of(std::uint32_t ring) const {
    int tier = 0;
    while (tier < kLargeTier && !tiers[tier].has(ring)) ++tier;
    return tier;
  }

  View view(std::uint8_t* base, std::uint32_t ring) const {
    const Tier tier = ring < first_kept_ring() ? tiers[tier_of(ring)] : kept_tier();
    const std::uint64_t index = ring - tier.first_ring;
    return {
        reinterpret_cast<Ring*>(base + rings_offset) + ring,
        base + tier.data_offset + index * tier.ring_size(),
        reinterpret_cast<Boundary*>(base + tier.boundaries_offset) + index * 2 * tier.subbuffers,
        static_cast<std::uint32_t>(tier.ring_size()),
        tier.subbuffer_size - 1,
        tier.subbuffers};
  }

  // True if everything lies inside `size`.
  bool is_sound() const;
};

// "Who this thread is, from now on." Writers claim free notes, and the recorder frees them.
// A freed note keeps its content, which `recover` needs.
struct ThreadNote {
  enum State : std::uint32_t { free, claimed, ready };
  std::atomic<std::uint32_t> state;
  std::uint32_t thread;  // a thread_word
  std::uint64_t time;
  std::uint32_t vpid;
  char comm[16];
};

// When the names of some threads went unrecorded, because no note was free. A thread's is the one
// at its vtid modulo Layout::doubt_count, so there is room for any number of threads.
//
// A writer raises `until`, lowers `from`, and then adds to Extras::lost_names. The recorder resets
// `from`, and then reads `until`. So each failure lies within a stretch that the recorder sees.
struct NameDoubt {
  std::atomic<std::uint64_t> from;  // 0 if the recorder has seen them all
  std::atomic<std::uint64_t> until;
  std::atomic<std::uint64_t> first;  // never reset, for `recover`
};

// Followed by Layout::doubt_count NameDoubts, by as many addresses of StackSamples, and then by
// what Descriptions::by_id is for each of Layout::more_ids.
struct alignas(64) Extras {
  // What the recorder's watcher is to be woken for.
  enum Alarm : std::uint32_t { nothing, span, any_event };

  std::atomic<std::uint64_t> lost_names;
  std::atomic<std::uint32_t> more_ids_taken;
  std::atomic<std::uint32_t> alarm;  // a futex; whoever wakes the watcher resets it
  // These two are set before any program joins, but after the door's thread has started. The
  // recorder has found that its own seccomp filters, of which it has so many, allow sampling.
  std::atomic<std::uint32_t> wants_samples;
  std::atomic<std::uint32_t> tried_filters;
  // For the helper library. The first is set before any program joins.
  std::uint64_t ticks_per_ms;
  UnservedPrograms unserved;
  FunctionSpans functions;

  // Null in a segment of the first release.
  static Extras* in(std::uint8_t* base, const Layout& layout) {
    return layout.extras_offset != 0 ? reinterpret_cast<Extras*>(base + layout.extras_offset)
                                     : nullptr;
  }
  static std::uint64_t size(const Layout& layout) {
    return sizeof(Extras) + (sizeof(NameDoubt) + sizeof(std::uint64_t)) * layout.doubt_count +
           sizeof(std::uint32_t) * layout.more_ids;
  }
  NameDoubt* doubts() { return reinterpret_cast<NameDoubt*>(this + 1); }
  std::atomic<std::uint32_t>* by_more_id(const Layout& layout) {
    return reinterpret_cast<std::atomic<std::uint32_t>*>(&samples_of(0, layout) +
                                                         layout.doubt_count);
  }
  std::atomic<std::uint64_t>& samples_of(std::uint32_t vtid, const Layout& layout) {
    return reinterpret_cast<std::atomic<std::uint64_t>*>(
        doubts() + layout.doubt_count)[vtid % layout.doubt_count];
  }

  void wake_watcher(bool for_span) {
    if (alarm.load() >= (for_span ? span : any_event) && alarm.exchange(nothing) != nothing)
      futex_wake(alarm);
  }
};

// One of the recorder's -u, -x, --save-on, --keep or --level.
struct Rule {
  // The rules after `without_filters` are for the programs that do not know Filters.
  enum Kind : std::uint32_t { none, include, exclude, save_on, keep, without_filters, level };
  Kind kind;
  std::atomic<std::uint32_t> matched;
  std::uint64_t longest;  // save_on: in clock ticks; level: the last that is recorded
  char glob[240];
};
inline constexpr std::size_t kMostRules = 128;

struct Header {
  Layout layout;

  // Differs from the token once the recording has ended. Every tracepoint reads it.
  alignas(64) std::atomic<std::uint64_t> generation;
  // The recorder's robust futex: the kernel sets FUTEX_OWNER_DIED in it when the recorder dies.
  std::atomic<std::uint32_t> recorder;

  alignas(64) std::atomic<std::uint32_t> doorbell;  // a futex: 1 when the recorder has work
  std::atomic<std::uint32_t> joins;
  std::atomic<std::uint32_t> join_errno;  // from a program that could not map the segment
  std::atomic<std::uint32_t> next_note;
  std::atomic<std::uint32_t> ready_notes;   // ever
  std::atomic<std::uint32_t> used[kTiers];  // how many of each tier's rings were ever claimed
  std::atomic<std::uint32_t> next_owner_check;
  std::atomic<std::uint32_t> joins_with_filters;  // by programs that know Filters and --keep
  std::atomic<std::uint32_t> has_stray_ends;      // the table of passed spans has overflowed
  // Events of --keep that went to the other rings: some have, or all do from now on.
  static constexpr std::uint32_t kSome = 1, kRoomIsFull = 2;
  std::atomic<std::uint32_t> unkept;
  // A live reader sets it, and zeroes each Ring::last_time, to have the next event ring the
  // doorbell.
  std::atomic<std::uint32_t> awaits_event;

  // Requests to save, ever, by who asked: weft_save(), a slow span, the save command.
  alignas(64) std::atomic<std::uint32_t> program_requests;
  std::atomic<std::uint32_t> span_requests;
  std::atomic<std::uint32_t> command_requests;
  std::atomic<std::uint32_t> commands_served;  // a futex
  std::atomic<std::uint32_t> last_save;        // its number, or 0 if it failed

  alignas(64) std::atomic<std::uint64_t> lost_no_ring;
  std::atomic<std::uint64_t> lost_no_ring_at;  // the time of the last

  // Inodes of pid namespaces; the index goes in events. 0 is the recorder's.
  alignas(64) std::atomic<std::uint64_t> namespaces[kMostNamespaces];
  std::uint16_t ring_of_cpu[kMostCpus];  // plus one; 0 for none
  Rule rules[kMostRules];
  char recording[4096];  // its directory, for whoever finds the segment abandoned

  // In clock ticks: the longest span that asked for a save since the recorder last emptied this.
  // A program raises it before it counts its request. One of the first release leaves it alone.
  std::atomic<std::uint64_t> slowest_span;

  // Only recorders use these.
  Absences absences;
  std::uint32_t annexes[kMostAnnexes];  // their numbers, up to the first 0

  // When the table is full, further namespaces share its last index.
  std::uint32_t index_of_namespace(std::uint64_t inode) {
    if (inode == layout.pid_namespace) return 0;
    std::uint32_t index = 1;
    for (; index < kMostNamespaces - 1; ++index) {
      std::uint64_t found = 0;
      if (namespaces[index].compare_exchange_strong(found, inode) || found == inode) break;
    }
    return index;
  }

  void request_save(std::atomic<std::uint32_t> Header::*requests, std::uint64_t span_ticks) {
    for (std::uint64_t seen = slowest_span.load(); seen < span_ticks;) {
      if (slowest_span.compare_exchange_weak(seen, span_ticks)) break;
    }
    (this->*requests).fetch_add(1);
    ring_doorbell();
  }

  void ring_doorbell() {
    if (doorbell.load(std::memory_order_relaxed) == 0 && doorbell.exchange(1) == 0)
      futex_wake(doorbell);
  }

  void wake_live_reader() {
    if (awaits_event.load() != 0 && awaits_event.exchange(0) != 0) ring_doorbell();
  }
};
static_assert(sizeof(Layout) == 256 && sizeof(ThreadNote) == 40 && sizeof(Rule) == 256 &&
                  sizeof(Header) == 56704,
              "shared layout: bump kLayoutVersion");

// Descriptions of events. The table only grows, and processes share its entries, so a thousand
// runs of one program need no more ids than one. description_table.h reads and writes it.
struct Descriptions {
  static constexpr std::uint32_t kMostIds = 16384;  // in this structure; Extras has more
  static constexpr std::uint32_t kIdLimit = 3 * kMostIds;
  static constexpr std::uint32_t kBuckets = 4 * kMostIds;
  static constexpr std::uint32_t kMostFields = 33;
  static constexpr std::uint32_t kLongestText = 4096;
  static constexpr std::uint32_t kNoId = 0xffff;

  // Followed by the fields' types, and by the site's text. The text of a printf has its format in
  // place of field names.
  struct Entry {
    std::uint16_t id;  // kNoId: a tracepoint that was left out, listed to help with a mistyped glob
    std::uint16_t field_count;
    std::uint32_t text_size;
  };

  std::atomic<std::uint32_t> next_id;
  std::atomic<std::uint32_t> used_bytes;
  // Offsets of entries from the end of this structure, plus one.
  std::atomic<std::uint32_t> by_id[kMostIds];
  std::atomic<std::uint32_t> by_hash[kBuckets];

  std::uint8_t* entries() { return reinterpret_cast<std::uint8_t*>(this + 1); }
};

inline bool Layout::is_sound() const {
  const auto inside = [this](std::uint64_t offset, std::uint64_t bytes) {
    return offset % 64 == 0 && offset <= size && bytes <= size - offset;
  };
  std::uint32_t rings = 0;
  for (int index = 0; index <= kTiers; ++index) {
    const Tier tier = index < kTiers ? tiers[index] : kept_tier();
    if (tier.first_ring != rings || tier.rings > kMostCpus) return false;
    rings += tier.rings;
    if (tier.rings == 0) continue;
    if (tier.subbuffers < 2 || tier.subbuffer_size < 256 ||
        tier.subbuffer_size > kLargestSubbuffer ||
        (tier.subbuffer_size & (tier.subbuffer_size - 1)) != 0 || tier.ring_size() > UINT32_MAX ||
        !inside(tier.data_offset, tier.ring_size() * tier.rings) ||
        !inside(tier.boundaries_offset, 2 * sizeof(Boundary) * tier.subbuffers * tier.rings)) {
      return false;
    }
  }
  if (filter_bytes != 0 &&
      (filter_bytes < sizeof(Filters) || !inside(filters_offset(), filter_bytes) ||
       !inside(spans_offset(), spans_size()))) {
    return false;
  }
  const bool extras_are_sound =
      extras_offset == 0 ? more_ids == 0 && doubt_count == 0
                         : inside(extras_offset, Extras::size(*this)) && doubt_count > 0 &&
                               more_ids <= Descriptions::kIdLimit - Descriptions::kMostIds;
  return extras_are_sound && magic == kSegmentMagic && version == kLayoutVersion &&
         size >> 48 == 0 && note_count > 0 && inside(0, sizeof(Header)) &&
         inside(rings_offset, sizeof(Ring) * rings) &&
         inside(descriptions_offset, sizeof(Descriptions) + description_bytes) &&
         inside(notes_offset, sizeof(ThreadNote) * note_count);
}

}  // namespace weft::ring
