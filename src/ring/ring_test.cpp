#include <fnmatch.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>
#include <vector>

#include "ring/glob.h"
#include "ring/reader.h"
#include "ring/writer.h"

namespace weft::ring {
namespace {

constexpr std::uint32_t kSubbufferSize = 256;
constexpr std::uint32_t kThread = 77;

// A ring with its writer and reader. An event is its number, a length, and that many bytes.
class Bench {
 public:
  Bench(std::uint32_t subbuffers, WhenFull when_full, std::uint64_t first_sequence)
      : data_(std::size_t{subbuffers} * kSubbufferSize),
        boundaries_(2 * std::size_t{subbuffers}),
        view_{&ring_,
              data_.data(),
              boundaries_.data(),
              subbuffers * kSubbufferSize,
              kSubbufferSize - 1,
              subbuffers},
        when_full_(when_full),
        reader_(view_, when_full, {.sequence = first_sequence}) {
    ring_.commit = view_.start_of(first_sequence).word;
    ring_.consumed = first_sequence;
    view_.boundary(view_.start_of(first_sequence)).sequence = first_sequence;
  }

  void write(std::uint32_t id, std::uint8_t length, std::uint64_t pause) {
    now_ += pause;
    const std::vector<std::uint8_t> filler(length, static_cast<std::uint8_t>(written_.size()));
    const weft_piece_ piece{written_.size() | std::uint64_t{length} << 32, filler.data(), length, 5,
                            0};
    written_.push_back({id, 0, now_});
    for (;;) {
      const Step step = try_append(
          view_, when_full_, {id, kThread, &piece, 1, 5U + length}, [this] { return now_; },
          commit_alone);
      if (step.outcome == Step::full) ++ring_.lost;
      if (step.outcome == Step::full || step.outcome == Step::written) return;
    }
  }

  // Every event must be the next one that no loss accounts for.
  void read(int runs) {
    const Head head = reader_.find_head();
    std::uint8_t buffer[kSubbufferSize + kFullHeaderSize] = {};
    for (std::optional<Run> run; runs-- > 0 && (run = reader_.read(head, buffer));) {
      RC_ASSERT(!run->follows_damage);
      next_ += run->lost + run->overwritten;
      time_ = run->base_time.value_or(time_);
      const std::uint8_t* at = buffer;
      for (std::uint32_t i = 0; i < run->events; ++i) at = check_event(at);
      RC_ASSERT(at == buffer + run->size);
    }
    reader_.release();
  }

  void check_total() {
    read(1000);
    RC_ASSERT(next_ + reader_.take_last_losses(reader_.find_head()) == written_.size());
  }

 private:
  const std::uint8_t* check_event(const std::uint8_t* at) {
    const EventHeader header = decode_header(at, time_);
    std::uint32_t words[2];
    std::memcpy(words, at + header.size - 4, sizeof words);
    RC_ASSERT(words[0] == kThread && words[1] == next_);
    RC_ASSERT(header.id == written_[next_].id && header.time == written_[next_].time);
    const std::uint8_t length = at[header.size + 4];
    at += header.size + 5;
    RC_ASSERT(std::count(at, at + length, static_cast<std::uint8_t>(next_)) == length);
    time_ = header.time;
    ++next_;
    return at + length;
  }

  Ring ring_{};
  std::vector<std::uint8_t> data_;
  std::vector<Boundary> boundaries_;
  View view_;
  WhenFull when_full_;
  Reader reader_;
  std::vector<EventHeader> written_;
  std::uint64_t now_ = 1ULL << 40;
  std::uint64_t time_ = 0;
  std::uint64_t next_ = 0;
};

RC_GTEST_PROP(Ring, EveryEventIsReadOrCountedInItsPlace,
              (std::uint32_t seed, bool overwrite, bool near_lap_wrap)) {
  std::mt19937 random(seed);
  const std::uint32_t subbuffers = 2 + random() % 5;
  Bench bench(subbuffers, overwrite ? WhenFull::overwrite : WhenFull::discard,
              near_lap_wrap ? 65536 * subbuffers - 3 : 0);
  constexpr std::uint64_t kWrap = 1 << kTimeBits;
  constexpr std::uint64_t kPauses[] = {0, 1, 50, 1000, kWrap - 1, kWrap, kWrap + 1, 5 * kWrap};
  constexpr std::uint32_t kIds[] = {0, 1, 29, 30, 31, 1000, kTooBigId};
  for (int step = 0; step < 600; ++step) {
    bench.write(kIds[random() % std::size(kIds)], random() % 4 == 0 ? random() % 200 : 3,
                kPauses[random() % std::size(kPauses)]);
    if (random() % 20 == 0) bench.read(1 + static_cast<int>(random() % 6));
  }
  bench.check_total();
}

TEST(EventHeader, EachFormHasItsSize) {
  std::uint8_t bytes[kFullHeaderSize];
  EXPECT_EQ(encode_header(bytes, 29, 100, 50, kThread), 8);
  EXPECT_EQ(bytes[0], 29 | (100 & 7) << 5);
  EXPECT_EQ(encode_header(bytes, 30, 100, 50, kThread), 10);
  EXPECT_EQ(encode_header(bytes, 0, 50 + (1 << kTimeBits), 50, kThread), 15);
}

RC_GTEST_PROP(Glob, AgreesWithTheShell, ()) {
  const auto join = [](const std::vector<std::string>& choices) {
    std::string text;
    for (int count = *rc::gen::inRange(0, 6); count > 0; --count)
      text += *rc::gen::elementOf(choices);
    return text;
  };
  for (int i = 0; i < 50; ++i) {
    const std::string glob = join({"a", "b", ":", "*", "*", "?", "[ab]", "[!a]", "[a-c]"});
    const std::string name = join({"a", "b", "c", ":"});
    RC_ASSERT(matches_glob(glob.data(), glob.size(), name.data(), name.size()) ==
              (fnmatch(glob.c_str(), name.c_str(), 0) == 0));
  }
}

}  // namespace
}  // namespace weft::ring
