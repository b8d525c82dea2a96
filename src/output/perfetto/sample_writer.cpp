#include "output/perfetto/sample_writer.h"

#include <algorithm>

#include "output/perfetto/annotations.h"

namespace weft::perfetto {

void SampleWriter::close(Chart& chart, std::size_t depth) {
  for (; chart.open.size() > depth; chart.open.pop_back())
    tracks_.write(*chart.track, TrackEvent::Type::slice_end, {}, chart.until);
}

void SampleWriter::add(const Sample& sample, std::int64_t begin, std::int64_t end) {
  const Activity& activity = sample.activity;
  const bool is_on_cpu = activity.state == Activity::State::on_cpu;
  Watched& watched =
      threads_
          .try_emplace({activity.pid, activity.tid},
                       Watched{{.pid = activity.pid, .tid = activity.tid, .comm = activity.comm}})
          .first->second;
  Chart& chart = is_on_cpu ? watched.stacks : watched.states;
  if (chart.track == nullptr) {
    chart.track = &tracks_.make(is_on_cpu ? "On the CPU (sampled)" : "State (sampled)",
                                &tracks_.of_thread(watched.thread, begin));
  }
  // The ticks are not exactly as far apart as the time that they stand for.
  if (is_on_cpu && chart.until != INT64_MIN && begin - chart.until < (end - begin) / 4)
    begin = chart.until;
  begin = std::max(begin, chart.until);
  if (begin >= end) return;

  // A wait has its stack below its name.
  std::vector<Frame> stack = sample.stack();
  std::ranges::reverse(stack);
  if (!is_on_cpu) stack.insert(stack.begin(), Frame{summary_of(activity)});
  std::size_t same = 0;
  while (is_on_cpu && begin == chart.until && same < std::min(stack.size(), chart.open.size()) &&
         stack[same].function == chart.open[same]) {
    ++same;
  }
  close(chart, same);
  for (const Frame& frame : std::span(stack).subspan(same)) {
    const auto annotate_text = [](Message& message, const char* name, const std::string& text) {
      if (!text.empty()) annotate(message, name, text_value(text));
    };
    tracks_.write(
        *chart.track, TrackEvent::Type::slice_begin, tracks_.plain_name(frame.function), begin,
        [&](Message& message) {
          annotate_text(message, "file", frame.file);
          annotate_text(message, "module", frame.module);
          if (frame.line != 0)
            annotate(message, "line", {Value::Type::unsigned_integer, frame.line});
          if (!chart.open.empty()) return;
          annotate_text(message, "target", activity.target);
          if (activity.other_tid == 0) return;
          annotate_text(message, "other_comm", activity.other_comm);
          annotate(message, "other_tid",
                   {Value::Type::signed_integer, static_cast<std::uint64_t>(activity.other_tid)});
        });
    chart.open.push_back(frame.function);
  }
  chart.until = end;
}

void SampleWriter::finish() {
  for (auto& [id, watched] : threads_) {
    close(watched.states, 0);
    close(watched.stacks, 0);
  }
}

}  // namespace weft::perfetto
