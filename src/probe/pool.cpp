#include "probe/pool.h"

#include <signal.h>

#include "ring/writer.h"

namespace weft::probe {
namespace {

using ring::Tier;

// How much may be unread in a ring that is worth taking.
enum class Backlog : std::uint8_t { none, half, any };

class Search {
 public:
  Search(const Session& session, const Thread& thread, std::size_t payload_size)
      : session_(session), word_(thread.word), payload_size_(payload_size) {}

  // A ring that another copy of the library, or the program before an exec, claimed for this
  // thread.
  const Lane* already_owned() const {
    for (int tier = ring::kLargeTier; tier >= ring::kSmallTier; --tier) {
      if (!suits(tier)) continue;
      for (std::uint32_t i = 0; i < used(tier); ++i) {
        if (control(tier, i).owner.load(std::memory_order_relaxed) == word_) return &lane(tier, i);
      }
    }
    return nullptr;
  }

  // Rings that were used before come first, so that a recording has few streams.
  const Lane* claim(int tier, Backlog backlog) const {
    if (!suits(tier)) return nullptr;
    for (std::uint32_t i = 0; i < used(tier); ++i) {
      if (control(tier, i).owner.load(std::memory_order_relaxed) == 0 &&
          has_room(lane(tier, i), backlog) && own(tier, i)) {
        return &lane(tier, i);
      }
    }
    std::atomic<std::uint32_t>& count = session_.header().used[tier];
    for (std::uint32_t i = count.load(); i < tiers()[tier].rings;) {
      if (count.compare_exchange_weak(i, i + 1) && own(tier, i)) return &lane(tier, i);
    }
    return nullptr;
  }

  // Frees the rings of threads that have ended, looking at up to `limit` of a tier's rings.
  void free_abandoned(int tier, std::uint32_t limit) const {
    const std::uint32_t count = used(tier);
    for (std::uint32_t tries = 0; tries < limit && tries < count; ++tries) {
      std::atomic<std::uint32_t>& owner =
          control(tier, session_.header().next_owner_check.fetch_add(1) % count).owner;
      std::uint32_t word = owner.load();
      const auto tid = static_cast<pid_t>(ring::vtid_in(word));
      if (tid != 0 && ring::namespace_in(word) == ring::namespace_in(word_) && kill(tid, 0) != 0 &&
          errno == ESRCH) {
        owner.compare_exchange_strong(word, 0);
      }
    }
  }

  bool suits(int tier) const {
    return tiers()[tier].rings != 0 && ring::can_hold(lane(tier, 0).view, payload_size_);
  }

 private:
  const Tier* tiers() const { return session_.layout.tiers; }
  const Lane& lane(int tier, std::uint32_t i) const {
    return session_.lane(tiers()[tier].first_ring + i);
  }
  ring::Ring& control(int tier, std::uint32_t i) const {
    return reinterpret_cast<ring::Ring*>(
        session_.base + session_.layout.rings_offset)[tiers()[tier].first_ring + i];
  }

  std::uint32_t used(int tier) const {
    const std::uint32_t count = session_.header().used[tier].load();
    return count < tiers()[tier].rings ? count : tiers()[tier].rings;
  }

  bool own(int tier, std::uint32_t i) const {
    std::uint32_t nobody = 0;
    return control(tier, i).owner.compare_exchange_strong(nobody, word_);
  }

  static bool has_room(const Lane& lane, Backlog backlog) {
    const ring::View& view = lane.view;
    const ring::Cursor cursor{view.ring->commit.load()};
    if (!view.holds(cursor)) return false;
    const auto unread = static_cast<std::int64_t>(view.boundary(cursor).sequence.load() -
                                                  view.ring->consumed.load());
    return backlog == Backlog::any ||
           unread <= (backlog == Backlog::half ? view.subbuffers / 2 : 0);
  }

  const Session& session_;
  std::uint32_t word_;
  std::size_t payload_size_;
};

const Lane* claim_to_keep(const Search& search) {
  if (const Lane* lane = search.already_owned()) return lane;
  search.free_abandoned(ring::kSmallTier, 4);
  if (const Lane* lane = search.claim(ring::kSmallTier, Backlog::none)) return lane;
  for (int tier = ring::kSmallTier; tier < ring::kTiers; ++tier) {
    search.free_abandoned(tier, 64);
    if (const Lane* lane = search.claim(tier, Backlog::any)) return lane;
  }
  return nullptr;
}

}  // namespace

bool is_shared(const Session& session, const Lane& lane) {
  return session.layout.tiers[ring::kSharedTier].has(lane.index);
}

const Lane* claim_ring(const Session& session, Thread& thread, std::size_t payload_size) {
  // A search costs microseconds, so a thread that found nothing waits tens of milliseconds.
  constexpr std::uint64_t kTicksBetweenSearches = 1 << 26;
  const Search search(session, thread, payload_size);
  const std::uint64_t now = session.now();
  if (now - thread.searched_at > kTicksBetweenSearches || !search.suits(ring::kSharedTier)) {
    if (const Lane* lane = claim_to_keep(search)) return lane;
    search.free_abandoned(ring::kSharedTier, 4);
    thread.searched_at = now;
  }
  const Lane* lane = search.claim(ring::kSharedTier, Backlog::half);
  return lane != nullptr ? lane : search.claim(ring::kSharedTier, Backlog::any);
}

const Lane* claim_better_ring(const Session& session, const Thread& thread, const Lane& current,
                              std::size_t payload_size) {
  const Search search(session, thread, payload_size);
  const int own_tier = session.layout.tier_of(current.index);
  const bool overwrites = session.layout.when_full == ring::WhenFull::overwrite;
  const bool too_small = !ring::can_hold(current.view, payload_size);
  for (int tier = own_tier + 1; tier < ring::kTiers; ++tier) {
    if (too_small) search.free_abandoned(tier, 64);
    if (const Lane* lane =
            search.claim(tier, overwrites || too_small ? Backlog::any : Backlog::half))
      return lane;
  }
  return overwrites ? nullptr : search.claim(own_tier, Backlog::half);
}

void give_back(const Lane& lane, const Thread& thread) {
  std::uint32_t word = thread.word;
  lane.view.ring->owner.compare_exchange_strong(word, 0);
}

bool pool_can_hold(const Session& session, std::size_t payload_size) {
  const Search search(session, Thread{}, payload_size);
  return search.suits(ring::kLargeTier) || search.suits(ring::kSharedTier);
}

}  // namespace weft::probe
