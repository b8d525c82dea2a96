#pragma once

#include <algorithm>
#include <cstring>

#include "ring/event_header.h"
#include "ring/segment.h"

// Both sides' use of a segment's Descriptions. It takes no lock, and trusts nothing in the table.
namespace weft::ring {

// Added to a string's type if a byte comes before its count: 1 if the string is empty, else 0.
inline constexpr int kTaggedText = 64;

// What an event looks like.
struct Shape {
  char kind;
  const char* text;  // the name, and a space before each field name or before a printf's format
  std::size_t text_size;
  const char* more_text;  // continues `text`
  const std::uint8_t* types;
  std::size_t field_count;
};

// An entry that was read back, out of the programs' reach.
struct EntryCopy {
  Descriptions::Entry entry;
  char bytes[Descriptions::kMostFields + Descriptions::kLongestText];

  // It points into this copy.
  Shape shape() const {
    const char* text = bytes + entry.field_count;
    return {text[0],
            text + 1,
            entry.text_size - 1,
            "",
            reinterpret_cast<const std::uint8_t*>(bytes),
            entry.field_count};
  }
};

class DescriptionTable {
 public:
  // `layout` is a sound, private copy, which outlives the table.
  DescriptionTable(std::uint8_t* base, const Layout& layout)
      : layout_(layout),
        table_(*reinterpret_cast<Descriptions*>(base + layout.descriptions_offset)),
        extras_(Extras::in(base, layout)) {}

  // The shape's id, or kUndescribedId if it has none.
  std::uint32_t find(const Shape& shape) const { return search(Body(shape)).id; }

  // Gives kUndescribedId if the table is full. Two writers may add the same shape at once. It then
  // has two ids, which does no harm.
  std::uint32_t find_or_add(const Shape& shape) const {
    const Body body(shape);
    const Found found = search(body);
    return found.id != kUndescribedId ? found.id : add(body, found.bucket, true);
  }

  // Adds an entry without an id, whose kind must be no event's. Returns whether it is new.
  bool list(const Shape& shape) const {
    const Body body(shape);
    const Found found = search(body);
    return found.id == kUndescribedId && add(body, found.bucket, false) != kUndescribedId;
  }

  bool is_half_full() const {
    const std::uint64_t more = extras_ != nullptr ? extras_->more_ids_taken.load() : 0;
    return table_.used_bytes.load() > layout_.description_bytes / 2 ||
           table_.next_id.load() + more > (Descriptions::kMostIds + layout_.more_ids) / 2;
  }

  // Calls `visit` with each id that has been handed out.
  template <class Visit>
  void for_each_id(const Visit& visit) const {
    const std::uint32_t count = std::min(table_.next_id.load(), Descriptions::kMostIds);
    for (std::uint32_t id = 0; id < count; ++id) visit(id);
    if (extras_ == nullptr) return;
    const auto more = std::min<std::uint32_t>(extras_->more_ids_taken.load(), layout_.more_ids);
    for (std::uint32_t i = 0; i < more; ++i) visit(Descriptions::kMostIds + i);
  }

  // False if the id has no whole entry, or not yet.
  bool read(std::uint32_t id, EntryCopy& copy) const {
    return id < Descriptions::kMostIds + layout_.more_ids && read_at(place_of(id).load(), copy) &&
           copy.entry.id == id;
  }

  // Calls `visit` with an EntryCopy of each entry, also of those without an id.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    EntryCopy copy;
    for (const std::atomic<std::uint32_t>& place : table_.by_hash) {
      if (read_at(place.load(), copy)) visit(copy);
    }
  }

 private:
  static constexpr int kLongestSearch = 64;

  // The bytes of an entry after its Entry, in parts.
  struct Body {
    struct Part {
      const void* data;
      std::size_t size;
    };

    explicit Body(const Shape& shape)
        : parts{{shape.types, shape.field_count},
                {&shape.kind, 1},
                {shape.text, shape.text_size},
                {shape.more_text, std::strlen(shape.more_text)}} {}

    std::size_t field_count() const { return parts[0].size; }
    std::size_t text_size() const { return 1 + parts[2].size + parts[3].size; }
    std::size_t entry_size() const {
      return sizeof(Descriptions::Entry) + field_count() + text_size();
    }

    std::uint32_t hash() const {
      std::uint32_t hash = 2166136261;  // FNV-1a
      for (const Part& part : parts) {
        for (std::size_t i = 0; i < part.size; ++i)
          hash = (hash ^ static_cast<const std::uint8_t*>(part.data)[i]) * 16777619;
      }
      return hash;
    }

    bool equals(const std::uint8_t* at) const {
      for (const Part& part : parts) {
        if (std::memcmp(at, part.data, part.size) != 0) return false;
        at += part.size;
      }
      return true;
    }

    void copy_to(std::uint8_t* at) const {
      for (const Part& part : parts) {
        std::memcpy(at, part.data, part.size);
        at += part.size;
      }
    }

    Part parts[4];
  };

  struct Found {
    std::uint32_t id;
    std::uint32_t bucket;  // where the search ended
  };

  // Adds to a counter that stops at `limit`; returns the old value, or `limit` if it is used up.
  static std::uint32_t take(std::atomic<std::uint32_t>& counter, std::uint32_t amount,
                            std::uint32_t limit) {
    std::uint32_t old = counter.load();
    do {
      if (old > limit || amount > limit - old) return limit;
    } while (!counter.compare_exchange_weak(old, old + amount));
    return old;
  }

  // Programs of the first release know only the first kMostIds, so some of those are taken last.
  std::uint32_t take_id() const {
    constexpr std::uint32_t kTakenFirst = Descriptions::kMostIds / 4 * 3;
    if (const std::uint32_t id = take(table_.next_id, 1, kTakenFirst); id != kTakenFirst) return id;
    if (extras_ != nullptr) {
      const std::uint32_t more = take(extras_->more_ids_taken, 1, layout_.more_ids);
      if (more != layout_.more_ids) return Descriptions::kMostIds + more;
    }
    const std::uint32_t id = take(table_.next_id, 1, Descriptions::kMostIds);
    return id != Descriptions::kMostIds ? id : kUndescribedId;
  }

  std::atomic<std::uint32_t>& place_of(std::uint32_t id) const {
    return id < Descriptions::kMostIds ? table_.by_id[id]
                                       : extras_->by_more_id(layout_)[id - Descriptions::kMostIds];
  }

  Found search(const Body& body) const {
    std::uint32_t bucket = body.hash();
    for (int tries = 0; tries < kLongestSearch; ++tries, ++bucket) {
      const std::uint32_t place = table_.by_hash[bucket % Descriptions::kBuckets].load();
      if (place == 0) break;
      if (place - 1 + body.entry_size() > layout_.description_bytes) continue;
      Descriptions::Entry found{};
      std::memcpy(&found, table_.entries() + place - 1, sizeof found);
      if (found.field_count == body.field_count() && found.text_size == body.text_size() &&
          body.equals(table_.entries() + place - 1 + sizeof found)) {
        return {found.id, bucket};
      }
    }
    return {kUndescribedId, bucket};
  }

  std::uint32_t add(const Body& body, std::uint32_t bucket, bool needs_id) const {
    if (body.text_size() > Descriptions::kLongestText) return kUndescribedId;
    // Entries that are only listed leave half of the room to events.
    const std::uint32_t capacity = layout_.description_bytes / (needs_id ? 1 : 2);
    const std::uint32_t offset = take(table_.used_bytes, body.entry_size(), capacity);
    if (offset == capacity) return kUndescribedId;
    const std::uint32_t id = needs_id ? take_id() : Descriptions::kNoId;
    if (id == kUndescribedId) return id;
    const Descriptions::Entry entry{static_cast<std::uint16_t>(id),
                                    static_cast<std::uint16_t>(body.field_count()),
                                    static_cast<std::uint32_t>(body.text_size())};
    std::memcpy(table_.entries() + offset, &entry, sizeof entry);
    body.copy_to(table_.entries() + offset + sizeof entry);
    if (needs_id) place_of(id).store(offset + 1);
    for (int tries = 0; tries < kLongestSearch; ++tries, ++bucket) {
      std::uint32_t empty = 0;
      if (table_.by_hash[bucket % Descriptions::kBuckets].compare_exchange_strong(empty,
                                                                                  offset + 1))
        break;
    }
    return id;
  }

  bool read_at(std::uint64_t place, EntryCopy& copy) const {
    Descriptions::Entry& entry = copy.entry;
    if (place == 0 || place - 1 + sizeof entry > layout_.description_bytes) return false;
    const std::uint8_t* at = table_.entries() + place - 1;
    std::memcpy(&entry, at, sizeof entry);
    const std::uint64_t size = std::uint64_t{entry.field_count} + entry.text_size;
    if (entry.field_count > Descriptions::kMostFields || entry.text_size < 2 ||
        entry.text_size > Descriptions::kLongestText ||
        place - 1 + sizeof entry + size > layout_.description_bytes) {
      return false;
    }
    std::memcpy(copy.bytes, at + sizeof entry, size);
    return true;
  }

  const Layout& layout_;
  Descriptions& table_;
  Extras* extras_;
};

}  // namespace weft::ring
