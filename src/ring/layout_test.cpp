// Released programs hold these numbers. To change one of the segment's, raise kLayoutVersion and
// keep serving the old layout. The control page and the tracepoints' structures can only grow.

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "ring/control.h"
#include "ring/counter.h"
#include "ring/description_table.h"
#include "ring/event_header.h"
#include "ring/segment.h"

#define EXPECT_PLACE(Type, member, offset, size) \
  EXPECT_EQ(Place(offsetof(Type, member), sizeof(Type::member)), Place(offset, size))

namespace weft::ring {
namespace {

using Place = std::pair<std::size_t, std::size_t>;
using Numbers = std::vector<std::int64_t>;

template <class... Values>
Numbers numbers(Values... values) {
  return {static_cast<std::int64_t>(values)...};
}

TEST(ReleasedLayout, SegmentHeader) {
  EXPECT_EQ(sizeof(Layout), 256);
  EXPECT_PLACE(Layout, magic, 0, 4);
  EXPECT_PLACE(Layout, version, 4, 4);
  EXPECT_PLACE(Layout, size, 8, 8);
  EXPECT_PLACE(Layout, token, 16, 8);
  EXPECT_PLACE(Layout, clock, 24, 4);
  EXPECT_PLACE(Layout, when_full, 28, 4);
  EXPECT_PLACE(Layout, pid_namespace, 32, 8);
  EXPECT_PLACE(Layout, descriptions_offset, 40, 8);
  EXPECT_PLACE(Layout, notes_offset, 48, 8);
  EXPECT_PLACE(Layout, rings_offset, 56, 8);
  EXPECT_PLACE(Layout, description_bytes, 64, 4);
  EXPECT_PLACE(Layout, note_count, 68, 4);
  EXPECT_PLACE(Layout, tiers, 72, 160);
  EXPECT_PLACE(Layout, extras_offset, 232, 8);
  EXPECT_PLACE(Layout, more_ids, 240, 2);
  EXPECT_PLACE(Layout, doubt_count, 242, 2);
  EXPECT_PLACE(Layout, takes_tagged_text, 244, 4);
  EXPECT_PLACE(Layout, kept_ring_size, 248, 4);
  EXPECT_PLACE(Layout, filter_bytes, 252, 4);

  EXPECT_EQ(sizeof(Tier), 32);
  EXPECT_PLACE(Tier, first_ring, 0, 4);
  EXPECT_PLACE(Tier, rings, 4, 4);
  EXPECT_PLACE(Tier, subbuffer_size, 8, 4);
  EXPECT_PLACE(Tier, subbuffers, 12, 4);
  EXPECT_PLACE(Tier, boundaries_offset, 16, 8);
  EXPECT_PLACE(Tier, data_offset, 24, 8);

  EXPECT_EQ(sizeof(Header), 56704);
  EXPECT_PLACE(Header, layout, 0, 256);
  EXPECT_PLACE(Header, generation, 256, 8);
  EXPECT_PLACE(Header, recorder, 264, 4);
  EXPECT_PLACE(Header, doorbell, 320, 4);
  EXPECT_PLACE(Header, joins, 324, 4);
  EXPECT_PLACE(Header, join_errno, 328, 4);
  EXPECT_PLACE(Header, next_note, 332, 4);
  EXPECT_PLACE(Header, ready_notes, 336, 4);
  EXPECT_PLACE(Header, used, 340, 20);
  EXPECT_PLACE(Header, next_owner_check, 360, 4);
  EXPECT_PLACE(Header, joins_with_filters, 364, 4);
  EXPECT_PLACE(Header, has_stray_ends, 368, 4);
  EXPECT_PLACE(Header, unkept, 372, 4);
  EXPECT_PLACE(Header, awaits_event, 376, 4);
  EXPECT_PLACE(Header, program_requests, 384, 4);
  EXPECT_PLACE(Header, span_requests, 388, 4);
  EXPECT_PLACE(Header, command_requests, 392, 4);
  EXPECT_PLACE(Header, commands_served, 396, 4);
  EXPECT_PLACE(Header, last_save, 400, 4);
  EXPECT_PLACE(Header, lost_no_ring, 448, 8);
  EXPECT_PLACE(Header, lost_no_ring_at, 456, 8);
  EXPECT_PLACE(Header, namespaces, 512, 2048);
  EXPECT_PLACE(Header, ring_of_cpu, 2560, 16384);
  EXPECT_PLACE(Header, rules, 18944, 32768);
  EXPECT_PLACE(Header, recording, 51712, 4096);
  EXPECT_PLACE(Header, slowest_span, 55808, 8);

  EXPECT_EQ(sizeof(Rule), 256);
  EXPECT_PLACE(Rule, kind, 0, 4);
  EXPECT_PLACE(Rule, matched, 4, 4);
  EXPECT_PLACE(Rule, longest, 8, 8);
  EXPECT_PLACE(Rule, glob, 16, 240);
}

TEST(ReleasedLayout, Tables) {
  EXPECT_EQ(sizeof(ThreadNote), 40);
  EXPECT_PLACE(ThreadNote, state, 0, 4);
  EXPECT_PLACE(ThreadNote, thread, 4, 4);
  EXPECT_PLACE(ThreadNote, time, 8, 8);
  EXPECT_PLACE(ThreadNote, vpid, 16, 4);
  EXPECT_PLACE(ThreadNote, comm, 20, 16);

  EXPECT_EQ(sizeof(Descriptions), 327688);
  EXPECT_PLACE(Descriptions, next_id, 0, 4);
  EXPECT_PLACE(Descriptions, used_bytes, 4, 4);
  EXPECT_PLACE(Descriptions, by_id, 8, 65536);
  EXPECT_PLACE(Descriptions, by_hash, 65544, 262144);

  EXPECT_EQ(sizeof(Extras), 1344);
  EXPECT_PLACE(Extras, lost_names, 0, 8);
  EXPECT_PLACE(Extras, more_ids_taken, 8, 4);

  EXPECT_EQ(sizeof(NameDoubt), 24);
  EXPECT_PLACE(NameDoubt, from, 0, 8);
  EXPECT_PLACE(NameDoubt, until, 8, 8);
  EXPECT_PLACE(NameDoubt, first, 16, 8);

  EXPECT_EQ(sizeof(Descriptions::Entry), 8);
  EXPECT_PLACE(Descriptions::Entry, id, 0, 2);
  EXPECT_PLACE(Descriptions::Entry, field_count, 2, 2);
  EXPECT_PLACE(Descriptions::Entry, text_size, 4, 4);
}

TEST(ReleasedLayout, Rings) {
  EXPECT_EQ(sizeof(Ring), 128);
  EXPECT_PLACE(Ring, commit, 0, 8);
  EXPECT_PLACE(Ring, last_time, 8, 8);
  EXPECT_PLACE(Ring, lost, 16, 8);
  EXPECT_PLACE(Ring, floor, 24, 8);
  EXPECT_PLACE(Ring, lost_at, 32, 8);
  EXPECT_PLACE(Ring, owner, 40, 4);
  EXPECT_PLACE(Ring, consumed, 64, 8);
  EXPECT_PLACE(Ring, awaited, 72, 4);

  EXPECT_EQ(sizeof(Boundary), 40);
  EXPECT_PLACE(Boundary, sequence, 0, 8);
  EXPECT_PLACE(Boundary, time, 8, 8);
  EXPECT_PLACE(Boundary, events_before, 16, 8);
  EXPECT_PLACE(Boundary, lost_before, 24, 8);
  EXPECT_PLACE(Boundary, end, 32, 8);

  EXPECT_EQ(Cursor::at(1, 2, 3).word, 0x0001'00000002'0003);
  EXPECT_EQ(kBusy, 0x800000);
  EXPECT_EQ(thread_word(1, 2), 0x01000002);
  EXPECT_EQ(header_start(kWideIdForm, 1, 0x1234), 0x1234'0000003e);
}

TEST(ReleasedLayout, ControlPage) {
  EXPECT_EQ(sizeof(ControlPage), 4096);
  EXPECT_PLACE(ControlPage, generation, 0, 8);
  EXPECT_PLACE(ControlPage, requests, 64, 4032);

  EXPECT_EQ(sizeof(AttachRequest), 24);
  EXPECT_PLACE(AttachRequest, token, 0, 8);
  EXPECT_PLACE(AttachRequest, pid_namespace, 8, 8);
  EXPECT_PLACE(AttachRequest, vpid, 16, 4);
  EXPECT_PLACE(AttachRequest, version, 20, 4);
}

TEST(ReleasedLayout, Tracepoints) {
  EXPECT_EQ(sizeof(weft_site_), 40);
  EXPECT_PLACE(weft_site_, seen, 0, 8);
  EXPECT_PLACE(weft_site_, id, 8, 8);
  EXPECT_PLACE(weft_site_, ids_with_empties, 16, 16);
  EXPECT_PLACE(weft_site_, text, 32, 8);

  EXPECT_EQ(sizeof(weft_span_site_), 88);
  EXPECT_PLACE(weft_span_site_, begin, 0, 40);
  EXPECT_PLACE(weft_span_site_, end, 40, 40);
  EXPECT_PLACE(weft_span_site_, longest, 80, 8);

  EXPECT_EQ(sizeof(weft_piece_), 24);
  EXPECT_PLACE(weft_piece_, word, 0, 8);
  EXPECT_PLACE(weft_piece_, data, 8, 8);
  EXPECT_PLACE(weft_piece_, data_size, 16, 4);
  EXPECT_PLACE(weft_piece_, word_size, 20, 2);
  EXPECT_PLACE(weft_piece_, type, 22, 2);

  EXPECT_EQ(numbers(WEFT_I8_, WEFT_I16_, WEFT_I32_, WEFT_I64_), numbers(1, 2, 3, 4));
  EXPECT_EQ(numbers(WEFT_U8_, WEFT_U16_, WEFT_U32_, WEFT_U64_), numbers(5, 6, 7, 8));
  EXPECT_EQ(numbers(WEFT_F32_, WEFT_F64_, WEFT_BOOL_, WEFT_POINTER_), numbers(9, 10, 11, 12));
  EXPECT_EQ(numbers(WEFT_CSTRING_, WEFT_STRING_VIEW_, WEFT_RAW_BYTES_), numbers(13, 14, 15));
  EXPECT_EQ(numbers(WEFT_ARRAY_OF_, WEFT_EMPTY_, kTaggedText), numbers(16, 32, 64));
}

// This does not compile if the type of one of libweft's symbols changes.
struct ReleasedSymbols {
  using Word = std::uint64_t;
  using Size = std::size_t;
  const Word** generation = &weft_generation_;
  int (*resolve)(weft_site_*, const char*) = weft_resolve_;
  Word (*write_small)(weft_site_*, Word, Word, Size, Word) = weft_write_small_;
  Word (*write)(weft_site_*, const weft_piece_*, Size, Size, std::uint32_t) = weft_write_;
  void (*end_span)(weft_span_site_*, Word) = weft_end_span_;
  void (*printf)(weft_site_*, const char*, ...) = weft_printf_;
  void (*save)() = weft_save;
};

TEST(ReleasedLayout, Values) {
  EXPECT_EQ(numbers(WhenFull::discard, WhenFull::block, WhenFull::overwrite), numbers(0, 1, 2));
  EXPECT_EQ(numbers(kCpuTier, kSharedTier, kSmallTier, kMediumTier, kLargeTier),
            numbers(0, 1, 2, 3, 4));
  EXPECT_EQ(numbers(ThreadNote::free, ThreadNote::claimed, ThreadNote::ready), numbers(0, 1, 2));
  EXPECT_EQ(numbers(Rule::none, Rule::include, Rule::exclude, Rule::save_on), numbers(0, 1, 2, 3));
  EXPECT_EQ(numbers(kRecorderLockByte, kProgramLockByte), numbers(0, 1));
  EXPECT_EQ(kCycleCounter, -1);
  EXPECT_EQ(numbers(kSlack, kLargestSubbuffer, kLargestPayload), numbers(16, 256 << 10, 64 << 10));
  EXPECT_EQ(numbers(Descriptions::kMostFields, Descriptions::kLongestText, Descriptions::kNoId),
            numbers(33, 4096, 0xffff));
  EXPECT_EQ(numbers(kCompactIds, kWideIdForm, kFullTimeForm, kTimeBits), numbers(30, 30, 31, 27));
  EXPECT_EQ(numbers(kCompactHeaderSize, kWideHeaderSize, kFullHeaderSize), numbers(8, 10, 15));
  EXPECT_EQ(numbers(kTooBigId, kUndescribedId, kNoSpanThread), numbers(0xffff, 0xfffe, 0xffffffff));
}

TEST(ReleasedLayout, Names) {
  EXPECT_EQ(kSegmentMagic, 0x74666577);
  EXPECT_EQ(kLayoutVersion, 1);
  EXPECT_STREQ(kSharedDirectory, "/dev/shm");
  EXPECT_STREQ(kSegmentVariable, "WEFT_SEGMENT");
  EXPECT_STREQ(kSegmentPrefix, "weft-rings-");
  EXPECT_STREQ(kPidSocketSuffix, ".pids");
  EXPECT_STREQ(kControlPrefix, "weft-");
  EXPECT_STREQ(kControlFile, "control");
}

}  // namespace
}  // namespace weft::ring
