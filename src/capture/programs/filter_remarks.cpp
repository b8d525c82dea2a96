#include "capture/programs/filter_remarks.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "ring/filters.h"

namespace weft {
namespace {

// Empty if the programs could use the field.
std::string trouble_with_field(std::uint8_t findings, std::string_view field, bool wants_text) {
  using ring::Filters;
  const bool fits = (findings & Filters::fits) != 0;
  if ((findings & Filters::in_end) != 0 && (findings & Filters::not_in_begin) != 0) {
    return fmt::format(
        "\"{}\" is a field of a span's end, so no comparison with it held\nA span is recorded or "
        "left out when it begins. Record without this filter, and give it to -F when you read.",
        field);
  }
  if (fits) return "";
  if ((findings & Filters::misfits) != 0) {
    return fmt::format("the field \"{}\" is not {}", field,
                       wants_text ? "text, and equals no string\nGive a number without quotes."
                                  : "a number, and equals none\nPut text in quotes.");
  }
  return fmt::format(
      "no event that it selects has a field \"{}\"\nWhile recording, only an event's own fields "
      "count. `weft list PROGRAM` prints them.",
      field);
}

// The texts are the recorder's own, and only the findings come from the programs.
void add_remarks_on_conditions(std::string compiled, const SegmentFile& segment,
                               std::vector<std::string>& remarks) {
  const ring::FilterTable own(reinterpret_cast<std::uint8_t*>(compiled.data()), compiled.size());
  for (const SegmentFile* part : segment.parts()) {
    const auto& theirs =
        *reinterpret_cast<const ring::Filters*>(part->at(part->layout().filters_offset()));
    for (std::size_t i = 0; i < own.filters().size(); ++i)
      own.filters()[i].matched |= theirs.filters[i].matched;
    for (std::size_t i = 0; i < own.tests().size(); ++i)
      own.tests()[i].findings |= theirs.tests[i].findings;
  }
  for (std::size_t i = 0; i < own.filters().size(); ++i) {
    const ring::Filters::Filter& filter = own.filters()[i];
    const std::string title =
        fmt::format("{} '{}'", filter.excludes != 0 ? "-x" : "-u", own.at(filter.text));
    if (filter.matched == 0) {
      remarks.push_back(title +
                        " matched no tracepoint that ran\n`weft list PROGRAM` prints a "
                        "program's tracepoints.");
      continue;
    }
    for (const ring::Filters::Test& test : own.tests()) {
      if (test.filter != i) continue;
      const std::string trouble = trouble_with_field(test.findings, own.at(test.field),
                                                     test.constant == ring::Constant::text);
      const std::string remark = fmt::format("{}: {}", title, trouble);
      if (!trouble.empty() && std::ranges::count(remarks, remark) == 0) remarks.push_back(remark);
    }
  }
}

}  // namespace

bool has_older_programs(const SegmentFile& segment) {
  std::int64_t count = 0;
  for (const SegmentFile* part : segment.parts()) {
    // A program that is just joining adds to these in the opposite order.
    count += part->header().joins;
    count -= part->header().joins_with_filters;
  }
  return count > 0;
}

std::vector<std::string> remarks_on_filters(const ProgramOptions& options,
                                            const SegmentFile& segment) {
  const bool has_filters = segment.layout().filter_bytes != 0;
  bool has_able_programs = false;
  std::uint32_t unkept = 0;
  bool has_stray_ends = false;
  for (const SegmentFile* part : segment.parts()) {
    const ring::Header& header = part->header();
    has_able_programs |= header.joins_with_filters != 0;
    unkept |= header.unkept;
    has_stray_ends |= header.has_stray_ends != 0;
  }

  std::vector<std::string> remarks;
  const auto add_on_older = [&](std::string_view what) {
    if (!has_older_programs(segment)) return;
    remarks.push_back(fmt::format(
        "a program has the libweft of an earlier release, which {}\nLink it with this release's.",
        what));
  };
  if (has_filters) {
    add_on_older("knows no conditions, so its events were recorded whatever the filters say");
    if (has_able_programs) add_remarks_on_conditions(options.filters, segment, remarks);
    if (has_stray_ends) {
      remarks.emplace_back(
          "too many spans with an id were open at once for the filters to follow, so some spans "
          "that they left out may still have their ends\nLook for a WEFT_BEGIN without its "
          "WEFT_END.");
    }
  }
  if (options.level)
    add_on_older("does not know --level, so its events of all levels were recorded");
  if (options.keeps.empty()) return remarks;
  add_on_older("does not know --keep, so its events were overwritten like any others");
  if (unkept != 0) {
    remarks.push_back(fmt::format(
        "some events of --keep did not fit in its {}, so they were recorded like any others, and "
        "are counted as lost once overwritten\nName fewer events, or give more --memory.",
        format_size(std::uint64_t{ring::kKeptRings} * segment.layout().kept_ring_size)));
  }
  return remarks;
}

}  // namespace weft
