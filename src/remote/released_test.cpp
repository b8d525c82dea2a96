// Released agents and recorders send these bytes. A message may grow at its end; any other change
// needs a new kNewestVersion, and both sides must keep speaking the old one.

#include <gmock/gmock.h>

#include <map>

#include "dat/encoder.h"
#include "remote/delivery.h"
#include "remote/frame.h"
#include "remote/request.h"
#include "remote/sync/messages.h"

namespace weft::remote {
namespace {

using namespace std::string_literals;
using testing::StartsWith;

std::string u8(std::uint8_t value) {
  return dat::Encoder().put(value).bytes;
}

std::string u32(std::uint32_t value) {
  return dat::Encoder().put(value).bytes;
}

std::string u64(std::uint64_t value) {
  return dat::Encoder().put(value).bytes;
}

std::string text(const std::string& value) {
  return u32(value.size()) + value;
}

std::string list_of_one(const std::string& item) {
  return u32(1) + item;
}

void expect_numbered_from(int number, std::initializer_list<Kind> kinds) {
  for (const Kind kind : kinds) EXPECT_EQ(static_cast<int>(kind), number++);
}

TEST(ReleasedProtocol, Framing) {
  EXPECT_THAT(encode_greeting(), StartsWith("weft\0\xff\r\n\1\0"s));
  EXPECT_THAT(encode_frame_header(Kind::packet, 0x102, true),
              testing::ElementsAre(2, 1, 0, 0, 52, 1));
  EXPECT_EQ(kLargestFrame, 32 << 10);
  EXPECT_EQ(kFirstOptional, 128);

  using enum Kind;
  expect_numbered_from(1, {alive, sync});
  expect_numbered_from(16, {request, start, send_history, stop, hold_bulk, release_bulk});
  expect_numbered_from(32, {identity, failure, finished});
  expect_numbered_from(48, {started, clock, description, other_namespace, packet, threads,
                            caught_up, history_complete, wants_save, remark, wants_stop});
  expect_numbered_from(
      64, {kernel_setup, kernel_subbuffers, kernel_tasks, kernel_symbols, kernel_ending});
}

TEST(ReleasedProtocol, Request) {
  Request request{.clock = "mono", .insists_on_clock = true, .attach = {2}};
  request.program = {.includes = {"in"},
                     .excludes = {"out"},
                     .save_on = {{"slow", 3}},
                     .per_thread = true,
                     .when_full = ring::WhenFull::overwrite,
                     .memory = 4};
  request.kernel = {.top_level = true, .priority = 5, .interval_us = 6};
  request.kernel.ftrace = {
      .ignore_missing_events = true, .graph_functions = {"graph"}, .max_graph_depth = 7};
  request.kernel.ftrace.buffers = {{.name = "disk",
                                    .events = {{"event", true, false, "filter", {"trigger"}}},
                                    .tracer = "tracer",
                                    .functions = {"traced"},
                                    .skipped_functions = {"skipped"},
                                    .trace_options = {"option"},
                                    .pids = {8},
                                    .cpu_mask = "f",
                                    .size_kb = 9,
                                    .subbuf_kb = 10}};

  const std::string general = text("mono") + u8(1) + u8(0) + list_of_one(u32(2));
  const std::string program = list_of_one(text("in")) + list_of_one(text("out")) +
                              list_of_one(text("slow") + u64(3)) + u8(1) + u32(2) + u8(1) + u64(4);
  const std::string kernel = u8(1) + u32(5) + u8(1) + u64(6) + u8(0);
  const std::string event =
      text("event") + u8(1) + u8(0) + text("filter") + list_of_one(text("trigger"));
  const std::string buffer = text("disk") + list_of_one(event) + text("tracer") +
                             list_of_one(text("traced")) + list_of_one(text("skipped")) +
                             list_of_one(text("option")) + u8(0) + list_of_one(u32(8)) + text("f") +
                             u64(9) + u64(10);
  const std::string ftrace =
      list_of_one(buffer) + u8(1) + u8(0) + list_of_one(text("graph")) + u8(1) + u64(7);
  EXPECT_THAT(encode_request(request), StartsWith(general + program + kernel + ftrace));
}

TEST(ReleasedProtocol, WhatAnAgentDelivers) {
  const RecordingClock clock{"mono", "note", {2, 3}, Ticks{4}, 5, 6};
  const std::string clock_bytes =
      text("mono") + text("note") + u64(2) + u32(3) + u64(4) + u64(5) + u64(6);
  EXPECT_THAT(
      encode_identity(
          {.host = "db1", .boot_id = "b", .cpu_count = 7, .clock = clock, .has_programs = true}),
      StartsWith(text("db1") + text("b") + u32(7) + u8(1) + u8(0) + clock_bytes));

  std::map<Kind, std::string> sent;
  DeliveryWriter writer([&](Kind kind, Bytes head, Bytes body) {
    sent[kind].append(as_text(head)).append(as_text(body));
  });
  writer.clock_changed(clock);
  EXPECT_THAT(sent[Kind::clock], StartsWith(clock_bytes));
  writer.describe(1, {'i', "a:b", {{"n", 7}}, "format"});
  EXPECT_THAT(
      sent[Kind::description],
      StartsWith(u32(1) + "i" + text("a:b") + list_of_one(text("n") + u32(7)) + text("format")));
  writer.threads(std::vector<ThreadRecord>{{Ticks{1}, 2, 3, 4, 5, "io"}});
  EXPECT_THAT(sent[Kind::threads],
              StartsWith(list_of_one(u64(1) + u32(2) + u32(3) + u32(4) + u32(5) + text("io"))));
  writer.caught_up(PeerTicks{1});
  EXPECT_THAT(sent[Kind::caught_up], StartsWith(u64(1)));

  // These end in data of any length, so they cannot grow.
  const std::uint8_t data[] = {'x'};
  writer.packet({1, 2}, {3, 4, data, 1, 5, 6, LossReason::full, 7});
  EXPECT_EQ(sent[Kind::packet],
            u32(1) + u32(2) + u64(3) + u64(4) + u32(5) + u64(6) + u8(1) + u32(7) + "x");
  writer.kernel_subbuffers(1, 2, data);
  EXPECT_EQ(sent[Kind::kernel_subbuffers], u32(1) + u32(2) + "x");
}

TEST(ReleasedProtocol, ClockProbe) {
  EXPECT_THAT(sync::encode({1, 2, 3, 4}), StartsWith("P" + u64(1) + u32(2) + u64(3) + u64(4)));
}

}  // namespace
}  // namespace weft::remote
