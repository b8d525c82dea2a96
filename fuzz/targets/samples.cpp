// The content of a chunk of samples. It is compressed here, since a fuzzer cannot forge a checksum.

#include <zstd.h>

#include "analysis/profile.h"
#include "base/error.h"
#include "fuzz/harness.h"
#include "render/folded.h"
#include "render/profile.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  std::string packed(ZSTD_compressBound(size), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), data, size, 1));
  std::string chunk = "wsmp" + std::string(20, '\0') + packed;
  weft::store<std::uint32_t>(&chunk[4], packed.size());
  weft::store<std::uint64_t>(&chunk[16], INT64_MAX);
  weft::Profile profile;
  profile.sampled.add(weft::bytes_of(chunk), {});
  weft::profile_as_folded(profile);
  weft::profile_as_text(profile, true);
  return 0;
} catch (const weft::Error&) {
  return 0;
}
