#include "remote/request.h"

#include <gtest/gtest.h>

#include <functional>

#include "base/error.h"

namespace weft::remote {
namespace {

using Buffer = ftrace::BufferSettings;

Request through_the_wire(const Request& request) {
  return decode_request(bytes_of(encode_request(request)));
}

Request with(const Buffer& buffer) {
  Request request{.clock = "mono"};
  request.kernel.ftrace.buffers = {buffer};
  return request;
}

Request with_trigger(const std::string& trigger) {
  return with({.events = {{.pattern = "sched_switch", .triggers = {trigger}}}});
}

TEST(Request, TracingOptionsArrive) {
  Request sent = with({.name = "disk.io",
                       .events = {{.pattern = "sched:*",
                                   .filter = "comm ~ \"a b\"",
                                   .triggers = {"stacktrace:3 if pid > 1"}}},
                       .tracer = "function",
                       .functions = {"ext4_*", ":mod:kvm"},
                       .pids = {7},
                       .size_kb = 100});
  sent.program = {.includes = {"http:*"}, .save_on = {{"db:*", 5000}}, .memory = 1 << 20};
  const Request got = through_the_wire(sent);
  const Buffer& buffer = got.kernel.ftrace.buffers.at(0);
  EXPECT_EQ(buffer.events.at(0).filter, "comm ~ \"a b\"");
  EXPECT_EQ(buffer.functions.at(1), ":mod:kvm");
  EXPECT_EQ(got.program.save_on.at(0).longer_than_ns, 5000);
  EXPECT_EQ(encode_request(got), encode_request(sent));
}

TEST(Request, CommandsAndPathsAreRefused) {
  for (const char* trigger : {"hist:keys=pid", "snapshot", "!traceoff", "enable_hist:a:b",
                              " hist:keys=pid", "traceon\nhist:keys=pid", ""}) {
    EXPECT_THROW(through_the_wire(with_trigger(trigger)), Error) << trigger;
  }
  for (const char* function : {"schedule:dump", "a:mod:b c:dump", "a:dump:mod:b", "a\nb:dump"}) {
    EXPECT_THROW(through_the_wire(with({.functions = {function}})), Error) << function;
    EXPECT_THROW(through_the_wire(with({.skipped_functions = {function}})), Error) << function;
  }
  for (const char* name : {"..", "../../x", "a/b", "weft-1"}) {
    EXPECT_THROW(through_the_wire(with({.name = name})), Error) << name;
  }
  EXPECT_THROW(through_the_wire(with({.trace_options = {"../trace_marker"}})), Error);
  EXPECT_THROW(
      through_the_wire(with({.tracer = "function", .trace_options = {"func_stack_trace"}})), Error);
  EXPECT_THROW(through_the_wire(with({.size_kb = 1ULL << 40})), Error);
  EXPECT_THROW(through_the_wire({.clock = "../x"}), Error);
}

TEST(Request, WhatWouldOverwhelmTheMachineIsRefused) {
  const auto with_stacks = [](const char* function) {
    return with(
        {.tracer = "function", .functions = {"ksys_sync", function}, .function_stacks = true});
  };
  for (const char* function : {"*", "*_*", "*e*", "!ksys_sync", "[a-z]*"})
    EXPECT_THROW(through_the_wire(with_stacks(function)), Error) << function;
  EXPECT_NO_THROW(through_the_wire(with_stacks("vfs_*")));
  Request greedy = with({});
  greedy.program.memory = 1ULL << 50;
  EXPECT_THROW(through_the_wire(greedy), Error);
}

// The first release's request lacks two flags, and the sizes of the filters and of --keep.
constexpr std::size_t kLaterBytes = 10;

TEST(Request, OneThatIsCutShortIsRefused) {
  const std::string whole = encode_request(with_trigger("traceoff"));
  for (std::size_t size = 0; size < whole.size() - kLaterBytes; ++size)
    EXPECT_THROW(decode_request(bytes_of(whole).first(size)), Error) << size;
}

TEST(Request, AReleasedRecorderGetsNoNewTypes) {
  const std::string whole = encode_request(with_trigger("traceoff"));
  EXPECT_FALSE(decode_request(bytes_of(whole)).program.first_release_types);
  EXPECT_TRUE(decode_request(bytes_of(whole).first(whole.size() - kLaterBytes))
                  .program.first_release_types);
}

}  // namespace
}  // namespace weft::remote
