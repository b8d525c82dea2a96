#pragma once

#include <memory>

#include "capture/peers/peer.h"
#include "remote/address.h"
#include "remote/tracecmd/messages.h"

// Recording trace-cmd's agent.
namespace weft::remote::tracecmd {

// What a recorder says first, before it knows whose agent listens.
struct Opening {
  Request request;
  std::string clock;
  // Why trace-cmd could not do as planned. The request then makes it end the session.
  std::string objection;
};

Opening opening_for(const PeerPlan& plan, const Address& address);

// Sends the request, and returns whether a weft answers it. Nothing is read from `control`.
bool reaches_weft(Fd& control, const Opening& opening, int cancel);

// For when it does not.
std::unique_ptr<Peer> make_peer(PeerPlan plan, Address address, Opening opening, Fd control);

}  // namespace weft::remote::tracecmd
