#pragma once

#include <array>
#include <functional>
#include <memory>

#include "model/traffic.h"

// Turn events into transfers. There is one for the helper library's, and one for a kernel's.
namespace weft {

class TransferReader {
 public:
  // Transfers come about in time order.
  using Take = std::function<void(const Transfer&)>;
  using Names = std::map<std::uint64_t, std::string>;

  virtual ~TransferReader() = default;
  virtual void add(const Event& event) = 0;
  // Gives the transfers their final streams, drops those that have none, and names the streams.
  virtual void finish(std::vector<Transfer>& /*transfers*/, Names& /*names*/) {}
};

bool has_helper_traffic(const Part& part);
std::unique_ptr<TransferReader> read_helper_traffic(const Timeline& timeline,
                                                    ThreadDirectory& directory,
                                                    TransferReader::Take take);
// If the event gives the endpoints of the transfer's connection.
std::string endpoints_in(const Timeline& timeline, const Event& event, const Transfer& transfer);

// Its offsets count from where reading began, so they differ between the two ends of a stream.
bool has_kernel_traffic(const Part& part);
// A trace may describe such events and hold none. Looking for one is much quicker than reading.
bool may_have_kernel_transfers(const Part& part, std::int64_t from, std::int64_t to,
                               const Progress& progress);
std::unique_ptr<TransferReader> read_kernel_traffic(const Timeline& timeline,
                                                    ThreadDirectory& directory,
                                                    TransferReader::Take take);

// An IPv6 address, as which an IPv4 one is mapped, and a port. Both are in network order.
using Endpoint = std::array<std::uint8_t, 18>;
std::string describe_connection(const Endpoint& own, const Endpoint& other);

// Keeps a stream apart from those of other machines, unless it may lead to one.
std::uint64_t stream_on(const Timeline& timeline, std::size_t machine, std::uint64_t stream);

// What a thread last waited for.
struct LastWait {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  bool is_alone = false;

  // A wait for one stream is over with its first transfer. One for many serves a whole turn.
  void pass_to(Transfer& transfer) {
    if (!transfer.is_send || !is_alone) {
      transfer.wait_begin = begin;
      transfer.wait_end = end;
      transfer.waited_alone = is_alone;
    }
    if (is_alone) *this = {};
  }
};

}  // namespace weft
