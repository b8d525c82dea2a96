#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ctf/export/field_writer.h"
#include "ctf/metadata.h"
#include "event/event.h"

namespace weft::ctf {

// Writes the packets of one exported stream. It holds no descriptor between calls.
class StreamWriter {
 public:
  struct Identity {
    std::string path;
    Uuid uuid;
    std::uint64_t stream_class;
    std::uint64_t id;
    bool has_times;
  };

  // The classes of what it writes. `clock` is empty for a stream without times.
  static FieldClass packet_header();
  static FieldClass packet_context(const std::string& clock);
  static FieldClass event_header(const std::string& clock);

  // `context` is the fields that follow packet_context()'s, until events bring their own.
  StreamWriter(Identity identity, std::string context, std::uint64_t context_spare_bits);

  // Times are clock values.
  void add_event(std::uint64_t time, std::uint32_t id, const FieldWriter& body,
                 const FieldWriter& context);
  void add_loss(std::uint64_t time, std::uint64_t until, const Loss& loss, bool is_final);
  // Ends the open packet; what follows is not before `next_time`.
  void flush(std::uint64_t next_time);

  std::uint64_t last_time() const { return last_time_; }
  std::size_t buffered() const { return events_.size(); }

 private:
  struct OpenLoss {
    LossReason reason;
    std::uint64_t until;
    // Readers put a counted loss before the packet's end, and a missing packet before its begin.
    bool counted;
    bool is_final;
  };

  void write_packet(std::uint64_t begin, std::uint64_t end);

  Identity identity_;
  std::string context_;
  std::string events_;
  std::uint64_t spare_bits_ = 0;
  std::uint64_t context_spare_bits_;
  std::optional<std::uint64_t> begin_;  // of the open packet
  std::optional<OpenLoss> note_;
  std::uint64_t last_time_ = 0;
  std::uint64_t sequence_ = 0;
  std::uint64_t discarded_ = 0;
};

}  // namespace weft::ctf
