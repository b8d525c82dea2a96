#include "render/span_lines.h"

#include <fmt/core.h>

#include "base/escape.h"
#include "base/json_writer.h"
#include "output/sorted_lines.h"
#include "output/span_fields.h"
#include "output/times.h"

namespace weft {
namespace {

class SpanLister final : SpanReader::Visitor {
 public:
  SpanLister(const Timeline& timeline, const Selection& selection, const SpanListing& listing)
      : timeline_(timeline),
        listing_(listing),
        reader_(timeline, selection,
                {.globs = listing.globs,
                 .show = compound_in(listing.as_json ? Notation::json : Notation::text)}),
        lines_(listing.most) {}

  ListedSpans list(Progress& progress, const std::function<bool(std::string_view)>& write) {
    reader_.read(*this, progress);
    lines_.finish(write);
    listed_.saw_loss = reader_.losses().has_any;
    return listed_;
  }

 private:
  void visit(const SpanReader::Found& found) override {
    ++(found.has_duration ? listed_.count : listed_.unmatched);
    const Span& span = found.span;
    const SortedLines::Key key = {listing_.is_by_duration ? -found.duration() : span.begin,
                                  span.begin, span.depth};
    if (found.has_duration && lines_.wants(key))
      lines_.add(key, listing_.as_json ? as_json(found) : as_text(found));
  }

  std::string as_json(const SpanReader::Found& found) {
    const Span& span = found.span;
    const Thread& thread = *span.author;
    const Part& part = timeline_.parts[span.part];
    const auto text = [](const std::string& it) {
      return it.empty() ? std::nullopt : std::optional<std::string_view>(it);
    };
    const auto id = [](std::int32_t it) {
      return it != kNoThread ? std::optional(it) : std::nullopt;
    };
    JsonWriter out;
    out.open('{').member("name", reader_.names()[span.name]).key("host").value(text(part.host));
    out.key("pid").value(id(thread.pid)).key("tid").value(id(thread.tid));
    out.member("vpid", id(thread.vpid)).member("vtid", id(thread.vtid));
    out.key("comm").value(text(thread.comm));
    out.member("ts", span.begin)
        .member("duration_ns", found.duration())
        .member("open", !found.is_whole());
    if (!timeline_.machine_of(part).is_synchronised()) out.member("unsynchronised", true);
    if (span.has_id) out.member("span_id", span.id);
    out.key("fields").raw(shown(reader_.fields_of(found), Notation::json));
    if (const auto parent = reader_.parent_of(found)) {
      out.member("parent", reader_.names()[parent->name]).member("parent_ts", parent->begin);
    } else {
      out.key("parent").raw("null");
    }
    return out.close('}').line();
  }

  std::string as_text(const SpanReader::Found& found) {
    const Span& span = found.span;
    const Part& part = timeline_.parts[span.part];
    std::string who = fmt::format("{}-{}", span.author->comm.empty() ? "<...>" : span.author->comm,
                                  std::max(span.author->shown_tid(), 0));
    if (timeline_.machines.size() > 1) who = part.host + ":" + who;
    std::string line = fmt::format(
        "{:>16} {:>9}  {:<20} {}", format_time(span.begin, part.in_nanoseconds),
        part.in_nanoseconds ? format_duration(found.duration()) : std::to_string(found.duration()),
        escaped(who), escaped(reader_.names()[span.name]));
    if (const SpanFields& fields = reader_.fields_of(found); !fields.empty())
      line += ' ' + shown(fields, Notation::text);
    if (const auto parent = reader_.parent_of(found))
      line += " (in " + escaped(reader_.names()[parent->name]) + ")";
    return line + (found.is_whole() ? "\n" : " (never ended)\n");
  }

  const Timeline& timeline_;
  const SpanListing& listing_;
  SpanReader reader_;
  SortedLines lines_;
  ListedSpans listed_;
};

}  // namespace

std::uint64_t count_spans(const Timeline& timeline, const Selection& selection,
                          const std::vector<std::string>& globs, Progress& progress) {
  struct Counter final : SpanReader::Visitor {
    void visit(const SpanReader::Found& found) override { count += found.has_duration ? 1 : 0; }
    std::uint64_t count = 0;
  } counter;
  SpanReader(timeline, selection, {.globs = globs}).read(counter, progress);
  return counter.count;
}

ListedSpans list_spans(const Timeline& timeline, const Selection& selection,
                       const SpanListing& listing, Progress& progress,
                       const std::function<bool(std::string_view)>& write) {
  return SpanLister(timeline, selection, listing).list(progress, write);
}

}  // namespace weft
