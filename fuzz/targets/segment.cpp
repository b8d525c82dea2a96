// The shared memory, as `recover` finds it. Whatever is in it, the recording must come out valid.
// An input is the clock's first reading, then patches to a file of zeros: offset, size, bytes.

#include <fcntl.h>

#include <cstdlib>

#include "base/error.h"
#include "capture/programs/recover.h"
#include "fuzz/harness.h"

namespace {

using namespace weft;

constexpr std::uint32_t kFileSize = 4 << 20;
constexpr std::size_t kPatchHeader = 5;

void apply_patches(const std::string& path, Bytes patches) {
  const File file(path, O_WRONLY | O_CREAT);
  file.resize(kFileSize);
  while (patches.size() > kPatchHeader) {
    const std::size_t size = std::min<std::size_t>(patches[4], patches.size() - kPatchHeader);
    file.write_at(load<std::uint32_t>(patches.data()) % kFileSize,
                  patches.subspan(kPatchHeader, size));
    patches = patches.subspan(kPatchHeader + size);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < sizeof(Ticks)) return 0;
  const std::string& directory = fuzz::fresh_directory();
  const std::string path = directory + ".rings";
  apply_patches(path, Bytes(data, size).subspan(sizeof(Ticks)));
  std::unique_ptr<SegmentFile> segment;
  try {
    segment = SegmentFile::open(path);
  } catch (const Error&) {
    return 0;
  }
  segment->close();
  const Manifest manifest{
      .finished = true,
      .cpu_count = 2,
      .clock = {.name = "mono", .anchor = Ticks{load<std::uint64_t>(data) % (1ULL << 60)}},
      .has_programs = true};
  recover_program_events(segment.get(), directory, manifest, 0);
  write_manifest(directory, manifest);
  if (!fuzz::read_trace(directory, size % 5)) std::abort();
  return 0;
}
