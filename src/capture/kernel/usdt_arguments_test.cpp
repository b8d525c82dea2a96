#include "capture/kernel/usdt_arguments.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

TEST(UsdtArguments, OperandsOfBothArchitectures) {
  const std::pair<const char*, const char*> cases[] = {{"8@%rdi", "%di:u64"},
                                                       {"-4@%ebp", "%bp:s32"},
                                                       {"1@%al", "%ax:u8"},
                                                       {"-1@%sil", "%si:s8"},
                                                       {"2@%r12w", "%r12:u16"},
                                                       {"-4@112(%rsp)", "+112(%sp):s32"},
                                                       {"8@-8(%r8)", "-8(%r8):u64"},
                                                       {"4@(%rax)", "+0(%ax):u32"},
                                                       {"-4@$-5", "\\-5:s32"},
                                                       {"8f@%rax", "%ax:x64"},
                                                       {"8@x19", "%x19:u64"},
                                                       {"8@x30", "%lr:u64"},
                                                       {"-4@[sp,12]", "+12(%sp):s32"},
                                                       {"8@[x1]", "+0(%x1):u64"},
                                                       {"4@7", "\\7:u32"}};
  for (const auto& [usdt, uprobe] : cases) EXPECT_EQ(uprobe_argument(usdt, false), uprobe);
  EXPECT_EQ(uprobe_argument("8@16(%rbx)", true), "+0(+16(%bx)):string");
}

TEST(UsdtArguments, WhatCannotBeFetchedIsRefused) {
  for (const char* usdt : {"8@(%rax,%rdx,8)", "4@count(%rip)", "8@8(%rip)", "1@%ah", "8f@%xmm0",
                           "16@%rax", "8@[x1,x2]", "8@", "", "8@%rax\n-:other"}) {
    EXPECT_EQ(uprobe_argument(usdt, false), std::nullopt) << usdt;
  }
}

}  // namespace
}  // namespace weft
