#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ctf/packet_index.h"
#include "ctf/stream_reader.h"

namespace weft::ctf {

// One trace, in one directory or in several that share its UUID.
class CtfTrace final : public Trace {
 public:
  // `relative_path` leads from the directory that was searched to the first of `directories`.
  CtfTrace(Metadata metadata, const std::vector<std::string>& directories,
           const std::string& relative_path, Problems& problems);

  const std::vector<const EventType*>& types() const override { return plan_.types(); }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions& time) const override;
  std::string describe() const override;
  std::optional<std::int64_t> time_of(std::uint64_t raw, const TimeOptions& time) const override;
  bool notices_cuts() const override;

  const Metadata& metadata() const { return plan_.metadata(); }
  const std::vector<std::string>& directories() const { return directories_; }

 private:
  void find_streams(const std::vector<std::string>& directories);
  void add_absent_stream(const ShortFile& file);
  void name_streams();
  void describe_clock();

  TracePlan plan_;
  Problems& problems_;
  std::vector<std::string> directories_;
  std::string relative_path_;
  std::vector<StreamFiles> streams_;
};

}  // namespace weft::ctf
