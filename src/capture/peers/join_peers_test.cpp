#include "capture/peers/join_peers.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <utility>

#include "base/file.h"
#include "dat/reader.h"
#include "dat/writer.h"
#include "event/time_range.h"
#include "kevent/subbuffer.h"

namespace weft {
namespace {

void write_one_event(const std::string& path, std::uint64_t time) {
  kevent::SubbufferBuilder builder({});
  std::uint8_t record[8] = {};
  store<std::uint16_t>(record, 5);
  builder.add({time, record});
  dat::Contents contents{.cpu_count = 2};
  contents.header_page =
      "field: local_t commit; offset:8; size:8;\nfield: char data; offset:16; size:4080;\n";
  contents.systems = {
      {"test", {"name: ev\nID: 5\nfield:int common_pid; offset:4; size:4; signed:1;\n"}}};
  const auto once = [rest = builder.finish()]() mutable { return std::exchange(rest, Bytes()); };
  contents.buffers = {{.clock = "mono", .cpus = {{0, once}}}};
  dat::write_trace(path, contents);
}

TEST(JoinPeers, AGuestsFirstEventIsNotBeforeTheOriginInItsOwnFile) {
  constexpr PeerTicks kFirst{990};
  // The shorter list gains a sample in the file, which changes how it rounds.
  const ShiftTable table{
      .flags = ShiftTable::kInterpolate,
      .cpus = {{{PeerTicks{1000}, 0}, {PeerTicks{1010}, 1}},
               {{PeerTicks{1000}, 0}, {PeerTicks{1500}, 50}, {PeerTicks{2000}, 100}}}};
  const ShiftTable stated = portable_table(table, 2, kFirst);
  ASSERT_EQ(table.for_cpu(0).to_recorder(kFirst), Ticks{990});
  ASSERT_EQ(stated.for_cpu(0).to_recorder(kFirst), Ticks{989});

  const std::string directory = fmt::format("{}join{}", testing::TempDir(), ::getpid());
  const std::string guest = peer_directory(directory, "guest");
  for (const std::string& path : {directory, directory + kPeersDirectory, guest})
    make_directory(path);
  write_one_event(guest + kKernelFile, static_cast<std::uint64_t>(kFirst));
  const std::vector<PeerRecord> peers{{"guest", {.protocol = "ptp", .table = table}}};
  EXPECT_TRUE(join_peers(directory, {.name = "mono", .anchor = Ticks{900}}, peers).empty());

  Problems problems([](const std::string& message) { ADD_FAILURE() << message; });
  EXPECT_EQ(peek_first_time(*dat::open_trace(guest + kKernelFile, problems), {}), 0);
  remove_tree(directory);
}

}  // namespace
}  // namespace weft
