#pragma once

#include <cstdint>
#include <vector>

#include "capture/programs/catalog.h"
#include "capture/programs/run_check.h"

namespace weft {

// An annex numbers its events' types and its pid namespaces by itself. This gives its events the
// numbers of the main segment, whose tables outlast a recorder, so `recover` gives the same ones.
class AnnexTranslator {
 public:
  AnnexTranslator(const SegmentFile& annex, const SegmentFile& main)
      : annex_(annex), main_(main), catalog_(annex) {}

  // Rewrites a run in place; it needs kRunSlack. The run is still to be checked.
  Verdict translate(std::uint8_t* data, std::size_t size);

 private:
  Verdict learn(std::uint32_t id);

  const SegmentFile& annex_;
  const SegmentFile& main_;
  Catalog catalog_;
  std::vector<std::uint16_t> main_ids_;  // by the annex's id
};

}  // namespace weft
