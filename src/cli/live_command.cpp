#include "cli/live_command.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/command/child.h"
#include "capture/session/recording_clock.h"
#include "cli/summary.h"
#include "remote/dial.h"

namespace weft::cli {
namespace {

constexpr std::string_view kFileOptions[] = {
    "-o", "--replace", "--max-size", "--save-on",      "--keep",
    "-m", "-a",        "--date",     "--file-version", "--compression"};

void check_clock(const std::string& clock) {
  if (!clock.empty() && !clock_id_of(clock)) {
    fail_usage(
        "-C {}: weft must read the clock itself to put live events in order\n"
        "Use {}.",
        clock, readable_clocks());
  }
}

// Not so if it goes to the same stalled consumer as stdout.
bool stderr_is_ready() {
  constexpr int kPatienceMs = 50;
  pollfd entry{STDERR_FILENO, POLLOUT, 0};
  return ::poll(&entry, 1, kPatienceMs) > 0;
}

}  // namespace

LiveCommand::LiveCommand() : arguments_(*this) {
  refuse_what_needs_a_file();
  options.push_back({"--filter", "FILTER",
                     "Only these events, as in 'cache:miss: size > 512'; may be repeated",
                     [this](const std::string& text) {
                       const Filter& filter = selection_.filters.emplace_back(parse_filter(text));
                       for (const std::string& field : filter.condition.fields()) {
                         if (field != kDurationField && bare_field(field) == field) continue;
                         fail_usage(
                             "{} is known only of a whole span, and live events come one by one\n"
                             "Record them, and give the filter to `weft spans`.",
                             field);
                       }
                     }});
}

void LiveCommand::refuse_what_needs_a_file() {
  for (Option& option : options) {
    const std::string_view name = split(option.names, ',').front();
    if (std::count(std::begin(kFileOptions), std::end(kFileOptions), name) == 0) continue;
    option.help.clear();
    option.apply = [name = std::string(name)](const std::string&) {
      fail_usage("nothing is saved live, so {} has no meaning here\nUse `weft record` for a file.",
                 name);
    };
  }
}

int LiveCommand::run(const std::vector<std::string>& arguments) {
  arguments_.events_only |= !uses_samples_;
  prepare(arguments_.unsettled());
  check_clock(arguments_.unsettled().clock);
  RecordOptions wanted = arguments_.settle(arguments);
  for (PeerOptions& peer : wanted.peers) {
    check_clock(peer.clock);
    prepare_peer(peer);
  }
  if (wanted.is_flight_recorder()) {
    fail_usage(
        "--when-full overwrite keeps events for a file, and nothing is saved live\n"
        "Use `weft record` for a flight recorder.");
  }
  Problems problems([this](const std::string& message) { tell(message); });
  try {
    LiveSession session(wanted, remote::make_peer, selection_, !sifts_itself_, authors_, problems);
    const std::uint64_t unshown = watch(session);
    LiveResult result = session.result();
    result.totals.events -= unshown;
    if (unshown != 0 && !session.consumer_has_gone()) {
      result.totals.lost_to(LossReason::full) += unshown;
      result.remarks.push_back(
          fmt::format("{} lost: the consumer had not taken them when weft was told to end",
                      format_count(unshown)));
    }
    if (unshown == 0 || stderr_is_ready()) print_summary(result);
    if (result.failed) return kRecordFailure;
    return arguments_.exit_status(
        result.command_status,
        result.lost_uncounted || result.totals.all_lost() + result.uncounted_gaps != 0);
  } catch (const LaunchError& error) {
    tell_user(error.what());
    return error.status;
  }
}

void LiveCommand::tell(const std::string& message) {
  tell_user(message);
}

void LiveCommand::print_summary(const LiveResult& result) const {
  if (arguments_.quiet && result.remarks.empty()) return;
  std::string text = count_events(result.totals);
  for (const std::string& remark : result.remarks) text += "\n" + remark;
  tell_user(text);
}

}  // namespace weft::cli
