#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "dat/writer.h"
#include "event/trace.h"
#include "formats/perf/records.h"

namespace weft::perf {

// What a perf.data says about its records. A file has that around them, and a pipe among them.
class Header {
 public:
  // Each throws an Error if the bytes are damaged.
  void add_attr(Bytes stored, Bytes ids);
  void add_feature(std::uint64_t number, ByteReader in);
  void add_tracing_data(ByteReader in);
  void add_build_id(const Record& record);
  void update_event(const Record& record);

  // Of a kernel's record. Without an `attr` if it is of no known event, or too short for its own.
  Origin origin_of(const Record& record) const;
  bool is_from_this_kernel() const;  // by its host's name and its release
  std::uint64_t ring_size() const;   // at least; only the command says it

  std::endian order = std::endian::little;
  std::deque<Attr> attrs;
  std::string host, perf_version, command;
  KernelFacts kernel;
  std::uint32_t cpu_count = 0;
  std::optional<std::int64_t> to_wall;
  bool is_in_directory = false;
  // By path. perf pads them with zeros, so here none ends with one.
  std::map<std::string, std::set<std::string>, std::less<>> build_ids;
  dat::Contents tracing;  // the formats of tracepoints, which perf keeps as trace-cmd does

 private:
  void name_events(ByteReader& in);

  std::unordered_map<std::uint64_t, Attr*> by_id_;
};

inline constexpr std::int32_t kMostCpus = 8192;

std::string without_padding(std::string_view build_id);
std::string as_hex(std::string_view build_id);

}  // namespace weft::perf
