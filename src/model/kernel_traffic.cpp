// The transfers on TCP sockets that a kernel's events show, from Linux 6.3 on.
//
// The events with a length give only the socket's address in memory. Others give its endpoints, and
// may come later. So transfers are first filed under their socket, and get their stream at the end.

#include <algorithm>

#include "base/workers.h"
#include "event/held_problems.h"
#include "model/scheduler.h"
#include "model/transfer_readers.h"
#include "timeline/input_waits.h"

namespace weft {
namespace {

constexpr std::string_view kSendLength = "sock:sock_send_length";
constexpr std::string_view kReceiveLength = "sock:sock_recv_length";

class KernelReader final : public TransferReader {
 public:
  KernelReader(const Timeline& timeline, ThreadDirectory& directory, Take take)
      : timeline_(timeline), directory_(directory), take_(std::move(take)), threads_(timeline) {}

  void add(const Event& event) override {
    if (event.stream().domain != Domain::kernel) return;
    first_ts_ = std::min(first_ts_, event.ts);
    const Part& part = timeline_.part_of(event.stream());
    Scheduler& scheduler =
        schedulers_.try_emplace(part.machine, part, part.trace->kernel, threads_).first->second;
    const KernelAction& action = scheduler.add(event);
    if (action.meaning == Meaning::raw_syscall_entry)
      state_of(part, action.tid).called_at = event.ts;
    for (const Stint& stint : scheduler.stints()) {
      if (stint.state == ThreadState::blocked) add_sleep(part, scheduler, stint, event.ts);
    }
    if (action.meaning != Meaning::none) return;
    const std::string& name = event.type->name;
    if (name == kSendLength || name == kReceiveLength) {
      add_transfer(part, event, name == kSendLength);
    } else if (name == "tcp:tcp_rcv_space_adjust" || name == "sock:inet_sock_set_state") {
      add_endpoints(part, event);
    }
  }

  void finish(std::vector<Transfer>& transfers, Names& names) override {
    std::erase_if(transfers, [&](const Transfer& it) { return !sockets_[it.stream / 2].is_named; });
    for (Transfer& transfer : transfers) {
      const Socket& socket = sockets_[transfer.stream / 2];
      const std::uint64_t outgoing = stream_on(timeline_, transfer.machine, stream_of(socket));
      transfer.stream = transfer.is_send ? outgoing : outgoing ^ 1;
      transfer.role = role_of(socket);
      if (!names.contains(outgoing))
        names[outgoing] = describe_connection(socket.own, socket.other);
    }
  }

 private:
  static constexpr std::size_t kMostSockets = 1 << 18;

  struct Socket {
    Endpoint own{};
    Endpoint other{};
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
    Transfer::Role role = Transfer::Role::neither;
    bool is_named = false;
  };
  struct State {
    LastWait wait;
    std::int64_t called_at = INT64_MAX;
  };

  static std::uint64_t stream_of(const Socket& socket) {
    const auto& [low, high] = std::minmax(socket.own, socket.other);
    std::string both(low.begin(), low.end());
    both.append(high.begin(), high.end());
    const bool is_local = std::equal(low.begin(), low.end() - 2, high.begin()) ||
                          (low[0] == 0 && low[11] == 0xff && low[12] == 127);
    return std::hash<std::string>()(both) << 4 | (is_local ? 2 : 0) | (&low == &socket.own ? 0 : 1);
  }

  // Of a connection that is older than the events, the client is taken to have the higher port.
  static Transfer::Role role_of(const Socket& socket) {
    if (socket.role != Transfer::Role::neither) return socket.role;
    const auto port = [](const Endpoint& end) { return end[16] << 8 | end[17]; };
    return port(socket.own) > port(socket.other) ? Transfer::Role::client : Transfer::Role::server;
  }

  State& state_of(const Part& part, std::int32_t tid) {
    return states_.get(part.machine << 32 | static_cast<std::uint32_t>(tid),
                       [] { return State(); });
  }

  Value value_of(const Event& event, std::string_view name) {
    const Field* field = event.type->find_field(name);
    return field != nullptr ? event.type->read(event, *field, scratch_) : Value();
  }

  // Its place in `sockets_`. The first stands for those beyond the limit, and is never named.
  std::size_t socket_at(const Part& part, std::uint64_t address, bool is_new = false) {
    if (sockets_.size() == kMostSockets) return 0;
    std::size_t& place = places_[{part.machine, address}];
    if (place == 0 || is_new) {
      place = sockets_.size();
      sockets_.emplace_back();
    }
    return place;
  }

  void add_sleep(const Part& part, Scheduler& scheduler, const Stint& stint, std::int64_t end) {
    LastWait& wait = state_of(part, threads_[stint.thread].tid).wait;
    if (stint.begin == INT64_MIN) wait = {first_ts_, end};
    const std::uint32_t call = scheduler.status_of(stint.thread).syscall;
    if (call == kNoNumber || stint.begin == INT64_MIN) return;
    const WaitKind kind = kinds_.get(part.machine << 32 | call, [&] {
      return wait_kind_of(scheduler.decoder().syscall_name(call));
    });
    if (kind == WaitKind::input || kind == WaitKind::reading)
      wait = {stint.begin, end, kind != WaitKind::input};
  }

  void add_transfer(const Part& part, const Event& event, bool is_send) {
    constexpr std::uint64_t kTcp = 6, kPeek = 2;
    const std::int64_t size = value_of(event, "ret").as_signed();
    if (size <= 0 || value_of(event, "protocol").bits != kTcp ||
        (!is_send && (value_of(event, "flags").bits & kPeek) != 0)) {
      return;
    }
    const std::size_t place = socket_at(part, value_of(event, "sk").bits);
    std::uint32_t& count = is_send ? sockets_[place].sent : sockets_[place].received;
    State& state = state_of(part, event.tid);
    Transfer transfer{.ts = is_send ? std::min(state.called_at, event.ts) : event.ts,
                      .stream = 2 * place,
                      .thread = &directory_.author_of(event),
                      .offset = std::exchange(count, count + size),
                      .size = static_cast<std::uint32_t>(size),
                      .machine = static_cast<std::uint32_t>(part.machine),
                      .is_send = is_send};
    // A read of something else may have been what it slept in.
    if (state.wait.is_alone && state.wait.end < state.called_at) state.wait = {};
    state.wait.pass_to(transfer);
    take_(transfer);
  }

  Endpoint endpoint_of(const Event& event, std::string_view address, std::string_view port) {
    struct Gatherer final : FieldVisitor {
      void scalar(std::string_view, const Value& value) override {
        bytes += value.type == Value::Type::bytes ? std::string(value.text)
                                                  : std::string(1, static_cast<char>(value.bits));
      }
      void begin_array(std::string_view) override {}
      void end_array() override {}
      void begin_structure(std::string_view) override {}
      void end_structure() override {}
      std::string bytes;
    } gatherer;
    if (const Field* field = event.type->find_field(address))
      event.type->visit_field(event, *field, gatherer);
    gatherer.bytes.resize(16);
    Endpoint endpoint{};
    std::ranges::copy(gatherer.bytes, endpoint.begin());
    const std::uint64_t number = value_of(event, port).bits;
    endpoint[16] = number >> 8 & 0xff;
    endpoint[17] = number & 0xff;
    return endpoint;
  }

  void add_endpoints(const Part& part, const Event& event) {
    constexpr std::uint64_t kSynSent = 2, kSynReceived = 3;
    const std::uint64_t state = value_of(event, "newstate").bits;
    const bool is_new = state == kSynSent || state == kSynReceived;
    const std::size_t place = socket_at(part, value_of(event, "skaddr").bits, is_new);
    Socket& socket = sockets_[place];
    // Its ports and addresses are not all known yet.
    if (is_new) socket.role = state == kSynSent ? Transfer::Role::client : Transfer::Role::server;
    if (is_new || place == 0 || socket.is_named) return;
    socket.own = endpoint_of(event, "saddr_v6", "sport");
    socket.other = endpoint_of(event, "daddr_v6", "dport");
    socket.is_named = true;
  }

  const Timeline& timeline_;
  ThreadDirectory& directory_;
  const Take take_;
  ThreadTable threads_;
  std::map<std::size_t, Scheduler> schedulers_;  // by machine
  FlatMap<State> states_;
  FlatMap<WaitKind> kinds_;
  std::vector<Socket> sockets_{1};
  std::map<std::pair<std::size_t, std::uint64_t>, std::size_t> places_;
  std::int64_t first_ts_ = INT64_MAX;
  std::string scratch_;
};

}  // namespace

bool has_kernel_traffic(const Part& part) {
  return has_switches(part) && std::ranges::any_of(part.trace->types(), [](const EventType* type) {
           return type->name == kReceiveLength;
         });
}

bool may_have_kernel_transfers(const Part& part, std::int64_t from, std::int64_t to,
                               const Progress& progress) {
  constexpr std::size_t kEventsAtOnce = 256;
  std::vector<const EventType*> wanted;
  for (const EventType* type : part.trace->types()) {
    if (type->name == kSendLength || type->name == kReceiveLength) wanted.push_back(type);
  }
  std::vector<std::unique_ptr<Source>> sources = part.trace->open_sources(part.time);
  std::vector<HeldProblems> untold(sources.size());
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> may_have = false;
  run_workers(usable_cpus(sources.size()), [&](std::size_t) {
    for (std::size_t i = next++; i < sources.size() && !may_have; i = next++) {
      const std::unique_ptr<Source> source = std::move(sources[i]);
      const HeldProblems::Scope scope(untold[i]);
      source->seek(from);
      for (Batch batch; !may_have && !progress.cancelled && source->read(batch, kEventsAtOnce);) {
        for (const EventType* type : wanted) {
          if (std::ranges::find(batch.events, type, &Event::type) != batch.events.end())
            may_have = true;
        }
        const Event& last = batch.events.back();
        if (last.ts > to && last.type->kind != Kind::lost) break;
      }
    }
  });
  return may_have;
}

std::unique_ptr<TransferReader> read_kernel_traffic(const Timeline& timeline,
                                                    ThreadDirectory& directory,
                                                    TransferReader::Take take) {
  return std::make_unique<KernelReader>(timeline, directory, std::move(take));
}

}  // namespace weft
