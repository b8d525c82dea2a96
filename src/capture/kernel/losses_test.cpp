#include "capture/kernel/losses.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace weft {
namespace {

const kevent::SubbufferLayout kLayout{.size = 256};
constexpr std::uint64_t kRecordsInFull = 12;

// Twelve records fill it to the last byte, which leaves no room for a count.
void add_subbuffer(std::vector<std::uint8_t>& to, std::uint64_t& time, std::uint64_t lost,
                   bool stores_count) {
  kevent::SubbufferBuilder builder(kLayout);
  if (lost != 0) builder.mark_loss(stores_count ? std::optional(lost) : std::nullopt);
  const std::uint8_t payload[16] = {};
  while (builder.add({time, payload})) ++time;
  const Bytes bytes = builder.finish();
  to.insert(to.end(), bytes.begin(), bytes.end());
}

// Times count the events, lost ones too, so each must follow the last by one more than the loss.
bool counts_are_exact(Bytes subbuffers, std::uint64_t end) {
  std::uint64_t expected = 0;
  for (std::size_t at = 0; at < subbuffers.size(); at += kLayout.size) {
    kevent::RecordCursor cursor(subbuffers.subspan(at, kLayout.size), kLayout);
    expected += cursor.lost().value_or(0);
    for (kevent::Record record; cursor.next(record);) {
      if (record.time != expected++) return false;
    }
  }
  return expected == end;
}

TEST(LossLedger, GivesEachGapItsCount) {
  EXPECT_TRUE(rc::check([] {
    LossLedger ledger(kLayout);
    std::vector<std::uint8_t> spool;
    std::uint64_t time = 0;
    std::uint64_t overrun = 0;
    for (int batches = *rc::gen::inRange(1, 8); batches > 0; --batches) {
      std::vector<std::uint8_t> batch;
      const int without_count = *rc::gen::inRange(0, 4);
      for (int index = 0; index < 3; ++index) {
        const auto lost = *rc::gen::element<std::uint64_t>(0, 0, 1, 77, 1 << 20);
        add_subbuffer(batch, time += lost, lost, index != without_count);
        overrun += lost;
      }
      if (ledger.owes(overrun)) batch = ledger.settle(batch, overrun);
      spool.insert(spool.end(), batch.begin(), batch.end());
    }
    RC_ASSERT(ledger.counted() == overrun);
    RC_ASSERT(counts_are_exact(spool, time));
  }));
}

TEST(LossLedger, KeepsTheSumWhenGapsCannotBeToldApart) {
  std::vector<std::uint8_t> batch;
  std::uint64_t time = 0;
  add_subbuffer(batch, time, 1, false);
  add_subbuffer(batch, time, 1, false);
  LossLedger ledger(kLayout);
  EXPECT_EQ(ledger.settle(batch, 101).size(), 4 * kLayout.size);
  EXPECT_EQ(ledger.counted(), 101);
}

TEST(LossLedger, CountsWhatAKilledReaderTook) {
  std::vector<std::uint8_t> batch;
  std::uint64_t time = 50;
  add_subbuffer(batch, time, 0, false);
  LossLedger ledger(kLayout);
  ledger.resume(7, 50);
  ASSERT_TRUE(ledger.owes(7));
  EXPECT_TRUE(counts_are_exact(ledger.settle(batch, 7), 50 + kRecordsInFull));
  EXPECT_FALSE(ledger.owes(7));
}

TEST(LossLedger, PutsOverrunsAfterAKillAtTheKernelsMark) {
  for (const bool stores_count : {true, false}) {
    const std::uint64_t taken = stores_count ? 24 : 0;
    std::vector<std::uint8_t> batch;
    std::uint64_t time = taken;
    add_subbuffer(batch, time, 0, false);
    add_subbuffer(batch, time += 900, 900, stores_count);
    LossLedger ledger(kLayout);
    ledger.resume(1000, taken + 900);
    EXPECT_TRUE(counts_are_exact(ledger.settle(batch, 1000), time));
    EXPECT_EQ(ledger.counted(), 1000);
  }
}

}  // namespace
}  // namespace weft
