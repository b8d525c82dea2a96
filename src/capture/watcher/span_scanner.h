#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/programs/catalog.h"
#include "ring/reader.h"

namespace weft {

// Follows the begins and ends in the rings, to know which spans are open now. It takes nothing out
// of the rings, and holds up no writer. Times are in ticks, and a thread is a ThreadRecord::key.
class SpanScanner {
 public:
  struct Open {
    std::uint64_t begin;
    std::uint32_t name;
    std::uint32_t thread;  // that began it
    std::uint32_t ring;    // that has its begin
    std::uint64_t sequence;
    std::uint8_t stage = 0;  // for the caller
  };
  struct Ended {
    Open span;
    std::uint64_t end;
    std::uint32_t thread;  // that ended it
    bool has_id;
  };
  // One of the helper library's waits, or with no `call`, an unlock that ended another's.
  struct Wait {
    std::uint64_t end;
    std::uint32_t thread;
    std::int32_t holder;
    std::int64_t ns;
    std::string call;
  };
  struct Name {
    std::string text;
    std::vector<std::uint32_t> enders;  // the last threads that ended another's span of this name
    bool was_thinned = false;           // so many were open that the oldest were forgotten
  };
  struct Thread {
    std::vector<Open> open;  // its scoped spans, the outermost first
    std::uint64_t last_event = 0;
    // Events were passed over, so it may be in spans that are not listed.
    bool is_in_doubt = false;
  };

  // Spans that end sooner than `shortest` are of no interest. If events come faster than a few
  // percent of a core can follow, some are passed over, unless it `reads_all`.
  SpanScanner(const SegmentFile& segment, std::uint64_t shortest, std::uint64_t ticks_per_ms,
              bool reads_all);

  // Reads what was written before `now`. Returns the spans that have ended since the last call.
  const std::vector<Ended>& scan(std::uint64_t now);

  // Those that the last scan read.
  const std::vector<Wait>& waits() const { return waits_; }

  bool knows_of_spans() const { return !names_.empty(); }
  // Looks for new descriptions of spans.
  bool learns_of_spans();
  const std::vector<Name>& names() const { return names_; }
  std::uint64_t last_activity() const { return last_activity_; }
  // The CPUs on which events were written from `since` on.
  std::vector<int> busy_cpus(std::uint64_t since) const;
  bool may_have_missed_spans() const { return may_have_missed_spans_; }

  // Calls visit(key, Thread&) for the threads that are in a span, or may be.
  template <class Visit>
  void for_busy_threads(Visit visit) {
    for (auto& [key, thread] : busy_) visit(key, thread);
  }
  // The open spans that have an id, the oldest first.
  std::list<Open>& with_ids() { return with_ids_; }
  // How many sub-buffers are known to have been filled since its begin, with no end in them.
  std::uint64_t subbuffers_since(const Open& span) const {
    return std::max(lanes_.at(span.ring).applied, span.sequence) - span.sequence;
  }
  // It has ended, or cannot be watched.
  void forget(std::uint32_t thread);

  // Has the next writer of each ring take the slow path. False if one has written since scan().
  bool mark_rings();

 private:
  struct Type {
    Catalog::Shape shape;
    char kind = 0;  // of a span's event; else 0
    std::uint32_t name = 0;
    bool has_id = false;  // the end of a fiber's span has the time of its begin there
    bool is_wait = false;
  };
  struct Part {
    Catalog catalog;
    std::vector<Type> types;  // by id
    std::size_t known = 0;    // of the catalog's order
  };
  struct Lane {
    ring::Reader reader;
    std::uint64_t commit = 0;  // up to which all was read
    std::uint64_t time = 0;
    std::uint64_t active_at = 0;
    std::uint64_t applied = 0;  // the sub-buffer that it was in before this scan
  };
  struct Mark {
    std::uint64_t time;
    std::uint64_t id;
    std::uint64_t sequence;
    std::uint32_t thread;
    std::uint32_t name;
    std::uint32_t ring;
    char kind;
  };

  Part& part_of(std::uint32_t ring);
  void learn_types(Part& part);
  void read_ring(std::uint32_t ring, std::uint64_t now);
  bool read_run(std::uint32_t ring, Lane& lane, const ring::Run& run);
  void note_wait(std::uint64_t time, std::uint32_t thread, Bytes fields);
  void apply(const Mark& mark);
  bool end_in(std::vector<Open>& open, const Mark& mark);
  void thin_commonest_name();
  void apply_with_id(const Mark& mark);
  void doubt_all(std::uint64_t now);

  const SegmentFile& segment_;
  const std::uint64_t shortest_;
  const std::uint64_t ticks_per_ms_;
  const bool reads_all_;
  std::map<const SegmentFile*, Part> parts_;
  std::unordered_map<std::uint32_t, Lane> lanes_;
  std::vector<std::uint8_t> buffer_;
  std::int64_t allowance_;  // in bytes
  std::uint64_t scanned_at_ = 0;
  std::uint64_t last_activity_ = 0;
  std::uint64_t missed_at_ = 0;
  bool has_ids_ = false;
  bool may_have_missed_spans_ = false;

  std::vector<Name> names_;
  std::map<std::string, std::uint32_t> name_numbers_;
  std::vector<Mark> marks_;  // read, and not yet applied
  std::unordered_map<std::uint32_t, Thread> busy_;
  std::unordered_map<std::uint32_t, std::uint64_t> seen_;  // when each thread last wrote a span
  std::list<Open> with_ids_;
  struct Id {
    std::uint64_t id;
    std::uint32_t name;
    bool operator==(const Id&) const = default;
    std::size_t operator()(const Id& key) const { return key.id * 0x9e3779b97f4a7c15 + key.name; }
  };
  std::unordered_multimap<Id, std::list<Open>::iterator, Id> by_id_;
  std::vector<Ended> ended_;
  std::vector<Wait> waits_;
};

}  // namespace weft
