// The transfers that the helper library of --preload writes. See docs/internals/format.md.

#include <algorithm>

#include "model/transfer_readers.h"
#include "timeline/helper_events.h"
#include "timeline/input_waits.h"
#include "timeline/placement.h"

namespace weft {
namespace {

constexpr std::uint64_t kRoleBits = 12;

class HelperReader final : public TransferReader {
 public:
  HelperReader(const Timeline& timeline, ThreadDirectory& directory, Take take)
      : timeline_(timeline), directory_(directory), take_(std::move(take)) {}

  void add(const Event& event) override {
    first_ts_ = std::min(first_ts_, event.ts);
    const Rule& rule = rules_.get(event.type, [&] { return rule_of(*event.type); });
    if (rule.what == What::nothing) return;
    const Part& part = timeline_.part_of(event.stream());
    State& state =
        states_.get(std::uint64_t{part.trace->index} << 32 | static_cast<std::uint32_t>(event.tid),
                    [this] { return State{.idle_since = first_ts_}; });
    if (rule.what == What::turn_end) {
      state.idle_since = event.ts;
    } else if (rule.what == What::turn_begin) {
      state.wait = {std::min(std::exchange(state.idle_since, INT64_MAX), event.ts), event.ts};
    } else if (rule.what == What::wait) {
      add_wait(event, rule, state.wait);
    } else {
      const std::uint64_t stream = read(event, rule, 0).bits;
      Transfer transfer{.ts = event.ts,
                        .stream = stream_on(timeline_, part.machine, stream & ~kRoleBits),
                        .thread = &directory_.author_of(event),
                        .offset = static_cast<std::uint32_t>(read(event, rule, 1).bits),
                        .size = static_cast<std::uint32_t>(read(event, rule, 2).bits),
                        .machine = static_cast<std::uint32_t>(part.machine),
                        .role = static_cast<Transfer::Role>((stream & kRoleBits) / 4 % 3),
                        .is_send = rule.what == What::send};
      state.wait.pass_to(transfer);
      take_(transfer);
    }
  }

 private:
  enum class What : std::uint8_t { nothing, send, receive, wait, turn_begin, turn_end };
  struct Rule {
    What what = What::nothing;
    std::array<const Field*, 3> fields{};
  };
  struct State {
    LastWait wait;
    std::int64_t idle_since = INT64_MAX;
  };

  static Rule rule_of(const EventType& type) {
    if (type.name == "weft:send" || type.name == "weft:receive") {
      return {type.name == "weft:send" ? What::send : What::receive,
              {type.find_field("stream"), type.find_field("offset"), type.find_field("size")}};
    }
    if (type.name == "weft:wait") {
      return {What::wait,
              {type.find_field("duration_ns"), type.find_field("fd"), type.find_field("call")}};
    }
    if (type.name != kTurnSpan && type.name != kStartSpan) return {};
    return {type.kind == Kind::begin ? What::turn_begin : What::turn_end};
  }

  Value read(const Event& event, const Rule& rule, std::size_t field) {
    return rule.fields[field] != nullptr ? event.type->read(event, *rule.fields[field], scratch_)
                                         : Value();
  }

  void add_wait(const Event& event, const Rule& rule, LastWait& last) {
    // A poll that times out and is made again is one wait.
    constexpr std::int64_t kShortBreak = 100'000;
    const WaitKind kind = wait_kind_of(read(event, rule, 2).text);
    LastWait wait{.end = event.ts, .is_alone = read(event, rule, 1).as_signed() >= 0};
    if ((kind != WaitKind::input && kind != WaitKind::reading) ||
        __builtin_sub_overflow(event.ts, read(event, rule, 0).bits % (1ULL << 62), &wait.begin)) {
      return;
    }
    if (wait.is_alone && last.is_alone && wrapping_difference(wait.begin, last.end) < kShortBreak)
      wait.begin = std::min(wait.begin, last.begin);
    last = wait;
  }

  const Timeline& timeline_;
  ThreadDirectory& directory_;
  const Take take_;
  FlatMap<Rule> rules_;
  FlatMap<State> states_;
  std::int64_t first_ts_ = INT64_MAX;  // a thread that begins with a turn has waited since
  std::string scratch_;
};

}  // namespace

bool has_helper_traffic(const Part& part) {
  return std::ranges::any_of(with_helper_events(part).types(), [](const EventType* type) {
    return type->name == "weft:send" || type->name == "weft:receive";
  });
}

std::unique_ptr<TransferReader> read_helper_traffic(const Timeline& timeline,
                                                    ThreadDirectory& directory,
                                                    TransferReader::Take take) {
  return std::make_unique<HelperReader>(timeline, directory, std::move(take));
}

std::string endpoints_in(const Timeline& timeline, const Event& event, const Transfer& transfer) {
  if (event.type->name != "weft:endpoints") return "";
  std::string scratch;
  const auto read = [&](std::string_view name) {
    const Field* field = event.type->find_field(name);
    return field != nullptr ? event.type->read(event, *field, scratch) : Value();
  };
  if (stream_on(timeline, transfer.machine, read("stream").bits & ~kRoleBits) !=
      (transfer.is_send ? transfer.stream : transfer.way_back())) {
    return "";
  }
  const auto endpoint = [&](std::string_view name) {
    Endpoint bytes{};
    const std::string_view text = read(name).text;
    std::copy_n(text.begin(), std::min(text.size(), bytes.size()), bytes.begin());
    return bytes;
  };
  return describe_connection(endpoint("own"), endpoint("other"));
}

}  // namespace weft
