#include "analysis/profiler.h"

#include "analysis/profile_hook_pairer.h"
#include "analysis/profile_kernel.h"
#include "model/gaps.h"
#include "model/model.h"
#include "timeline/helper_events.h"

namespace weft {

using profiling::HookPairer;
using profiling::KernelPairer;
using profiling::kNoStack;
using profiling::Start;

class Profiler::Engine final : SpanListener {
 public:
  Engine(const Timeline& timeline, ThreadDirectory& directory, const Selection& selection,
         const ProfileOptions& options)
      : timeline_(timeline),
        directory_(directory),
        selection_(selection),
        selects_all_(selection.filters.empty() && selection.cpus.ranges.empty() &&
                     selection.hidden_flags == 0),
        needs_authors_(selection.needs_authors(timeline)),
        machine_(options.machine),
        peer_machines_(options.peer_machines),
        sieve_(timeline, selection),
        model_(timeline, directory, *this),
        ledger_(timeline, model_.threads) {
    ledger_.profile().unsynchronised = names_of_unsynchronised(timeline.machines);
    for (const Hook& hook : options.hooks) {
      const auto is_same = [&](const HookPairer& other) { return other.hook().text == hook.text; };
      if (std::none_of(hooks_.begin(), hooks_.end(), is_same)) hooks_.emplace_back(hook, ledger_);
    }
  }

  [[gnu::flatten]] void add(std::span<const Event> events) {
    ledger_.profile().events += events.size();
    for (const Event& event : events) {
      const Rule& rule = rules_.get(event.type, [&] { return make_rule(event); });
      if (rule.is_plain) {
        Lane& lane = lane_of(event.stream());
        lane.begin(event, true);
        lane.start = rule.kernel->add(event, *rule.kernel_rule, true);
      } else if (rule.kernel != nullptr) {
        add_kernel_event(event, rule);
      } else if (rule.is_used) {
        add_other(event, rule);
      }
    }
    if (!events.empty()) latest_ = std::max(latest_, events.back().ts);
  }

  void add_late(std::span<const Event> events) {
    ledger_.profile().events += events.size();
    for (const Event& event : events) {
      if (!rules_.get(event.type, [&] { return make_rule(event); }).is_used) continue;
      Loss loss;
      loss.stream = &event.stream();
      loss.until = latest_;
      break_pairs(make_loss_event(latest_, loss));
    }
  }

  Profile& profile() {
    ledger_.settle();
    Profile& made = ledger_.profile();
    made.tasks = model_.threads.all();
    made.hosts.clear();
    for (const Part& part : timeline_.parts) made.hosts.push_back(part.host);
    made.missing_switches = 0;
    for (const auto& kernel : kernels_.values()) {
      made.missing_switches += kernel->scheduler().seen().missing_switches;
    }
    return made;
  }

 private:
  struct Rule {
    bool is_used = false;
    bool is_span = false;
    bool is_unlisted = false;
    bool is_plain = false;  // a kernel event that needs no filter, hook or stack before it
    bool carries_stack = false;
    KernelPairer* kernel = nullptr;
    const Scheduler::Rule* kernel_rule = nullptr;
    std::vector<HookPairer::Rule> hooks;
  };
  // What a kernel stream's last event leaves for the stack that may follow it.
  struct Lane {
    std::int64_t ts = 0;
    Start* start = nullptr;
    std::vector<std::pair<HookPairer*, HookPairer::Key>> hooked;
    bool expects_stack = false;
    std::uint32_t loose_stack = kNoStack;  // one that belongs to no event before it

    void begin(const Event& event, bool may_have_stack) {
      ts = event.ts;
      start = nullptr;
      hooked.clear();
      expects_stack = may_have_stack;
      loose_stack = kNoStack;
    }
  };

  Lane& lane_of(const Stream& stream) {
    return lanes_.get(&stream, [] { return Lane(); });
  }

  KernelPairer& kernel_of(const Stream& stream) {
    const Part& part = timeline_.part_of(stream);
    return *kernels_.get(&part, [&] {
      const auto peer = peer_machines_.find(part.machine);
      const std::string& machine = peer != peer_machines_.end() ? peer->second : machine_;
      return std::make_unique<KernelPairer>(part, model_.scheduler_of(part, {.machine = machine}),
                                            model_.threads, directory_, ledger_);
    });
  }

  static bool is_call(Meaning meaning) {
    return meaning == Meaning::call_entry || meaning == Meaning::call_exit;
  }

  Rule make_rule(const Event& event) {
    const EventType& type = *event.type;
    if (type.kind == Kind::lost) return {.is_used = true};
    Rule rule{.is_span = type.kind == Kind::begin || type.kind == Kind::end};
    rule.is_unlisted = rule.is_span && !is_listed(type, selection_);
    if (event.stream().domain == Domain::kernel) {
      rule.kernel = &kernel_of(event.stream());
      rule.kernel_rule = &rule.kernel->scheduler().decoder().rule_of(type);
    }
    for (HookPairer& hook : hooks_) {
      if (const auto hooked = hook.make_rule(type)) rule.hooks.push_back(*hooked);
    }
    const Meaning meaning = rule.kernel != nullptr ? rule.kernel_rule->meaning : Meaning::none;
    rule.is_used = rule.is_span || meaning != Meaning::none || !rule.hooks.empty();
    rule.carries_stack = event.stream().trace->stacks() != nullptr;
    rule.is_plain = rule.kernel != nullptr && selects_all_ && rule.hooks.empty() &&
                    meaning != Meaning::stack && !is_call(meaning) && !rule.carries_stack;
    return rule;
  }

  bool is_wanted(const Event& event) { return selects_all_ || passes(event); }

  bool passes(const Event& event) {
    return selection_.cpus.contains(event.stream().cpu) &&
           sieve_.passes(event, needs_authors_ ? &directory_.follow(event) : nullptr);
  }

  [[gnu::noinline]] void add_kernel_event(const Event& event, const Rule& rule) {
    Lane& lane = lane_of(event.stream());
    const Meaning meaning = rule.kernel_rule->meaning;
    const bool wanted = rule.is_used && meaning != Meaning::stack && is_wanted(event);
    Start* start = rule.kernel->add(event, *rule.kernel_rule, wanted, lane.loose_stack);
    if (meaning == Meaning::stack) [[unlikely]] {
      return add_stack(event, rule, lane);
    }
    lane.begin(event, !is_call(meaning));
    lane.start = start;
    if (needs_authors_) directory_.learn_from(event);
    if (!rule.hooks.empty()) add_hooked(event, rule, wanted, &lane);
    if (rule.carries_stack) attach_stack(event, nullptr, lane);
  }

  void attach_stack(const Event& event, const Field* callers, Lane& lane) {
    // Another CPU may have ended the pair since, and started the next in its place.
    const auto attach = [&](Start* start) {
      if (start != nullptr && start->ts == lane.ts) start->stack = ledger_.stack(event, callers);
    };
    attach(std::exchange(lane.start, nullptr));
    for (const auto& [hook, key] : lane.hooked) attach(hook->find(key));
    lane.hooked.clear();
  }

  [[gnu::noinline]] void add_stack(const Event& event, const Rule& rule, Lane& lane) {
    const Field* callers = rule.kernel_rule->key;
    attach_stack(event, callers, lane);
    lane.loose_stack =
        std::exchange(lane.expects_stack, false) ? kNoStack : ledger_.stack(event, callers);
  }

  [[gnu::noinline]] void add_hooked(const Event& event, const Rule& rule, bool wanted, Lane* lane) {
    const Part& part = timeline_.part_of(event.stream());
    const ThreadId author = rule.kernel != nullptr
                                ? rule.kernel->author_of(event)
                                : model_.threads.id_of(event.stream(), directory_.author_of(event));
    for (const HookPairer::Rule& hooked : rule.hooks) {
      const auto key = hooked.pairer->add(event, hooked, part, author, wanted);
      if (key && lane != nullptr) lane->hooked.emplace_back(hooked.pairer, *key);
    }
  }

  [[gnu::noinline]] void add_other(const Event& event, const Rule& rule) {
    const Kind kind = event.type->kind;
    if (kind == Kind::lost) [[unlikely]] {
      --ledger_.profile().events;
      count(event.loss());
      if (needs_authors_) directory_.follow(event);
      return break_pairs(event);
    }
    ledger_.profile().events -= rule.is_unlisted ? 1 : 0;
    const bool wanted = is_wanted(event);
    if (!rule.hooks.empty()) add_hooked(event, rule, wanted, nullptr);
    if (rule.is_span) model_.spans.add(event, wanted);
  }

  void begin(Span& span, const Event& event) override {
    span.tag = model_.threads.id_of(event.stream(), *span.author);
  }

  void end(const Span& span, const Event& event) override {
    ledger_.profile().dropped += span.is_wanted && span.extent == Span::Extent::cut;
    if (span.extent != Span::Extent::whole) return;
    while (span_names_.size() <= span.name) {
      span_names_.push_back(ledger_.name(PairKind::span, model_.spans.names()[span_names_.size()]));
    }
    ledger_.charge({.ts = span.begin,
                    .task = span.tag,
                    .name = span_names_[span.name],
                    .wanted = span.is_wanted},
                   event.ts);
  }

  void count(const Loss& loss) {
    Profile& profile = ledger_.profile();
    profile.lost += std::min(loss.count.value_or(0), UINT64_MAX - profile.lost);
    ++profile.gaps;
  }

  [[gnu::noinline]] void break_pairs(const Event& event) {
    const Stream& stream = event.stream();
    model_.spans.add(event, true);
    for (HookPairer& hook : hooks_) hook.lose(event);
    if (stream.domain != Domain::kernel) return;
    kernel_of(stream).lose(event);
    lane_of(stream) = {.expects_stack = true};
  }

  const Timeline& timeline_;
  ThreadDirectory& directory_;
  const Selection& selection_;
  const bool selects_all_;
  const bool needs_authors_;
  const std::string machine_;
  const std::map<std::size_t, std::string> peer_machines_;
  Sieve sieve_;
  Model model_;
  profiling::Ledger ledger_;
  std::vector<std::uint32_t> span_names_;  // from the tracker's to the ledger's
  std::deque<HookPairer> hooks_;
  FlatMap<std::unique_ptr<KernelPairer>> kernels_;
  FlatMap<Rule> rules_;
  FlatMap<Lane> lanes_;
  std::int64_t latest_ = INT64_MIN;
};

Profiler::Profiler(const Timeline& timeline, ThreadDirectory& directory, const Selection& selection,
                   const ProfileOptions& options)
    : engine_(std::make_unique<Engine>(timeline, directory, selection, options)) {}

Profiler::~Profiler() = default;

void Profiler::add(std::span<const Event> events) {
  engine_->add(events);
}

void Profiler::add_late(std::span<const Event> events) {
  engine_->add_late(events);
}

Profile& Profiler::profile() {
  return engine_->profile();
}

}  // namespace weft
