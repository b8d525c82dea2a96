#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/formats.h"
#include "formats/ftrace_text/body.h"
#include "formats/ftrace_text/line.h"
#include "formats/ftrace_text/marker.h"
#include "formats/ftrace_text/names.h"

namespace weft::ftrace_text {

// Makes two traces of the lines, as a recording has: the kernel's events, and atrace's markers as
// those of programs. It takes the lines in the file's order.
class Importer {
 public:
  Importer(const std::string& path, const std::shared_ptr<const imported::TextFile>& file);

  // Whether further lines may belong to this one's body.
  bool may_go_on(const EventLine& line) { return kind_of(line).may_go_on; }
  // Returns false if the line is broken. The file's last may have been cut anywhere.
  bool add(const EventLine& line, bool is_unterminated);
  void add_loss(const LossLine& line);
  void add_damage(bool is_final);
  // From the heading.
  void set_cpu_count(std::uint32_t count);
  void note_overwritten(std::uint64_t count);

  bool has_events() const { return latest_.has_value(); }
  Traces finish(Problems& problems);

 private:
  struct EventKind {
    imported::NameId name;
    Syntax syntax;
    bool may_go_on;
    bool names_tasks;
    bool is_raw_call;
    std::size_t last_field_count = 0;
  };
  struct Moment {
    std::int64_t ts;
    std::uint64_t order;  // as Table::add_loss() takes it
  };
  struct Cpu {
    std::string_view instance;
    std::int32_t number;
    imported::LaneId lane;
    std::optional<imported::LaneId> marker_lane;
    std::optional<Moment> last;
    std::optional<imported::Gap> gap;  // which its next event ends
  };
  struct PlacedGap {
    imported::Gap gap;
    Cpu* cpu;
    std::uint64_t after;
  };
  struct Task {
    std::string_view comm;
    bool is_cut = false;
    std::string_view scheduled_as;
    std::int32_t tgid = 0;
    std::int32_t marked_pid = 0;
  };

  EventKind& kind_of(const EventLine& line);
  Cpu& cpu_of(std::string_view instance, std::int32_t number);
  imported::LaneId marker_lane_of(Cpu& cpu);
  Task& task_of(std::int32_t tid);
  void learn_names();
  void add_marker(const EventLine& line, const Marker& marker, Cpu& cpu);
  void open_gap(Cpu& cpu, LossReason reason, std::optional<std::uint64_t> count);
  void close_gap(Cpu& cpu, std::int64_t until);
  void list_tasks();

  std::unique_ptr<imported::Table> kernel_;
  std::unique_ptr<imported::Table> programs_;
  imported::Pairer markers_;
  BodyParser parser_;
  MachineGuesser guesser_;
  // By the line's form, and its label in the file.
  std::unordered_map<std::string_view, EventKind> kinds_[static_cast<int>(Form::other) + 1];
  std::deque<Cpu> cpus_;              // by lane
  std::vector<Cpu*> top_level_cpus_;  // by number, to save the search
  FlatMap<std::pair<std::int32_t, Task>> tasks_;
  std::vector<imported::NamedValue> fields_;
  std::int64_t first_ = 0;
  std::optional<std::int64_t> latest_;
  std::uint64_t order_ = 0;
  bool was_overwritten_ = false;
  bool has_kernel_events_ = false;
  bool has_markers_ = false;
  Spill gaps_;  // PlacedGaps, which wait until it is known which traces there are
  // It has the losses of no one CPU, and every event as its own. Making it uses the members above.
  Cpu& everywhere_;
};

}  // namespace weft::ftrace_text
