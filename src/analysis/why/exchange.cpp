#include "analysis/why/exchange.h"

#include <algorithm>

namespace weft::why {
namespace {

using Transfers = std::span<const Transfer* const>;

// How many of a thread's transfers are searched for the request that goes with a reply.
constexpr std::size_t kDeepestPipeline = 1024;
constexpr std::size_t kMostExchanges = 1 << 14;
// A wait that was shorter found its input there already.
constexpr std::int64_t kShortestSleep = 50'000;

Transfers last_of(Transfers transfers) {
  return transfers.last(std::min(transfers.size(), kDeepestPipeline));
}

// What a server did between taking up a request and replying.
struct Serving {
  bool saw_others = false;  // connections, during the call
  // The call that it is likely to have made for this request. One that timed out has no receive.
  const Transfer* send = nullptr;
  const Transfer* receive = nullptr;
};

// A reply goes out right after what it was waiting for came in.
Serving call_before_reply(Transfers own) {
  Serving call;
  for (auto it = own.rbegin(); it != own.rend(); ++it) {
    const Transfer& transfer = **it;
    if (call.receive == nullptr) {
      if (transfer.is_send && transfer.role != Transfer::Role::server) continue;
      if (transfer.is_send || transfer.role != Transfer::Role::client) return {};
      call.receive = &transfer;
    } else if (transfer.connection() != call.receive->connection()) {
      call.saw_others = true;
    } else if (transfer.is_send) {
      call.send = &transfer;
      return call;
    }
  }
  return {};
}

// A call goes out right after the request came in.
const Transfer* unanswered_call(Transfers own) {
  if (own.size() < 2 || own[0]->is_send || own[0]->role != Transfer::Role::server) return nullptr;
  const Transfer* send = own[1];
  const auto is_answer = [&](const Transfer* it) { return it->stream == send->way_back(); };
  return send->is_send && send->role == Transfer::Role::client &&
                 std::ranges::none_of(own, is_answer)
             ? send
             : nullptr;
}

// `own` has the server's transfers before its reply.
Serving find_serving(Transfers own) {
  const Serving call = call_before_reply(last_of(own));
  return call.send != nullptr ? call : Serving{.send = unanswered_call(own)};
}

// Then its waits may be for any of them.
bool serves_others(Transfers own) {
  const auto is_request = [](const Transfer* it) {
    return !it->is_send && it->role == Transfer::Role::server;
  };
  return !own.empty() && std::ranges::any_of(own, [&](const Transfer* it) {
    return is_request(it) && is_request(own[0]) && it->stream != own[0]->stream;
  });
}

// The time that it spent waiting on many descriptors, as an event loop with nothing to do does.
std::int64_t idle_time_in(Transfers own, std::int64_t from) {
  std::int64_t ns = 0;
  for (const Transfer* it : own) {
    if (it->waited_alone || it->wait_end <= from) continue;
    ns += it->wait_end - std::max(it->wait_begin, from);
    from = it->wait_end;
  }
  return ns;
}

class Pairing {
 public:
  Pairing(const Timeline& timeline, const Traffic& traffic)
      : timeline_(timeline), traffic_(traffic) {}

  // `earlier` has the client's transfers that may be the request.
  std::optional<Exchange> pair(Transfers earlier, const Transfer& receive, std::int64_t wait_begin,
                               std::int64_t wait_end) {
    Exchange it{.wait_begin = wait_begin,
                .wait_end = wait_end,
                .crosses_network = !receive.is_local(),
                .receive = receive};
    const auto [reply, is_certain] = traffic_.sender_of(receive, std::max(receive.size, 1U) - 1);
    const Request request = find_request(last_of(earlier), receive, reply);
    // A thread that waits on many descriptors may be woken by what is no reply.
    if (request.send == nullptr && !receive.waited_alone) return std::nullopt;
    if (request.send != nullptr) it.wait_begin = std::max(it.wait_begin, request.send->ts);
    it.wait_end = std::max(it.wait_begin, it.wait_end);
    it.asked = request.send != nullptr ? request.send->ts : it.wait_begin;
    it.returned = it.wait_end > it.wait_begin ? it.wait_end : receive.ts;
    if (reply == nullptr) return it;
    if (reply->shares_thread(receive) || reply == last_reply_) return std::nullopt;
    last_reply_ = reply;
    it.reader = *(it.server = Exchange::Party::of(reply->machine, *reply->thread));
    it.error_ns = error_between(timeline_, receive.machine, reply->machine, receive.ts);
    // Without the request, the way there cannot be told from the server's work.
    const bool lacks_request = request.receive == nullptr && receive.role == Transfer::Role::client;
    if (!is_certain || !request.is_certain || lacks_request) it.evidence = Evidence::inferred;
    place_server(it, request, receive, *reply);
    return it;
  }

  // A call that was still unanswered at `end`.
  std::optional<Exchange> give_up_on(const Transfer& send, std::int64_t end) const {
    const Transfer* read = traffic_.receiver_of(send).transfer;
    if (read == nullptr || read->machine != send.machine || read->ts >= end) return std::nullopt;
    const auto server = Exchange::Party::of(read->machine, *read->thread);
    const std::int64_t at = std::max(read->ts, send.ts);
    return Exchange{send.ts, end, server, server, send.ts, send.ts, at, at, end, end};
  }

 private:
  struct Request {
    const Transfer* send = nullptr;
    const Transfer* receive = nullptr;  // the server's; it is after the reply if that is another's
    bool is_certain = true;
  };

  // The last that the server had read when it replied.
  Request find_request(Transfers earlier, const Transfer& receive, const Transfer* reply) const {
    Request found;
    for (auto it = earlier.rbegin(); it != earlier.rend(); ++it) {
      const Transfer& send = **it;
      const bool goes_back = send.stream == receive.way_back();
      // A pipe's reply comes through another pipe.
      const bool may_be_pipes = send.role == Transfer::Role::neither &&
                                receive.role == Transfer::Role::neither && reply != nullptr;
      if (!send.is_send || receive.role == Transfer::Role::server || !(goes_back || may_be_pipes))
        continue;
      const auto [read, is_certain] = traffic_.receiver_of(send);
      if (read == nullptr || reply == nullptr) {
        if (goes_back && found.send == nullptr) found = {&send};
        if (reply == nullptr) break;
      } else if (goes_back || (read->machine == reply->machine &&
                               read->thread->process == reply->thread->process)) {
        found = {&send, read, is_certain};
        if (read->ts <= reply->ts) break;
      }
    }
    return found;
  }

  // To another request than that of `receive`.
  static bool is_other_reply(const Transfer& send, const Transfer& receive) {
    if (!send.is_send) return false;
    if (send.stream != receive.stream) return send.role == Transfer::Role::server;
    return static_cast<std::int32_t>(send.offset - receive.offset) < 0;
  }

  // How many there were between two times of its machine, and when the last was.
  std::pair<std::uint64_t, std::int64_t> other_replies(const Transfer& by, const Transfer& receive,
                                                       std::int64_t from, std::int64_t to) const {
    std::pair<std::uint64_t, std::int64_t> found{0, from};
    for (const Transfer* send : traffic_.of_thread(by.machine, by.thread->shown_tid(), from, to)) {
      if (is_other_reply(*send, receive)) found = {found.first + 1, send->ts};
    }
    return found;
  }

  void place_server(Exchange& it, const Request& request, const Transfer& receive,
                    const Transfer& reply) const {
    const Transfer* read = request.receive;
    const bool is_others = read != nullptr && read->ts > reply.ts;
    if (reply.machine != receive.machine) {
      const std::int64_t early = read != nullptr && !is_others ? it.asked - read->ts : 0;
      it.shift = std::min(std::max<std::int64_t>(early, 0), receive.ts - reply.ts);
    }
    it.replied = reply.ts + it.shift;
    it.asked = std::min(it.asked, it.replied);
    it.returned = std::max(it.returned, it.replied);
    it.read = read == nullptr ? it.asked : std::clamp(read->ts + it.shift, it.asked, it.replied);
    it.arrived = it.asked;
    if (read != nullptr) it.reader = Exchange::Party::of(read->machine, *read->thread);
    if (it.crosses_network && read != nullptr) {
      // A request arrives when it wakes its reader. One that was busy says nothing, so the way
      // there is taken to be as long as the way back.
      const std::int64_t woke = read->wait_end + it.shift;
      it.is_arrival_guessed = read->wait_end - read->wait_begin < kShortestSleep || woke < it.asked;
      it.arrived =
          std::min(it.read, it.is_arrival_guessed ? it.asked + it.returned - it.replied : woke);
    }
    if (read != nullptr) {
      it.ahead_of_reader =
          other_replies(*read, receive, it.arrived - it.shift, it.read - it.shift).first;
    }
    const std::int64_t from = it.read - it.shift;
    // The client's own earlier part of a long reply was sent before this wait.
    const Transfer* earlier = earlier_part(it, receive);
    const std::int64_t since =
        earlier != nullptr ? std::max(from, std::max(it.wait_begin, earlier->ts) - it.shift) : from;
    const auto [count, last] = other_replies(reply, receive, since, reply.ts);
    const Transfers own = traffic_.of_thread(reply.machine, it.server->tid, from, reply.ts - 1);
    const bool was_busy =
        count != 0 && !find_serving(own).saw_others &&
        idle_time_in(traffic_.of_thread(reply.machine, it.server->tid, from, last), from) <=
            (last - from) / 2;
    it.ahead_of_server = was_busy ? count : 0;
    it.taken_up = was_busy ? last + it.shift : it.read;
  }

  const Transfer* earlier_part(const Exchange& it, const Transfer& receive) const {
    const auto earlier = traffic_.receives_on(receive.stream, it.asked, receive.ts - 1);
    return !earlier.empty() && earlier.back()->shares_thread(receive) ? earlier.back() : nullptr;
  }

  const Timeline& timeline_;
  const Traffic& traffic_;
  const Transfer* last_reply_ = nullptr;
};

}  // namespace

std::vector<Exchange> find_exchanges(const Timeline& timeline, const Traffic& traffic,
                                     const Question& question) {
  std::vector<Exchange> exchanges;
  Pairing pairing(timeline, traffic);
  const auto add = [&](std::optional<Exchange> exchange) {
    if (exchange && exchanges.size() < kMostExchanges) exchanges.push_back(std::move(*exchange));
  };
  std::int64_t last_end = INT64_MIN;
  question.ranges.for_each([&](std::int64_t begin, std::int64_t end) {
    const auto later = std::ranges::upper_bound(question.taken_up, begin);
    const bool serves = later != question.taken_up.begin();
    const std::int64_t from = serves ? std::max(later[-1], last_end) : begin;
    last_end = end;
    const Transfers own = traffic.of_thread(question.machine, question.tid, from, end);
    // What the server did for others while it waited is not this request's.
    if (serves && !own.empty()) {
      const Transfers before = own.first(own.size() - (own.back()->is_send ? 1 : 0));
      const Serving call = find_serving(before);
      // What needs no answer, such as a line for a log server, is no wait.
      const bool has_waited = call.send != nullptr && own.back()->is_send &&
                              idle_time_in(own, call.send->ts) > (end - call.send->ts) / 2;
      std::optional<Exchange> exchange;
      if (call.receive != nullptr && call.saw_others) {
        exchange = pairing.pair({&call.send, 1}, *call.receive, call.send->ts, call.receive->ts);
      } else if (call.receive == nullptr && has_waited) {
        exchange = pairing.give_up_on(*call.send, end);
      }
      if (exchange) exchange->evidence = Evidence::inferred;
      if (exchange || call.saw_others || serves_others(before)) return add(std::move(exchange));
    }
    for (std::size_t i = 0; i < own.size() && exchanges.size() < kMostExchanges; ++i) {
      const Transfer& receive = *own[i];
      if (receive.is_send || receive.ts < begin) continue;
      const std::int64_t wait_begin = std::max(receive.wait_begin, begin);
      const bool has_waited = receive.wait_end > std::max(receive.wait_begin, wait_begin);
      if (!has_waited && receive.role == Transfer::Role::server) continue;
      add(pairing.pair(own.first(i), receive, has_waited ? wait_begin : begin,
                       has_waited ? receive.wait_end : begin));
    }
  });
  return exchanges;
}

std::optional<Exchange> find_exchange_between(const Timeline& timeline, const Traffic& traffic,
                                              const Question& before, const Question& after) {
  if (before.ranges.empty() || after.ranges.empty()) return std::nullopt;
  const Transfers own =
      traffic.of_thread(before.machine, before.tid, before.ranges.begin(), before.ranges.end());
  if (own.empty() || !own.back()->is_send || own.back()->role == Transfer::Role::server)
    return std::nullopt;
  const Transfers replies =
      traffic.receives_on(own.back()->way_back(), own.back()->ts, after.ranges.end());
  if (replies.empty()) return std::nullopt;
  // The request may read its reply itself. If its loop does, that is the last before it goes on.
  const auto later = std::ranges::lower_bound(replies, after.ranges.begin(), {}, &Transfer::ts);
  const Transfer& receive = later != replies.end() ? **later : *replies.back();
  const bool has_woken = receive.wait_end > std::max(receive.wait_begin, before.ranges.end());
  std::optional<Exchange> exchange = Pairing(timeline, traffic)
                                         .pair(own.last(1), receive, before.ranges.end(),
                                               has_woken ? receive.wait_end : receive.ts);
  if (exchange && later == replies.end() && replies.size() > 1)
    exchange->evidence = Evidence::inferred;
  return exchange;
}

}  // namespace weft::why
