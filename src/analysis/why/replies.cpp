#include "analysis/why/replies.h"

#include <algorithm>
#include <map>

#include "analysis/why/sampled_time.h"
#include "base/units.h"
#include "model/window.h"
#include "timeline/input_waits.h"

namespace weft::why {
namespace {

// Each costs a reading of the samples.
constexpr std::size_t kMostDescribed = 16;

// One part of an exchange.
struct Leg {
  Step::Kind kind;
  const Exchange::Party* party;  // null if it was not recorded
  std::int64_t begin;
  std::int64_t end;
  Evidence evidence;
  std::uint64_t ahead = 0;
};

std::vector<Leg> legs_of(const Exchange& it) {
  using enum Step::Kind;
  if (!it.server) return {{unrecorded, nullptr, it.wait_begin, it.wait_end, it.evidence}};
  const Evidence arrival = it.is_arrival_guessed ? Evidence::inferred : it.evidence;
  return {{network, &*it.server, it.asked, it.arrived, arrival},
          {queued, &it.reader, it.arrived, it.read, arrival, it.ahead_of_reader},
          {queued, &*it.server, it.read, it.taken_up, Evidence::inferred, it.ahead_of_server},
          {served, &*it.server, it.taken_up, it.replied, it.evidence},
          {network, &*it.server, it.replied, it.crosses_network ? it.returned : it.replied,
           it.evidence}};
}

// The legs of one kind that lead to one thread.
struct LegSum {
  Item item;
  Ranges own;
  Question follow_up;
  std::int64_t inferred_ns = 0;
  std::int64_t longest_ns = 0;
  const Exchange* longest = nullptr;
};

void add_leg(LegSum& sum, const Exchange& exchange, const Leg& leg, const Ranges& waited) {
  sum.own.append(waited, INT64_MIN, INT64_MAX);
  Item& item = sum.item;
  item.ns += waited.total();
  ++item.count;
  if (leg.evidence == Evidence::inferred) sum.inferred_ns += waited.total();
  if (waited.total() > sum.longest_ns) {
    sum.longest_ns = waited.total();
    sum.longest = &exchange;
  }
  if (leg.kind == Step::Kind::unrecorded) return;
  if (leg.kind == Step::Kind::network) {
    item.agent = Agent::network;
    item.passage.error_ns = std::max(item.passage.error_ns, exchange.error_ns);
    return;
  }
  item.agent = leg.kind == Step::Kind::served ? Agent::thread : Agent::queue;
  item.passage.is_in_socket = item.agent == Agent::queue;
  if (leg.ahead != 0)
    item.passage.ahead = Ahead{item.passage.ahead.value_or(Ahead()).count + leg.ahead, 1};
  Question& next = sum.follow_up;
  next.machine = leg.party->machine;
  next.tid = leg.party->tid;
  next.has_kernel_tid = leg.party->has_kernel_tid;
  const std::int64_t taken_up = leg.begin - exchange.shift;
  if (item.agent == Agent::thread && (next.taken_up.empty() || taken_up > next.taken_up.back()))
    next.taken_up.push_back(taken_up);
  waited.for_each([&](std::int64_t begin, std::int64_t end) {
    next.ranges.append(
        std::max(begin - exchange.shift, next.ranges.empty() ? INT64_MIN : next.ranges.end()),
        end - exchange.shift);
  });
}

bool waits_for_input(const Item& item) {
  const WaitKind kind = wait_kind_of(item.syscall);
  return item.share == Share::blocked && (kind == WaitKind::reading || kind == WaitKind::input);
}

// Gives the item the call and the stack that the watcher saw. A thread that had its reply, and no
// CPU to take it with, was not waiting for the network.
void describe_wait(const Timeline& timeline, const Question& waiter, LegSum& sum, Answer& answer) {
  Item& item = sum.item;
  std::int64_t longest = 0;
  for (auto& [seen, ranges] :
       SampledTime(timeline, waiter.machine, waiter.tid, sum.own).entries()) {
    if (seen.share == Share::runnable && item.agent == Agent::network && seen.ns < item.ns) {
      item.ns -= seen.ns;
      answer.add(seen, {waiter.machine, seen.who.tid, std::move(ranges)});
    } else if (waits_for_input(seen) && seen.ns > longest) {
      longest = seen.ns;
      item.syscall = seen.syscall;
      item.stack = seen.stack;
      if (!seen.target.empty() && !seen.target.starts_with("socket:")) item.target = seen.target;
    }
  }
  item.stack_ns = item.ns;
}

}  // namespace

const Traffic& Replies::traffic_for(const Question& question) {
  const std::int64_t slack = clock_slack(inquirer_.timeline(), question.ranges.begin());
  // The reply may have been on its way for this long when the wait began.
  const std::int64_t flight = (inquirer_.timeline().machines.size() > 1 ? 250 : 1) * kMillisecond;
  const std::int64_t from =
      later_by(std::min(question.ranges.begin(),
                        question.taken_up.empty() ? INT64_MAX : question.taken_up[0]),
               -slack - flight);
  const std::int64_t to = later_by(question.ranges.end(), slack);
  const std::tuple wanted(question.machine, question.tid, from, to);
  if (!traffic_ || !(traffic_->has_all(from, to) || wanted == read_for_)) {
    traffic_.reset();
    traffic_ = std::make_unique<Traffic>(inquirer_.timeline(), inquirer_.directory(), from, to,
                                         inquirer_.progress(),
                                         Traffic::Focus{question.machine, question.tid});
    read_for_ = wanted;
  }
  return *traffic_;
}

std::optional<Exchange> Replies::find_between(const Question& whole, const Question& before,
                                              const Question& after) {
  if (!has_traffic_) return std::nullopt;
  return find_exchange_between(inquirer_.timeline(), traffic_for(whole), before, after);
}

std::vector<Exchange> Replies::exchanges_of(const Answer& answer, const Question& question) {
  std::vector<Exchange> exchanges;
  if (has_traffic_)
    exchanges = find_exchanges(inquirer_.timeline(), traffic_for(question), question);
  std::int64_t unexplained = 0;
  bool knows_waker = false;
  for (const Item& item : answer.breakdown.items) {
    if (!waits_for_input(item)) continue;
    knows_waker |= item.agent == Agent::thread;
    unexplained += item.agent == Agent::thread ? 0 : item.ns;
  }
  Ranges known;
  for (const Exchange& it : exchanges) {
    if (it.server)
      known.append(std::max(it.wait_begin, known.empty() ? INT64_MIN : known.end()), it.wait_end);
  }
  std::vector<Exchange> guessed;
  if (question.has_kernel_tid && unexplained - known.total() > answer.breakdown.ns / 20)
    guessed = guess_exchanges(inquirer_, question);
  std::erase_if(
      guessed, [&](const Exchange& it) { return known.total_between(it.asked, it.returned) != 0; });
  // The kernel's waker, or a likely server, says more than an address.
  std::erase_if(exchanges, [&](const Exchange& it) {
    return !it.server && (knows_waker || std::ranges::any_of(guessed, [&](const Exchange& other) {
                            return other.wait_begin < it.wait_end && it.wait_begin < other.wait_end;
                          }));
  });
  std::ranges::move(guessed, std::back_inserter(exchanges));
  std::ranges::stable_sort(exchanges, {}, &Exchange::wait_end);
  return exchanges;
}

Ranges Replies::add_legs(Answer& answer, std::span<const Exchange> exchanges, const Ranges& within,
                         const Question* waiter) {
  const Timeline& timeline = inquirer_.timeline();
  const std::int64_t large = answer.breakdown.ns / 20;
  std::vector<Step>& steps = answer.breakdown.steps;
  std::map<std::uint64_t, std::string> targets;
  const auto target_of = [&](const Exchange& it, std::int64_t ns) {
    if (!it.receive) return it.target;
    if (ns >= large && !targets.contains(it.receive->stream))
      targets[it.receive->stream] = traffic_->endpoints_of(*it.receive);
    const auto known = targets.find(it.receive->stream);
    return known != targets.end() ? known->second : "";
  };
  std::map<std::tuple<Step::Kind, std::size_t, std::uint64_t>, LegSum> sums;
  Ranges taken;
  for (const Exchange& it : exchanges) {
    for (const Leg& leg : legs_of(it)) {
      if (leg.begin >= leg.end) continue;
      const bool is_threads = leg.kind == Step::Kind::queued || leg.kind == Step::Kind::served;
      Who who{leg.party != nullptr ? timeline.machines[leg.party->machine].name : ""};
      if (is_threads) who = {who.host, leg.party->comm, leg.party->tid};
      // A reply may come in pieces, whose ways begin alike.
      const auto same = std::ranges::find_if(steps, [&](const Step& step) {
        return step.begin == leg.begin && step.kind == leg.kind && step.who == who;
      });
      if (same != steps.end()) {
        same->end = std::max(same->end, leg.end);
      } else if (steps.size() < kMostSteps ||
                 (leg.end - leg.begin >= large && steps.size() < 2 * kMostSteps)) {
        steps.push_back({leg.kind, who, leg.begin, leg.end, leg.evidence,
                         leg.kind == Step::Kind::network ? it.error_ns : std::nullopt,
                         is_threads ? "" : target_of(it, leg.end - leg.begin)});
      }
      Ranges waited;
      waited.append(within,
                    std::max({leg.begin, it.wait_begin, taken.empty() ? INT64_MIN : taken.end()}),
                    std::min(leg.end, it.wait_end));
      if (waited.empty()) continue;
      taken.append(waited, INT64_MIN, INT64_MAX);
      LegSum& sum = sums[{leg.kind, leg.party != nullptr ? leg.party->machine : 0,
                          leg.party != nullptr ? who.tid : it.receive->stream}];
      sum.item.who = who;
      add_leg(sum, it, leg, waited);
    }
  }
  std::size_t described = 0;
  for (auto& [key, sum] : sums) {
    Item& item = sum.item;
    item.share = Share::blocked;
    item.is_reply = true;
    item.evidence = sum.inferred_ns > item.ns / 10 ? Evidence::inferred : Evidence::traced;
    if (item.ns >= large && described++ < kMostDescribed) {
      if (waiter != nullptr) describe_wait(timeline, *waiter, sum, answer);
      if (item.target.empty() && (sum.longest->crosses_network || !sum.longest->server))
        item.target = target_of(*sum.longest, item.ns);
    }
    answer.add(std::move(item), std::move(sum.follow_up));
  }
  return taken;
}

void Replies::add_to(Answer& answer, const Question& question) {
  if (question.ranges.empty() || question.tid == kNoThread) return;
  const std::vector<Exchange> exchanges = exchanges_of(answer, question);
  if (exchanges.empty()) return;
  Answer legs{{.ns = answer.breakdown.ns}};
  const Ranges taken = add_legs(legs, exchanges, question.ranges, &question);
  answer.breakdown.steps = std::move(legs.breakdown.steps);
  std::ranges::stable_sort(answer.breakdown.steps, {}, &Step::begin);
  // So little is not worth another reading.
  if (taken.total() <= answer.breakdown.ns / 50) return;
  const auto wait = std::ranges::find_if(answer.breakdown.items, waits_for_input);
  const std::string syscall = wait != answer.breakdown.items.end() ? wait->syscall : "";
  Question other_times = question;
  other_times.ranges = question.ranges.without(taken);
  other_times.wants_bystanders = false;
  Answer rest = inquirer_.answer(other_times);
  answer.breakdown.items = std::move(rest.breakdown.items);
  answer.follow_ups = std::move(rest.follow_ups);
  for (std::size_t i = 0; i < legs.follow_ups.size(); ++i) {
    Item& item = legs.breakdown.items[i];
    if (item.is_reply && item.syscall.empty()) item.syscall = syscall;
    answer.add(std::move(item), std::move(legs.follow_ups[i]));
  }
}

Answer answer_with_replies(Inquirer& inquirer, Replies* replies, const Question& question) {
  Answer answer = inquirer.answer(question);
  if (replies != nullptr) replies->add_to(answer, question);
  return answer;
}

}  // namespace weft::why
