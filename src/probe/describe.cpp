#include "probe/describe.h"

#include <cstring>

#include "ring/event_header.h"
#include "ring/glob.h"

namespace weft::probe {
namespace {

using ring::Descriptions;
using ring::Rule;

bool matches(Rule& rule, const char* site_text) {
  if (!ring::matches_glob(rule.glob, strnlen(rule.glob, sizeof rule.glob), site_text + 1,
                          name_size(site_text))) {
    return false;
  }
  if (rule.matched.load(std::memory_order_relaxed) == 0) rule.matched.store(1);
  return true;
}

// The bytes of an entry after its Entry, in parts.
class Body {
 public:
  explicit Body(const Shape& shape)
      : parts_{{shape.types, shape.field_count},
               {&shape.kind, 1},
               {shape.text, shape.text_size},
               {shape.more_text, std::strlen(shape.more_text)}} {}

  std::size_t size() const { return parts_[0].size + 1 + parts_[2].size + parts_[3].size; }

  std::uint32_t hash() const {
    std::uint32_t hash = 2166136261;  // FNV-1a
    for (const Part& part : parts_) {
      for (std::size_t i = 0; i < part.size; ++i)
        hash = (hash ^ static_cast<const std::uint8_t*>(part.data)[i]) * 16777619;
    }
    return hash;
  }

  bool equals(const std::uint8_t* at) const {
    for (const Part& part : parts_) {
      if (std::memcmp(at, part.data, part.size) != 0) return false;
      at += part.size;
    }
    return true;
  }

  void copy_to(std::uint8_t* at) const {
    for (const Part& part : parts_) {
      std::memcpy(at, part.data, part.size);
      at += part.size;
    }
  }

 private:
  struct Part {
    const void* data;
    std::size_t size;
  };
  Part parts_[4];
};

// Adds to a counter that stops at `limit`; returns the old value, or `limit` if it is used up.
std::uint32_t take(std::atomic<std::uint32_t>& counter, std::uint32_t amount, std::uint32_t limit) {
  std::uint32_t old = counter.load();
  do {
    if (old > limit || amount > limit - old) return limit;
  } while (!counter.compare_exchange_weak(old, old + amount));
  return old;
}

// Two writers may add the same shape at once. It then has two ids, which does no harm.
std::uint32_t find_or_add(const Session& session, const Shape& shape, bool needs_id) {
  auto& table = *reinterpret_cast<Descriptions*>(session.base + session.layout.descriptions_offset);
  const Body body(shape);
  Descriptions::Entry entry{Descriptions::kNoId, static_cast<std::uint16_t>(shape.field_count),
                            static_cast<std::uint32_t>(body.size() - shape.field_count)};
  if (entry.text_size > Descriptions::kLongestText) return ring::kUndescribedId;
  const auto size = static_cast<std::uint32_t>(sizeof entry + body.size());
  // Names that are only listed leave half of the room to events.
  const std::uint32_t capacity = session.layout.description_bytes / (needs_id ? 1 : 2);

  constexpr int kLongestSearch = 64;
  std::uint32_t bucket = body.hash();
  for (int tries = 0; tries < kLongestSearch; ++tries, ++bucket) {
    const std::uint32_t place = table.by_hash[bucket % Descriptions::kBuckets].load();
    if (place == 0) break;
    if (std::uint64_t{place} - 1 + size > session.layout.description_bytes) continue;
    Descriptions::Entry found{};
    std::memcpy(&found, table.entries() + place - 1, sizeof found);
    if (found.field_count == entry.field_count && found.text_size == entry.text_size &&
        body.equals(table.entries() + place - 1 + sizeof found)) {
      return found.id;
    }
  }

  const std::uint32_t offset = take(table.used_bytes, size, capacity);
  if (offset == capacity) return ring::kUndescribedId;
  if (needs_id) {
    entry.id = take(table.next_id, 1, Descriptions::kMostIds);
    if (entry.id == Descriptions::kMostIds) return ring::kUndescribedId;
  }
  std::memcpy(table.entries() + offset, &entry, sizeof entry);
  body.copy_to(table.entries() + offset + sizeof entry);
  if (needs_id) table.by_id[entry.id].store(offset + 1);
  for (int tries = 0; tries < kLongestSearch; ++tries, ++bucket) {
    std::uint32_t empty = 0;
    if (table.by_hash[bucket % Descriptions::kBuckets].compare_exchange_strong(empty, offset + 1))
      break;
  }
  return entry.id;
}

}  // namespace

std::size_t name_size(const char* site_text) {
  return std::strcspn(site_text + 1, " ");
}

bool is_selected(const Session& session, const char* site_text) {
  bool has_includes = false;
  bool included = false;
  bool excluded = false;
  for (Rule& rule : session.header().rules) {
    if (rule.kind == Rule::none) break;
    has_includes |= rule.kind == Rule::include;
    if (rule.kind == Rule::include) included |= matches(rule, site_text);
    if (rule.kind == Rule::exclude) excluded |= matches(rule, site_text);
  }
  if ((included || !has_includes) && !excluded) return true;
  constexpr std::uint8_t kNoTypes = 0;
  find_or_add(session, {'x', site_text + 1, name_size(site_text), "", &kNoTypes, 0}, false);
  return false;
}

std::uint64_t longest_allowed(const Session& session, const char* site_text) {
  std::uint64_t longest = ~std::uint64_t{0};
  for (Rule& rule : session.header().rules) {
    if (rule.kind == Rule::none) break;
    if (rule.kind == Rule::save_on && matches(rule, site_text) && rule.longest < longest)
      longest = rule.longest;
  }
  return longest;
}

std::uint32_t describe(const Session& session, const Shape& shape) {
  return find_or_add(session, shape, true);
}

}  // namespace weft::probe
