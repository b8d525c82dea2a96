// The values of fields, and pairs of them, that a difference lies in.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "analysis/compare/findings.h"
#include "analysis/compare/statistics.h"

namespace weft::compare {
namespace {

constexpr double kTraitChance = 0.01;  // that any of all that were tried shows up by luck
constexpr double kNarrowingChance = 0.05;
constexpr std::size_t kLeaders = 12;    // each pair has one of the best values
constexpr std::size_t kPartners = 512;  // and one of the commonest
constexpr std::size_t kMostTraits = 8;

// Sums over the members of one side that have a trait.
struct Sums {
  double members = 0;
  double weight = 0;
  double squared_weight = 0;
  double ns = 0;
  double logs = 0;
  double squared_logs = 0;
  double core = 0;  // the weight of those among the very slowest

  static Sums of(const Member& member) {
    const double w = member.weight;
    const double log = std::log1p(member.ns());
    return {1, w, w * w, w * member.ns(), w * log, w * log * log};
  }
  void add(const Sums& more, double times = 1) {
    members += times * more.members;
    weight += times * more.weight;
    squared_weight += times * more.squared_weight;
    ns += times * more.ns;
    logs += times * more.logs;
    squared_logs += times * more.squared_logs;
    core += times * more.core;
  }

  double mean() const { return members > 0 ? ns / weight : 0; }
  double mean_log() const { return logs / weight; }
  double variance_of_log() const {
    return std::max(squared_logs / weight - mean_log() * mean_log(), 1e-6);
  }
  // How many spans of equal weight would say as much (Kish).
  double effective() const {
    return std::clamp(weight * weight / squared_weight, 1.0, std::max(members, 1.0));
  }
};

Both<Sums> without(Both<Sums> all, const Both<Sums>& some) {
  for (const Side side : kSides) all[side].add(some[side], -1);
  return all;
}

struct Effect {
  double ns = 0;
  double chance = 1;  // of so clear a one by luck
};

// That the trait is commoner on `side`.
double chance_of_share(const Both<Sums>& some, const Both<Sums>& all, Side side) {
  Both<double> sizes{};
  Both<double> hits{};
  for (const Side each : kSides) {
    if (all[each].members == 0) return 1;
    sizes[each] = std::round(all[each].effective());
    hits[each] = std::round(sizes[each] * some[each].weight / all[each].weight);
  }
  return chance_of_hits(hits[side], sizes[side], hits[0] + hits[1], sizes[0] + sizes[1]);
}

// The slowest 1% may be a few that are very slow, and others that only make up the number. This is
// the least duration of those that have most of the tail's extra time.
double edge_of_core(const Both<Cohort>& sides) {
  const double usual = mean_of(sides[kBefore]);
  std::vector<Weighted> extras;
  for (const Member& member : sides[kAfter])
    extras.push_back({member.ns(), member.weight * std::max(member.ns() - usual, 0.0)});
  return quantile(std::move(extras), 0.2);
}

// As far as chance_of_share() needs it.
Both<Sums> only_core(Both<Sums> sums) {
  Sums& slow = sums[kAfter];
  const double part = slow.core > 1e-6 ? slow.core / slow.weight : 0;
  slow = {slow.members * part, slow.weight * part, slow.squared_weight * part};
  return sums;
}

// The part of the tail's extra time that has the trait, beyond the part that any would have.
Effect effect_on_tail(const Both<Sums>& some, const Both<Sums>& all) {
  if (all[kBefore].members == 0 || some[kAfter].members < 2) return {};
  const auto extra = [&](const Sums& slow) { return slow.ns - slow.weight * all[kBefore].mean(); };
  const double usual = some[kBefore].weight / all[kBefore].weight;
  return {(extra(some[kAfter]) - usual * extra(all[kAfter])) / all[kAfter].weight,
          std::min(chance_of_share(some, all, kAfter),
                   chance_of_share(only_core(some), only_core(all), kAfter))};
}

// The spans with the trait changed more than the others did. The test is of logarithms, which a few
// freaks do not sway.
Effect effect_of_own_change(const Both<Sums>& some, const Both<Sums>& all, double direction) {
  const Both<Sums> rest = without(all, some);
  double shift = 0;
  double variance = 0;
  for (const Side side : kSides) {
    if (some[side].members < 2 || rest[side].members < 2) return {};
    shift += (side == kAfter ? 1 : -1) * (some[side].mean_log() - rest[side].mean_log());
    // A few spans may be alike by luck.
    const auto spread = [&](const Sums& own, const Sums& other) {
      return std::max(own.variance_of_log(), own.members < 30 ? other.variance_of_log() : 0) /
             own.effective();
    };
    variance += spread(some[side], rest[side]) + spread(rest[side], some[side]);
  }
  const auto growth = [](const Both<Sums>& of) { return of[kAfter].mean() - of[kBefore].mean(); };
  return {some[kAfter].weight / all[kAfter].weight * (growth(some) - growth(rest)),
          shift * direction > 0 ? normal_tails(shift / std::sqrt(variance)) : 1};
}

// The spans with the trait take longer than the others, and their share has changed.
Effect effect_of_share(const Both<Sums>& some, const Both<Sums>& all) {
  if (all[kBefore].members == 0 || all[kAfter].members == 0) return {};
  const Both<Sums> rest = without(all, some);
  const Side known = some[kBefore].members >= 2 ? kBefore : kAfter;
  if (some[known].members < 2 || rest[known].members < 2) return {};
  const double growth =
      some[kAfter].weight / all[kAfter].weight - some[kBefore].weight / all[kBefore].weight;
  const double extra = std::max(some[known].mean() - rest[known].mean(), 0.0);
  return {growth * extra, chance_of_share(some, all, growth > 0 ? kAfter : kBefore)};
}

struct FieldHash {
  std::size_t operator()(const SpanField* field) const {
    const std::hash<std::string> of;
    return of(field->name) * 31 + of(field->value.text) + field->value.bits * 0x9e3779b97f4a7c15;
  }
  bool operator()(const SpanField* a, const SpanField* b) const { return *a == *b; }
};

class TraitFinder {
 public:
  TraitFinder(const Both<Cohort>& sides, Contrast contrast, double direction)
      : contrast_(contrast), direction_(direction) {
    std::unordered_map<const SpanField*, std::uint32_t, FieldHash, FieldHash> places;
    const double edge = edge_of_core(sides);
    for (const Side side : kSides) {
      for (const Member& member : sides[side]) {
        Entry& entry = entries_.emplace_back(Entry{side, Sums::of(member)});
        if (member.ns() >= edge) entry.sums.core = member.weight;
        all_[side].add(entry.sums);
        for (const SpanField& field : member.specimen->fields) {
          const auto [place, is_new] = places.try_emplace(&field, values_.size());
          if (is_new) values_.push_back({&field});
          ++values_[place->second].members;
          entry.values.push_back(place->second);
        }
      }
    }
  }

  std::vector<Trait> find() {
    add_singles();
    add_pairs();
    const double least = std::abs(all_[kAfter].mean() - all_[kBefore].mean()) / 10;
    std::erase_if(candidates_,
                  [&](const Candidate& one) { return !one.is_clear || one.rank < least; });
    std::ranges::stable_sort(candidates_, std::greater(), [](const Candidate& one) {
      return std::pair(one.rank, one.values.size());
    });
    candidates_.resize(std::min(candidates_.size(), kMostTraits));
    std::vector<Trait> traits;
    for (const Candidate& one : candidates_) {
      Trait& trait = traits.emplace_back(Trait{.explained_ns = one.ns});
      for (const SpanField* field : one.values) trait.values.push_back(*field);
      for (const Side side : kSides) {
        trait.share[side] = one.sums[side].weight / all_[side].weight;
        trait.mean_ns[side] = one.sums[side].mean();
      }
    }
    return traits;
  }

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;
  struct Entry {
    Side side;
    Sums sums;
    std::vector<std::uint32_t> values;
  };
  struct Seen {
    const SpanField* field;
    std::uint32_t members = 0;
    std::uint32_t candidate = kNone;
  };
  struct Candidate {
    std::vector<const SpanField*> values;
    Both<Sums> sums;
    double ns = 0;
    double rank = 0;
    bool is_clear = false;
  };

  // The largest that is clear at this level, or else the largest.
  std::pair<double, bool> effect_of(const Both<Sums>& some, const Both<Sums>& all,
                                    double level) const {
    std::vector<Effect> effects;
    if (contrast_ == Contrast::tail) {
      effects = {effect_on_tail(some, all)};
    } else {
      effects = {effect_of_own_change(some, all, direction_), effect_of_share(some, all)};
    }
    const auto is_clear = [&](const Effect& one) {
      return one.chance <= level && one.ns * direction_ > 0;
    };
    const Effect& best = *std::ranges::max_element(effects, {}, [&](const Effect& one) {
      return std::pair(is_clear(one), one.ns * direction_);
    });
    return {best.ns, is_clear(best)};
  }

  void rate(Candidate& one, std::size_t tried) const {
    std::tie(one.ns, one.is_clear) =
        effect_of(one.sums, all_, kTraitChance / static_cast<double>(tried));
    one.rank = one.ns * direction_;
  }

  void add_singles() {
    for (Seen& value : values_) {
      if (value.members < 2 || value.members == entries_.size()) continue;
      value.candidate = candidates_.size();
      candidates_.push_back({{value.field}});
    }
    for (Entry& entry : entries_) {
      for (std::uint32_t& value : entry.values) value = values_[value].candidate;
      std::erase(entry.values, kNone);
      for (const std::uint32_t one : entry.values)
        candidates_[one].sums[entry.side].add(entry.sums);
    }
    for (Candidate& one : candidates_) rate(one, candidates_.size());
  }

  template <class Key>
  std::vector<bool> mark_best(std::size_t count, Key key) const {
    std::vector<std::uint32_t> order(candidates_.size());
    for (std::uint32_t i = 0; i < order.size(); ++i) order[i] = i;
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::uint32_t i) { return key(candidates_[i]); });
    std::vector<bool> marks(order.size());
    for (std::size_t i = 0; i < std::min(count, order.size()); ++i) marks[order[i]] = true;
    return marks;
  }

  // A pair counts if each of its values narrows the other down. It then comes before either, unless
  // that one explains much more.
  void add_pairs() {
    const std::vector<bool> leads =
        mark_best(kLeaders, [](const Candidate& one) { return one.rank; });
    const std::vector<bool> is_common =
        mark_best(kPartners, [](const Candidate& one) { return one.sums[kAfter].members; });
    std::map<std::pair<std::uint32_t, std::uint32_t>, Both<Sums>> pairs;
    for (const Entry& entry : entries_) {
      for (const std::uint32_t a : entry.values) {
        if (!leads[a]) continue;
        for (const std::uint32_t b : entry.values) {
          if (leads[b] ? a < b : is_common[b]) pairs[std::minmax(a, b)][entry.side].add(entry.sums);
        }
      }
    }
    const std::size_t tried = candidates_.size() + pairs.size();
    for (const auto& [two, sums] : pairs) {
      Candidate pair{{candidates_[two.first].values[0], candidates_[two.second].values[0]}, sums};
      rate(pair, tried);
      const double own_rank = pair.rank;
      for (const std::uint32_t one : {two.first, two.second}) {
        const Candidate& single = candidates_[one];
        const auto [within, is_clear] = effect_of(sums, single.sums, kNarrowingChance);
        const double share = std::max(single.sums[kAfter].weight / all_[kAfter].weight,
                                      single.sums[kBefore].weight / all_[kBefore].weight);
        pair.is_clear &= is_clear && within * direction_ * share >= 0.4 * own_rank;
        if (own_rank >= 0.7 * single.rank) pair.rank = std::max(pair.rank, single.rank);
      }
      std::ranges::sort(pair.values, {}, &SpanField::name);
      if (pair.is_clear) candidates_.push_back(std::move(pair));
    }
  }

  const Contrast contrast_;
  const double direction_;
  Both<Sums> all_{};
  std::vector<Entry> entries_;  // one for each member
  std::vector<Seen> values_;
  std::vector<Candidate> candidates_;
};

}  // namespace

std::vector<Trait> find_traits(const Both<Cohort>& sides, Contrast contrast, double direction) {
  return TraitFinder(sides, contrast, direction).find();
}

}  // namespace weft::compare
