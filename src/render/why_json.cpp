#include "base/json_writer.h"
#include "render/profile.h"
#include "render/why.h"
#include "render/why_path.h"
#include "render/why_wording.h"

namespace weft {
namespace {

// A trace of a whole machine can have thousands.
constexpr std::size_t kMostBystandersInJson = 32;

JsonWriter& write_who(JsonWriter& out, const Who& who) {
  return out.member("host", who.host).member("comm", who.comm).member("tid", who.tid);
}

// The spans from `next` on that have this depth, each with its own children. Returns the next.
std::size_t write_spans(JsonWriter& out, const SpanTree& spans, std::size_t next = 0,
                        std::uint32_t depth = 0) {
  out.open('[');
  while (next < spans.size() && spans[next].depth == depth) {
    const SpanTime& span = spans[next];
    out.open('{').member("name", span.name).member("count", span.count).member("ns", span.ns);
    next = write_spans(out.key("children"), spans, next + 1, depth + 1);
    out.close('}');
  }
  out.close(']');
  return next;
}

void write_stack(JsonWriter& out, std::string_view key, const Stack& stack) {
  if (stack.empty()) return;
  out.key(key).array(stack,
                     [&](const Frame& frame) { write_frame(out.open('{'), frame).close('}'); });
}

void write_ahead(JsonWriter& out, const Ahead& ahead) {
  out.open('{').member("count", ahead.count).member("threads", ahead.threads);
  if (!ahead.field.empty()) {
    out.key("fields").open('{').key(ahead.field);
    ahead.is_text ? out.value(ahead.value) : out.raw(ahead.value);
    out.close('}').member("count_with_fields", ahead.count_with_value);
  }
  out.close('}');
}

void write_cause(JsonWriter& out, const Cause& cause) {
  out.open('{').member("kind", why::name_of(cause.kind));
  write_who(out, cause.who).member("ns", cause.ns);
  out.member("evidence", why::name_of(cause.evidence));
  if (cause.kind == Cause::Kind::faults) out.member("major", cause.is_major);
  if (cause.throttle == Throttle::quota) out.member("limit", "quota");
  if (cause.throttle == Throttle::real_time) out.member("limit", "real-time");
  if (!cause.device.empty()) out.member("device", cause.device);
  if (!cause.syscall.empty()) out.member("syscall", cause.syscall);
  if (!cause.target.empty()) out.member("target", cause.target);
  const Passage& passage = cause.passage;
  if (cause.kind == Cause::Kind::queued)
    out.member("queue", passage.is_in_socket ? "socket" : "pool");
  if (passage.ahead) write_ahead(out.key("ahead"), *passage.ahead);
  if (passage.error_ns) out.member("error_ns", *passage.error_ns);
  write_stack(out, "stack", cause.stack);
  if (!cause.stack.empty()) out.member("stack_ns", std::min(cause.stack_ns, cause.ns));
  write_stack(out, "waited_at", cause.waited_at);
  if (!cause.span.empty()) out.member("span", cause.span);
  if (!cause.through.empty()) {
    out.key("through").array(cause.through,
                             [&](const Who& who) { write_who(out.open('{'), who).close('}'); });
  }
  out.close('}');
}

// What a subject and its median both have.
void write_instance(JsonWriter& out, const Explanation& explanation) {
  const Breakdown& breakdown = explanation.breakdown;
  write_who(out, explanation.who).member("ts", explanation.subject.begin);
  out.member("duration_ns", explanation.duration());
  if (explanation.fields) {
    out.key("fields").raw('{' + why::fields_as(Notation::json, explanation.fields.get()) + '}');
  }
  if (breakdown.who.tid != explanation.who.tid) out.member("end_tid", breakdown.who.tid);
  if (explanation.is_unsynchronised) out.member("unsynchronised", true);
  for (const Share share : kShares) {
    out.member(std::string(why::name_of(share)) + "_ns", breakdown.total(share));
  }
  write_spans(out.key("children"), breakdown.spans);
}

}  // namespace

std::string explanation_as_json(const Explanation& explanation) {
  const std::string& name = explanation.subject.name;
  JsonWriter out;
  out.open('{').key("name").value(name.empty() ? std::nullopt : std::optional(name));
  write_instance(out, explanation);
  out.member("open", explanation.subject.is_open);
  if (!explanation.deadlock.empty()) {
    out.key("deadlock").array(explanation.deadlock, [&](const Waiter& waiter) {
      write_who(out.open('{'), waiter.who).member("span", waiter.span);
      out.key("fields").raw('{' + why::fields_as(Notation::json, waiter.fields.get()) + '}');
      write_stack(out, "stack", waiter.stack);
      out.close('}');
    });
  }
  out.key("causes").array(explanation.causes, [&](const Cause& cause) { write_cause(out, cause); });
  why::write_path(out.key("path"), explanation);
  const std::span<const Bystander> others(
      explanation.meanwhile.data(), std::min(explanation.meanwhile.size(), kMostBystandersInJson));
  out.key("meanwhile").array(others, [&](const Bystander& other) {
    write_spans(write_who(out.open('{'), other.who).key("spans"), other.spans);
    out.close('}');
  });
  if (explanation.population) {
    write_instance(out.key("median").open('{'), *explanation.population->median);
    out.close('}');
  }
  return out.close('}').text();
}

}  // namespace weft
