// The routes about all spans of a name.

#include "base/escape.h"
#include "model/request_ids.h"
#include "model/span_reader.h"
#include "output/span_fields.h"
#include "render/durations.h"
#include "timeline/predicate.h"
#include "view/answers.h"

namespace weft::view {
namespace {

struct Suspect {
  const SpanTable::Row* row;
  SpanTable::Instance instance;
  bool is_open;
};

// The slowest of each name, and the oldest that hang. One that was merely under way when the
// recording ended is younger than others took.
std::vector<Suspect> worst_of(const SpanTable& table) {
  constexpr std::size_t kMostOpenOfName = 3;
  constexpr std::size_t kMostOfKind = 6;
  std::vector<Suspect> all;
  for (const SpanTable::Row& row : table.rows) {
    if (is_resume(row.name)) continue;
    if (!row.buckets.empty()) all.push_back({&row, row.buckets.back()->slowest, false});
    const auto usual = static_cast<std::int64_t>(row.stats.durations.percentile(99));
    for (std::size_t i = 0; i < std::min(row.open.size(), kMostOpenOfName); ++i) {
      if (row.open[i].duration > usual) all.push_back({&row, row.open[i], true});
    }
  }
  std::ranges::stable_sort(all, {}, [](const Suspect& one) {
    return std::pair(-one.instance.duration, one.instance.begin);
  });
  std::vector<Suspect> worst;
  std::array<std::size_t, 2> taken{};
  for (const Suspect& one : all) {
    if (taken.at(one.is_open ? 1 : 0)++ < kMostOfKind) worst.push_back(one);
  }
  return worst;
}

// As `stats --by` prints it, with the field's name. Empty for the spans that lack the field.
std::string label_of(const SpanField& field) {
  return field.value.type == Value::Type::null ? "" : shown({field}, Notation::text);
}

std::shared_ptr<std::vector<GroupedSpans>> groups_named_by(const Question& question) {
  const Opened& opened = *question.edition.opened;
  const std::string& field = question.request.text("by");
  if (std::ranges::count(grouping_fields(opened.timeline()), field) == 0)
    throw Refusal(Status::not_found, "no span has that field");
  return question.edition.groups.get(field, question.progress, [&] {
    return group_spans(opened.timeline(), opened.selection(), {field}, question.progress);
  });
}

}  // namespace

// The page has names as JSON gave them, with bad UTF-8 replaced.
const SpanTable::Row* span_named_by(const Request& request, const SpanTable& table) {
  const std::string wanted = json_string(request.text("name"));
  for (const SpanTable::Row& row : table.rows) {
    if (json_string(row.name) == wanted) return &row;
  }
  return nullptr;
}

const SpanTable::Row& known_span_named_by(const Request& request, const SpanTable& table) {
  const SpanTable::Row* row = span_named_by(request, table);
  if (row == nullptr) throw Refusal(Status::not_found, "no span has that name");
  return *row;
}

void write_place(const Survey& survey, const SpanPlace& span, JsonWriter& out) {
  out.member("name", span.name).member("begin", survey.time_of(span.begin));
  out.member("duration", wrapping_difference(span.end, span.begin));
}

void answer_spans(const Question& question) {
  const Builder::Lease survey = question.builder.lease();
  JsonWriter& out = question.out.key("spans").open('[');
  for (const SpanTable::Row& row : survey->spans.rows) {
    if (row.stats.empty()) continue;
    write_durations(out.open('{').member("name", row.name), durations_of(row.stats.durations));
    out.member("unmatched", row.stats.unmatched).member("open", row.stats.open);
    if (!row.open.empty()) {
      out.member("oldest_open_ns", row.stats.oldest_age);
      write_place(*survey, row.place_of(row.open[0]), out.key("oldest").open('{'));
      out.close('}');
    }
    out.close('}');
  }
  out.close(']');
}

void answer_worst(const Question& question) {
  const Builder::Lease survey = question.builder.lease();
  JsonWriter& out = question.out;
  out.key("worst").array(worst_of(survey->spans), [&](const Suspect& one) {
    const Histogram& durations = one.row->stats.durations;
    write_place(*survey, one.row->place_of(one.instance), out.open('{').key("place").open('{'));
    out.close('}').member("open", one.is_open).member("count", durations.count());
    if (durations.count() != 0) out.member("median_ns", one.row->median().duration);
    out.close('}');
  });
}

void answer_histogram(const Question& question) {
  const Builder::Lease survey = question.builder.lease();
  const SpanTable::Row& row = known_span_named_by(question.request, survey->spans);
  const Time width = survey->spans.column_width();
  JsonWriter& out = question.out.member("column_ns", width);
  out.key("buckets").open('[');
  for (std::size_t index = 0; index < row.buckets.size(); ++index) {
    const SpanTable::Bucket* bucket = row.buckets[index].get();
    if (bucket == nullptr) continue;
    out.open('{').member("from_ns", SpanTable::floor_of(index));
    out.member("to_ns", SpanTable::floor_of(index + 1)).member("count", bucket->count);
    const std::size_t used = std::min<std::size_t>(survey->end / width + 1, SpanTable::kColumns);
    out.key("columns").array(std::span(bucket->columns).first(used));
    out.key("slowest").open('{').member("begin", survey->time_of(bucket->slowest.begin));
    out.member("duration", bucket->slowest.duration).close('}').close('}');
  }
  out.close(']');
}

void answer_fields(const Question& question) {
  // The others are second names of these, which would only crowd a menu.
  std::vector<std::string> fields = grouping_fields(question.edition.opened->timeline());
  std::erase_if(fields, [](const std::string& field) {
    return field.starts_with(kOfParent) || field.starts_with(kOfEnd) || field == kCommField ||
           field == kThreadField || field == "thread" || field == "process";
  });
  question.out.key("fields").array(fields);
}

void answer_groups(const Question& question) {
  constexpr std::size_t kMostGroups = 200;
  const auto all = groups_named_by(question);
  JsonWriter& out = question.out;
  out.key("grouped").array(*all, [&](const GroupedSpans& spans) {
    const std::span<const SpanGroup> listed(spans.groups.data(),
                                            std::min(spans.groups.size(), kMostGroups));
    std::uint64_t others = spans.other_count;
    for (const SpanGroup& group : std::span(spans.groups).subspan(listed.size()))
      others += group.durations.count;
    out.open('{').member("name", spans.name).member("others", others);
    out.key("groups").array(listed, [&](const SpanGroup& group) {
      write_durations(out.open('{').member("label", label_of(group.by[0])), group.durations)
          .close('}');
    });
    out.close('}');
  });
}

// A group does not keep its slowest span, so that is found by its duration and its `label`.
void answer_group_slowest(const Question& question) {
  struct Finder final : SpanReader::Visitor {
    Finder(const Opened& opened, const Request& request, const std::string& name)
        : field(request.text("by")),
          label(json_string(request.text("label"))),
          duration(request.number("duration")),
          reader(opened.timeline(), opened.selection(), {.globs = {name}}) {}

    void visit(const SpanReader::Found& found) override {
      if (is_sure || !found.is_whole() || found.duration() != duration) return;
      KeptValue value(reader.value_of(found, field, true));
      if (value.type == Value::Type::null && (field == "tid" || field == "comm"))
        value =
            reader.value_of(found, std::string(field == "tid" ? kThreadField : kCommField), false);
      is_sure = json_string(label_of({field, value})) == label;
      if (is_sure || (!place && value.type == Value::Type::null)) place = reader.place_of(found);
    }

    const std::string field;
    const std::string label;
    const std::int64_t duration;
    SpanReader reader;
    std::optional<SpanPlace> place;
    bool is_sure = false;
  };
  const std::string name =
      known_span_named_by(question.request, question.builder.lease()->spans).name;
  Finder finder(*question.edition.opened, question.request, name);
  finder.reader.read(finder, question.progress);
  if (!finder.place) throw Refusal(Status::not_found, "the group has no such span");
  write_place(*question.builder.lease(), *finder.place, question.out);
}

}  // namespace weft::view
