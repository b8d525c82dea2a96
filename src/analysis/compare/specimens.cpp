#include "analysis/compare/specimens.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/statistics.h"
#include "base/scramble.h"

namespace weft::compare {
namespace {

constexpr unsigned kBandBits = 2;  // four bands to each doubling
constexpr std::size_t kMostFields = 32;
constexpr std::size_t kMostSlices = 128;

const PieceTable::value_type* piece_in(PieceTable& pieces, PieceKey key) {
  return &*pieces.try_emplace(std::move(key)).first;
}

void add_slice(Specimen& specimen, const PieceTable::value_type* piece, std::int64_t ns) {
  const auto known = std::ranges::find(specimen.slices, piece, &Slice::piece);
  if (known != specimen.slices.end()) {
    known->ns += std::min(ns, INT64_MAX - known->ns);
  } else if (specimen.slices.size() < kMostSlices) {
    specimen.slices.push_back({piece, ns});
  }
}

class Collector final : SpanReader::Visitor {
 public:
  Collector(const Timeline& timeline, const Selection& selection, SpanReader::Options choice,
            std::size_t memory, PieceTable& pieces)
      : timeline_(timeline),
        reader_(timeline, selection, std::move(choice)),
        memory_(memory),
        pieces_(pieces) {}

  Run read(Progress& progress) {
    reader_.read(*this, progress);
    Run run{.saw_loss = reader_.losses().has_any};
    const bool has_lost_much = reader_.losses().events > reader_.events() / 20;
    for (std::size_t name = 0; name < piles_.size(); ++name) {
      Series& series = piles_[name].series;
      if (series.durations.count() == 0 && series.unmatched == 0) continue;
      for (Band& band : piles_[name].bands) {
        for (Specimen& specimen : band.kept) {
          specimen.weight = static_cast<double>(band.count) / static_cast<double>(band.kept.size());
          series.specimens.push_back(std::move(specimen));
        }
        band = {};
      }
      std::ranges::sort(series.specimens, {}, &Specimen::ordinal);
      series.is_biased = has_lost_much || series.cut > series.durations.count() / 100 ||
                         series.cut_ns > series.durations.total() / 20;
      run.series[reader_.names()[name]] = std::move(series);
    }
    return run;
  }

 private:
  struct Band {
    std::uint64_t count = 0;
    std::uint64_t highest_lot = UINT64_MAX;  // that is kept
    std::vector<Specimen> kept;
  };
  struct Pile {
    Series series;
    std::vector<Band> bands;
  };

  static std::size_t size_of(const Specimen& specimen) {
    std::size_t size = sizeof specimen + specimen.slices.size() * sizeof(Slice);
    for (const SpanField& field : specimen.fields) size += sizeof field + field.value.text.size();
    return size;
  }

  // Halves the fullest bands.
  void thin() {
    std::size_t fullest = 0;
    for (const Pile& pile : piles_) {
      for (const Band& band : pile.bands) fullest = std::max(fullest, band.kept.size());
    }
    // No band may lose its last.
    if (fullest < 2) memory_ *= 2;
    for (Pile& pile : piles_) {
      for (Band& band : pile.bands) {
        std::vector<Specimen>& kept = band.kept;
        if (kept.size() < 2 || kept.size() <= fullest / 2) continue;
        const auto middle = kept.begin() + static_cast<std::ptrdiff_t>(kept.size() / 2);
        std::ranges::nth_element(kept, middle, {}, &Specimen::lot);
        band.highest_lot = middle->lot - 1;
        for (auto dropped = middle; dropped != kept.end(); ++dropped) size_ -= size_of(*dropped);
        kept.erase(middle, kept.end());
      }
    }
  }

  void add_fields(const SpanReader::Found& found, Specimen& specimen) {
    SpanFields& fields = specimen.fields;
    const auto add = [&](const SpanField& field) {
      if (fields.size() < kMostFields && find_field(fields, field.name) == nullptr)
        fields.push_back(field);
    };
    const std::size_t of_begin = reader_.fields_of({found.span, nullptr}).size();
    const SpanFields& own = reader_.fields_of(found);
    const SpanFields& inherited = reader_.inherited_by(found);
    fields.reserve(std::min(own.size() + inherited.size() + 1, kMostFields));
    for (const SpanField& field : std::span(own).first(of_begin)) add(field);
    for (const SpanField& field : inherited) {
      if (find_field(own, field.name) == nullptr) add(field);
    }
    specimen.given = fields.size();
    for (const SpanField& field : std::span(own).subspan(of_begin)) add(field);
    add({"comm", KeptValue({Value::Type::text, 0, found.span.author->comm})});
    if (timeline_.machines.size() > 1)
      add({"host", KeptValue({Value::Type::text, 0, timeline_.parts[found.span.part].host})});
  }

  const PieceTable::value_type* span_piece(std::uint32_t name, Piece::Kind kind) {
    return span_pieces_.get(std::uint64_t{name} << 8 | static_cast<unsigned>(kind), [&] {
      return piece_in(pieces_, {kind, reader_.names()[name]});
    });
  }

  [[gnu::noinline]] void keep(const SpanReader::Found& found, Pile& pile, Band& band,
                              std::uint64_t lot) {
    const Span& span = found.span;
    Specimen& specimen = band.kept.emplace_back(Specimen{.begin = span.begin,
                                                         .duration = found.duration(),
                                                         .ordinal = pile.series.durations.count(),
                                                         .lot = lot,
                                                         .part = span.part,
                                                         .tid = span.tid,
                                                         .worker = reader_.worker_of(found)});
    add_fields(found, specimen);
    std::int64_t own = specimen.duration;
    const std::span<const InnerTime> inner_times = reader_.inner_times_of(found);
    specimen.slices.reserve(inner_times.size() + 1);
    for (const InnerTime& inner : inner_times) {
      specimen.slices.push_back({span_piece(inner.name, Piece::Kind::span), inner.ns});
      own -= std::min(own, inner.ns);
    }
    if (reader_.has_all_inner_times(found))
      specimen.slices.push_back({span_piece(span.name, Piece::Kind::own_time), own});
    size_ += size_of(specimen);
    if (size_ > memory_) thin();
  }

  [[gnu::noinline]] void count_unmatched(const SpanReader::Found& found, Series& series) {
    ++series.unmatched;
    const auto age = static_cast<std::uint64_t>(found.duration());
    if (found.span.extent == Span::Extent::cut) {
      ++series.cut;
      series.cut_ns += static_cast<double>(age);
    } else if (found.has_duration) {
      if (age >= series.ages.max()) series.oldest = reader_.place_of(found);
      series.ages.add(age);
    }
  }

  void visit(const SpanReader::Found& found) override {
    if (found.span.name >= pile_count_) [[unlikely]] {
      piles_.resize(pile_count_ = found.span.name + 1);
    }
    Pile& pile = piles_[found.span.name];
    if (!found.is_whole()) [[unlikely]] {
      return count_unmatched(found, pile.series);
    }
    const auto duration = static_cast<std::uint64_t>(found.duration());
    pile.series.durations.add(duration);
    const std::size_t place = Histogram::bucket_of(duration, kBandBits);
    if (place >= pile.bands.size()) [[unlikely]] {
      pile.bands.resize(place + 1);
    }
    Band& band = pile.bands[place];
    ++band.count;
    if (const std::uint64_t lot = scrambled(++draws_); lot <= band.highest_lot) [[unlikely]] {
      keep(found, pile, band, lot);
    }
  }

  const Timeline& timeline_;
  SpanReader reader_;
  std::size_t memory_;
  PieceTable& pieces_;
  FlatMap<const PieceTable::value_type*> span_pieces_;
  std::vector<Pile> piles_;  // by name
  std::uint32_t pile_count_ = 0;
  std::size_t size_ = 0;
  std::uint64_t draws_ = 0;
};

// Gives each specimen the time that the watcher saw its thread spend in each function.
void add_functions(const Timeline& timeline, Run& run, PieceTable& pieces) {
  if (std::ranges::none_of(timeline.parts, has_samples)) return;
  struct Stretch {
    Specimen* specimen;
    std::int64_t since;
    std::int64_t end;
    std::int64_t latest_end;  // of this one and all before it
  };
  // By machine and thread, and then by name, since those of one name seldom overlap.
  std::map<std::pair<std::size_t, std::int32_t>, std::map<const Series*, std::vector<Stretch>>>
      index;
  for (auto& [name, series] : run.series) {
    for (Specimen& one : series.specimens) {
      index[{timeline.parts[one.part].machine, one.worker.tid}][&series].push_back(
          {&one, one.worker.since, wrapping_sum(one.begin, one.duration)});
    }
  }
  for (auto& [thread, lists] : index) {
    for (auto& [series, list] : lists) {
      std::ranges::sort(list, {}, &Stretch::since);
      std::int64_t latest = INT64_MIN;
      for (Stretch& stretch : list) stretch.latest_end = latest = std::max(latest, stretch.end);
    }
  }
  for (const Part& part : timeline.parts) {
    read_samples(timeline, part, INT64_MIN, INT64_MAX, [&](const Sample& sample) {
      const Activity& activity = sample.activity;
      const bool waits = activity.state == Activity::State::blocked;
      if (activity.stack.empty() || (!waits && activity.state != Activity::State::on_cpu)) return;
      const auto lists = index.find({part.machine, activity.tid});
      if (lists == index.end()) return;
      const PieceTable::value_type* piece = nullptr;
      for (const auto& [series, list] : lists->second) {
        auto stretch = std::ranges::lower_bound(list, sample.end, {}, &Stretch::since);
        while (stretch != list.begin() && (--stretch)->latest_end > sample.begin) {
          const std::int64_t ns = sample.ns_between(stretch->since, stretch->end);
          if (ns == 0 || sample.sleeps_through(stretch->since, stretch->end)) continue;
          if (piece == nullptr) {
            auto [function, inlined] = function_of(sample.stack());
            piece = piece_in(pieces, {waits ? Piece::Kind::wait : Piece::Kind::function,
                                      std::move(function), std::move(inlined)});
          }
          add_slice(*stretch->specimen, piece, ns);
        }
      }
    });
  }
}

// The same in another run, and for each thread of a pool.
PieceKey key_of(const Cause& cause) {
  std::string name(1, static_cast<char>(cause.kind));
  if (cause.kind == Cause::Kind::woken || cause.kind == Cause::Kind::irq)
    name += pool_of(cause.who.comm);
  if (cause.kind != Cause::Kind::preempted) {
    name += '\0' + cause.span + '\0' + cause.syscall + '\0';
    if (!cause.stack.empty()) name += function_of(cause.stack).first;
  }
  return {Piece::Kind::cause, name};
}

// At equal steps through the members' summed time, so that each stands for as much time. The result
// is shuffled.
Cohort picks_among(const Cohort& members) {
  constexpr std::size_t kPicks = 24;
  const double step = mean_of(members) * weight_of(members) / kPicks;
  Cohort picks;
  double passed = step / 2;
  for (const Member& member : members) {
    passed += member.weight * member.ns();
    if (members.size() <= kPicks) {
      picks.push_back(member);
    } else if (passed >= step && member.ns() != 0) {
      const double steps = std::floor(passed / step);
      passed -= steps * step;
      picks.push_back({member.specimen, steps * step / member.ns()});
    }
  }
  std::ranges::sort(picks, {},
                    [](const Member& pick) { return scrambled(pick.specimen->ordinal); });
  return picks;
}

}  // namespace

Run collect(const Timeline& timeline, const Selection& selection, SpanReader::Options choice,
            std::size_t memory, PieceTable& pieces, Progress& progress) {
  choice.wants_inner_times = true;
  const bool lacks_spans = choice.lacks_spans;
  Run run = Collector(timeline, selection, std::move(choice), memory, pieces).read(progress);
  for (auto& [name, series] : run.series) series.is_biased |= lacks_spans;
  add_functions(timeline, run, pieces);
  return run;
}

double weight_of(std::span<const Member> members) {
  double weight = 0;
  for (const Member& member : members) weight += member.weight;
  return weight;
}

double mean_of(std::span<const Member> members) {
  double total = 0;
  for (const Member& member : members) total += member.weight * member.ns();
  return members.empty() ? 0 : total / weight_of(members);
}

double quantile_of(std::span<const Member> members, double part) {
  std::vector<Weighted> values;
  values.reserve(members.size());
  for (const Member& member : members) values.push_back({member.ns(), member.weight});
  return quantile(std::move(values), part);
}

std::optional<std::vector<Specimen>> probe(const Cohort& members, const std::string& name,
                                           Diagnoser& diagnoser, PieceTable& pieces) {
  // Long spans in a dense trace take much reading, so fewer must do.
  constexpr std::uint64_t kEnoughEvents = 1'000'000;
  constexpr std::size_t kLeastPicks = 4;
  const Cohort picks = picks_among(members);
  const std::uint64_t read_before = diagnoser.events_read();
  std::vector<Specimen> probes;
  for (const Member& pick : picks) {
    if (probes.size() >= kLeastPicks && diagnoser.events_read() - read_before > kEnoughEvents)
      break;
    if (diagnoser.is_spent()) return std::nullopt;
    const auto explanation = diagnoser.explain(pick.specimen->subject(name));
    Specimen& made = probes.emplace_back(Specimen{.weight = pick.weight});
    if (!explanation) continue;
    for (const Share share : kShares) {
      if (const std::int64_t ns = explanation->breakdown.total(share);
          ns != 0 && share != Share::unknown)
        add_slice(made, piece_in(pieces, {.kind = Piece::Kind::state, .share = share}), ns);
    }
    for (const Cause& cause : explanation->causes) {
      auto& piece = *pieces.try_emplace(key_of(cause)).first;
      if (!piece.second || piece.second->ns < cause.ns)
        piece.second = std::make_shared<Cause>(cause);
      add_slice(made, &piece, cause.ns);
    }
  }
  const auto time_in = [](std::span<const Member> some) {
    return mean_of(some) * weight_of(some) + 1;
  };
  const double scale = time_in(picks) / time_in(std::span(picks).first(probes.size()));
  for (Specimen& made : probes) made.weight *= scale;
  return probes;
}

}  // namespace weft::compare
