#include "remote/tracecmd/messages.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "base/error.h"
#include "remote/tracecmd/arguments.h"

namespace weft::remote::tracecmd {
namespace {

using namespace std::string_literals;

Message only_message(const std::string& bytes) {
  Bytes input = bytes_of(bytes);
  Message message = take_message(input).value_or(Message{Command::not_supported});
  EXPECT_TRUE(input.empty());
  return message;
}

const Request kRequest{0x1122334455667788, {"-C", "local", "-e", "sched"}, {"ptp"}};
const Response kResponse{4096, 7, "kvm", 0x80000001, {1500, 0xfffffffe}};

TEST(TraceCmdMessages, ARequestHasTraceCmdsBytes) {
  const std::string bytes =
      "\0\0\0\x47\0\0\0\6\0\0\0\x10"
      "\0\0\0\0\0\0\0\0\x11\x22\x33\x44\x55\x66\x77\x88"
      "\0\0\0\0\0\0\0\x16\0\0\0\4-C\0local\0-e\0sched\0"
      "\0\0\0\1\0\0\0\5ptp\0\0"s;
  EXPECT_EQ(encode(to_message(kRequest)), bytes);
  EXPECT_EQ(decode_request(only_message(bytes)), kRequest);
}

TEST(TraceCmdMessages, WhatANewerPeerAddsIsSkipped) {
  Message message = to_message(kRequest);
  message.fixed += "more";
  message.tail += "\0\0\0\x09\0\0\0\2hi"s;
  EXPECT_EQ(decode_request(only_message(encode(message))), kRequest);
}

TEST(TraceCmdMessages, VsockPortsUseAll32Bits) {
  const Message message = to_message(kResponse);
  EXPECT_EQ(message.tail, "1500\0"s + "4294967294\0"s);
  EXPECT_EQ(decode_response(message), kResponse);
}

TEST(TraceCmdMessages, AMessageIsTakenOnlyWhenWhole) {
  const std::string bytes = encode(to_message(kResponse));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    Bytes input = bytes_of(bytes).first(size);
    EXPECT_FALSE(take_message(input));
    EXPECT_EQ(input.size(), size);
  }
}

TEST(TraceCmdMessages, ABadHeaderIsRefusedWithoutWaitingForTheRest) {
  for (const std::string& header : {"\0\0\x20\1\0\0\0\3\0\0\0\0"s, "\0\0\0\x0b\0\0\0\3\0\0\0\0"s,
                                    "\0\0\0\x10\0\0\0\3\0\0\0\5"s, "GET / HTTP/1"s}) {
    Bytes input = bytes_of(header);
    EXPECT_THROW(take_message(input), Error);
  }
}

// Any exception but an Error fails it, as does a sanitizer's finding.
RC_GTEST_PROP(TraceCmdMessages, ADamagedResponseIsRefusedOrMeansWhatItSays, ()) {
  std::string bytes = encode(to_message(kResponse));
  for (int left = *rc::gen::inRange(1, 4); left > 0; --left)
    bytes[*rc::gen::inRange<std::size_t>(0, bytes.size())] = *rc::gen::arbitrary<char>();
  Response response;
  try {
    Bytes input = bytes_of(bytes);
    response = decode_response(take_message(input).value_or(Message{}));
  } catch (const Error&) {
    return;
  }
  RC_ASSERT(decode_response(to_message(response)) == response);
}

RC_GTEST_PROP(TraceCmdMessages, ARequestComesBackTheSame, (std::uint64_t id, bool is_from_weft)) {
  const auto word = rc::gen::resize(20, rc::gen::nonEmpty<std::string>());
  const auto words = rc::gen::container<std::vector<std::string>>(word);
  const Request request{id, *words, *words, is_from_weft};
  RC_ASSERT(decode_request(only_message(encode(to_message(request)))) == request);
}

TEST(TraceCmdArguments, ExclusionsComeLastAndFiltersFollowTheirEvents) {
  KernelOptions options;
  options.ftrace.buffers[0] = {.events = {{.pattern = "sched:sched_stat*", .excluded = true},
                                          {.pattern = "ipi", .optional = true},
                                          {.pattern = "sched", .filter = "pid > 1"}},
                               .size_kb = 64};
  EXPECT_THAT(arguments_for(options, "mono"),
              testing::ElementsAre("-C", "mono", "-i", "-b", "64", "-e", "ipi", "-e", "sched", "-f",
                                   "pid > 1", "-v", "-e", "sched:sched_stat*"));
}

}  // namespace
}  // namespace weft::remote::tracecmd
