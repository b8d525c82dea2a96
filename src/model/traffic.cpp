#include "model/traffic.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"

#include "model/transfer_readers.h"
#include "model/window.h"

namespace weft {
namespace {

constexpr std::size_t kMostTransfers = 1 << 18;
// How far a search goes along a stream's backlog.
constexpr std::size_t kLongestBacklog = 1 << 16;
// A kernel tells of a send when it returns, which may be this long after its bytes were read.
constexpr std::int64_t kLatestSend = 20 * kMillisecond;
constexpr std::int64_t kUnknownError = 10 * kMillisecond;

// How far `offset` is past `start`, which is negative if it is before.
std::int32_t bytes_past(std::uint32_t offset, std::uint32_t start) {
  return static_cast<std::int32_t>(offset - start);
}

std::span<const Transfer* const> between_times(const Traffic::Transfers& transfers,
                                               std::int64_t from, std::int64_t to) {
  const auto first = std::ranges::lower_bound(transfers, from, {}, &Transfer::ts);
  return {first, std::ranges::upper_bound(first, transfers.end(), to, {}, &Transfer::ts)};
}

std::vector<const Part*> parts_with(const Timeline& timeline, bool (*has)(const Part&)) {
  std::vector<const Part*> parts;
  for (const Part& part : timeline.parts) {
    if (has(part)) parts.push_back(&part);
  }
  return parts;
}

}  // namespace

std::optional<std::int64_t> error_between(const Timeline& timeline, std::size_t one,
                                          std::size_t other, std::int64_t ts) {
  if (one == other) return 0;
  const auto clock_of = [&](std::size_t machine) {
    return timeline.machines[machine].recorder.value_or(machine);
  };
  if (clock_of(one) != clock_of(other)) return std::nullopt;
  std::int64_t sum = 0;
  for (const std::size_t machine : {one, other}) {
    if (machine == clock_of(machine)) continue;
    const std::optional<std::int64_t> error = timeline.machines[machine].error_ns(ts);
    if (!error) return std::nullopt;
    sum = later_by(sum, *error);
  }
  return sum;
}

std::int64_t clock_slack(const Timeline& timeline, std::int64_t ts) {
  std::int64_t slack = 0;
  for (std::size_t one = 1; one < timeline.machines.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other)
      slack = std::max(slack, error_between(timeline, one, other, ts).value_or(kUnknownError));
  }
  return std::min(slack, kSecond);
}

std::uint64_t stream_on(const Timeline& timeline, std::size_t machine, std::uint64_t stream) {
  const bool stays =
      Transfer{.stream = stream}.is_local() || !timeline.machines[machine].is_synchronised();
  return stays ? stream ^ (machine + 1) * 0x9e3779b97f4a7c15 << 4 : stream;
}

std::string describe_connection(const Endpoint& own, const Endpoint& other) {
  const auto describe = [](const Endpoint& end) {
    constexpr std::array<std::uint8_t, 12> kMapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    const bool is_v4 = std::equal(kMapped.begin(), kMapped.end(), end.begin());
    char shown[INET6_ADDRSTRLEN] = {};
    ::inet_ntop(is_v4 ? AF_INET : AF_INET6, &end[is_v4 ? kMapped.size() : 0], shown, sizeof shown);
    const int port = end[16] << 8 | end[17];
    return is_v4 ? fmt::format("{}:{}", shown, port) : fmt::format("[{}]:{}", shown, port);
  };
  return fmt::format("TCP {} to {}", describe(own), describe(other));
}

bool has_traffic(const Timeline& timeline) {
  return std::ranges::any_of(timeline.parts, [](const Part& part) {
    return has_helper_traffic(part) || has_kernel_traffic(part);
  });
}

Traffic::Traffic(const Timeline& timeline, ThreadDirectory& directory, std::int64_t from,
                 std::int64_t to, const Progress& progress, std::optional<Focus> focus)
    : timeline_(timeline),
      progress_(progress),
      from_(from),
      slack_(clock_slack(timeline, from)),
      until_(to) {
  read(directory, to, focus);
  std::ranges::stable_sort(transfers_, {}, &Transfer::ts);
  for (const Transfer& transfer : transfers_) {
    Way& way = ways_[transfer.stream];
    Transfers& side = transfer.is_send ? way.sends : way.receives;
    // Each process counts its own bytes.
    way.is_doubtful |= !side.empty() && side[0]->thread->process != transfer.thread->process;
    side.push_back(&transfer);
    by_thread_[{transfer.machine, transfer.thread->shown_tid()}].push_back(&transfer);
  }
  if (!is_kernels_) return;
  if (until_ != INT64_MAX) until_ = later_by(until_, -kLatestSend);
  for (auto& [stream, way] : ways_) align(way);
}

void Traffic::read(ThreadDirectory& directory, std::int64_t to, std::optional<Focus> focus) {
  std::vector<const Part*> parts = parts_with(timeline_, has_helper_traffic);
  is_kernels_ = parts.empty();
  if (is_kernels_) parts = parts_with(timeline_, has_kernel_traffic);
  // A kernel's transfers have no stream until the end, so nothing can be chosen by it.
  if (is_kernels_) {
    focus.reset();
    until_ = to = later_by(to, kLatestSend);
    const auto may_have_any = [&](const Part* part) {
      return may_have_kernel_transfers(*part, from_, to, progress_);
    };
    if (std::ranges::none_of(parts, may_have_any)) return;
  }
  std::set<std::uint64_t> wanted;
  const auto take = [&](const Transfer& transfer) {
    if (focus && !is_focused_ && transfer.machine == focus->machine &&
        transfer.thread->shown_tid() == focus->tid && wanted.size() < kMostTransfers) {
      wanted.insert(transfer.connection());
    }
    if (is_focused_ && !wanted.contains(transfer.connection())) return;
    if (transfers_.size() < kMostTransfers) {
      transfers_.push_back(transfer);
    } else {
      until_ = std::min(until_, transfer.ts);
    }
  };
  const auto read_once = [&](bool ends_when_full) {
    const std::unique_ptr<TransferReader> reader =
        (is_kernels_ ? read_kernel_traffic : read_helper_traffic)(timeline_, directory, take);
    for_each_between(open_whole_window(parts, from_, progress_), to, [&](const Event& it) {
      saw_loss_ |= it.type->kind == Kind::lost;
      reader->add(it);
      return until_ == to || !ends_when_full;
    });
    reader->finish(transfers_, names_);
  };
  read_once(!focus);
  if (until_ == to || !focus) return;
  is_focused_ = true;
  until_ = to;
  transfers_.clear();
  read_once(true);
}

// Some bytes were on their way when reading began. They are the most by which the receiver was ever
// ahead of the sender. That is exact once it has caught up, as one that went to sleep had.
void Traffic::align(Way& way) {
  std::int64_t ahead = INT64_MIN;
  std::int64_t sent = 0;
  std::int64_t received = 0;
  auto send = way.sends.begin();
  for (const Transfer* receive : between_times(way.receives, INT64_MIN, until_)) {
    for (; send != way.sends.end() && (*send)->ts <= later_by(receive->ts, slack_of(*receive));
         ++send) {
      sent += (*send)->size;
    }
    received += receive->size;
    ahead = std::max(ahead, received - sent);
  }
  way.is_doubtful = std::ranges::all_of(
      way.receives, [](const Transfer* it) { return it->wait_begin == it->wait_end; });
  if (ahead <= 0) return;
  for (const Transfer* receive : way.receives)
    transfers_[receive - transfers_.data()].offset -= static_cast<std::uint32_t>(ahead);
}

std::span<const Transfer* const> Traffic::of_thread(std::size_t machine, std::int32_t tid,
                                                    std::int64_t from, std::int64_t to) const {
  const auto found = by_thread_.find({machine, tid});
  if (found == by_thread_.end()) return {};
  return between_times(found->second, from, to);
}

std::span<const Transfer* const> Traffic::receives_on(std::uint64_t stream, std::int64_t from,
                                                      std::int64_t to) const {
  const auto found = ways_.find(stream);
  if (found == ways_.end()) return {};
  return between_times(found->second.receives, from, to);
}

Traffic::Match Traffic::sender_of(const Transfer& receive, std::uint32_t byte) const {
  const Way& way = ways_.at(receive.stream);
  const auto sends = between_times(way.sends, INT64_MIN, later_by(receive.ts, slack_of(receive)));
  Match match;
  for (std::size_t i = sends.size(); i-- != 0 && sends.size() - i < kLongestBacklog;) {
    if (bytes_past(receive.offset + byte, sends[i]->offset) < 0) continue;
    // Threads that send at once see the same offset, and the kernel decides their order.
    const auto races = [&](std::size_t place) {
      return place != 0 && place < sends.size() &&
             sends[place - 1]->offset == sends[place]->offset &&
             !sends[place - 1]->shares_thread(*sends[place]);
    };
    match = {sends[i], !way.is_doubtful && !saw_loss_ && !races(i) && !races(i - 1)};
    break;
  }
  // With no network in between, what a reader slept for was sent meanwhile. So the counts are off.
  if (receive.is_local() && receive.waited_alone &&
      (match.transfer == nullptr || match.transfer->ts < receive.wait_begin)) {
    const auto meanwhile = between_times(way.sends, receive.wait_begin, receive.wait_end);
    if (!meanwhile.empty() && (match.transfer == nullptr || way.is_doubtful)) return {meanwhile[0]};
  }
  return match;
}

Traffic::Match Traffic::receiver_of(const Transfer& send) const {
  const Way& way = ways_.at(send.stream);
  const auto receives = between_times(way.receives, later_by(send.ts, -slack_of(send)), INT64_MAX);
  for (const Transfer* receive : receives.first(std::min(receives.size(), kLongestBacklog))) {
    const std::int32_t past = bytes_past(send.offset, receive->offset);
    if (past < 0) break;
    if (static_cast<std::uint32_t>(past) < receive->size)
      return {receive, (is_kernels_ || !way.is_doubtful) && !saw_loss_};
  }
  return {};
}

std::string Traffic::endpoints_of(const Transfer& transfer) const {
  if (is_kernels_) {
    const auto found = names_.find(transfer.is_send ? transfer.stream : transfer.way_back());
    return found != names_.end() ? found->second : "";
  }
  std::vector<const Part*> parts = parts_with(timeline_, has_helper_traffic);
  std::erase_if(parts, [&](const Part* part) { return part->machine != transfer.machine; });
  std::string name;
  const std::int64_t from = later_by(transfer.ts, -kSecond - kSecond / 10);
  for_each_between(open_whole_window(parts, from, progress_), later_by(transfer.ts, kSecond / 10),
                   [&](const Event& event) {
                     name = endpoints_in(timeline_, event, transfer);
                     return name.empty();
                   });
  return name;
}

}  // namespace weft
