#include "model/stacks.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

Frame at(const char* function, std::uint32_t line) {
  return {function, "a.cpp", "a", line};
}

TEST(Stacks, TheMainOneEndsAtTheDeepestFunctionWithMostOfTheTime) {
  StackTally tally;
  tally.add({at("parse", 1), at("serve", 10), at("main", 20)}, 45);
  tally.add({at("render", 2), at("serve", 11), at("main", 20)}, 30);
  tally.add({at("render", 3), at("serve", 11), at("main", 20)}, 5);
  tally.add({at("log", 4), at("serve", 12), at("main", 20)}, 20);
  EXPECT_EQ(tally.main_stack().first, (Stack{at("serve", 10), at("main", 20)}));
  tally.add({at("copy", 5), at("render", 2), at("serve", 11), at("main", 20)}, 40);
  EXPECT_EQ(tally.main_stack().first, (Stack{at("render", 2), at("serve", 11), at("main", 20)}));
  EXPECT_EQ(tally.main_stack().second, 75);
}

TEST(Stacks, ACallerOfLibcGetsOnlyItsOwnTime) {
  const Frame sleep{"nanosleep", "", "libc.so.6"};
  StackTally tally;
  tally.add({sleep, at("retry", 1), at("main", 20)}, 60);
  tally.add({sleep, at("poll", 2), at("main", 21)}, 40);
  EXPECT_EQ(tally.main_stack(), std::pair(Stack{sleep, at("retry", 1), at("main", 20)}, 60L));
}

TEST(Stacks, ARecursionIsOnePlace) {
  StackTally tally;
  Stack stack{at("match", 3)};
  for (int depth = 0; depth < 9; ++depth) {
    stack.push_back(at("match", 7));
    tally.add(stack, 10);
  }
  tally.add({at("match", 4)}, 25);
  EXPECT_EQ(tally.main_stack().first.at(0), at("match", 3));
}

TEST(Stacks, WithNothingInCommonThereIsNoMainOne) {
  StackTally tally;
  tally.add({at("a", 1)}, 10);
  tally.add({at("b", 1)}, 10);
  EXPECT_TRUE(tally.main_stack().first.empty());
}

TEST(Stacks, TheOwnFrameIsPastTheRuntime) {
  const Stack stack{{"__lll_lock_wait", "", "libc.so.6"},
                    {"std::mutex::lock", "/usr/include/c++/12/bits/std_mutex.h", "a", 100},
                    at("Cache::get", 41)};
  EXPECT_EQ(own_frame(stack), at("Cache::get", 41));
  EXPECT_EQ(own_frame({stack[0], stack[1]}), stack[0]);
}

TEST(Stacks, OnlyRustsCoreIsARuntime) {
  EXPECT_TRUE(is_of_runtime({"core::hint::spin_loop", "/rustc/core/src/hint.rs", "a", 1}));
  EXPECT_TRUE(is_of_runtime({"core::ops::function::FnOnce::call_once", "", "a"}));
  EXPECT_FALSE(is_of_runtime(at("core::Engine::crunch", 1)));
  EXPECT_FALSE(is_of_runtime({"core::Engine::crunch", "", "a"}));
}

}  // namespace
}  // namespace weft
