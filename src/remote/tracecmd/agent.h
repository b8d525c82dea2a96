#pragma once

#include <functional>

#include "capture/options.h"
#include "remote/entrance.h"
#include "remote/tracecmd/connection.h"

// Being recorded by trace-cmd.
namespace weft::remote::tracecmd {

// Gives the clock and the kernel options that a request's arguments ask for. Throws an Error at
// anything else.
using ArgumentParser = std::function<PeerOptions(const std::vector<std::string>&)>;

// Waits for a recorder to speak, and takes its request if that is in trace-cmd's protocol. Gives
// nothing if the recorder is a weft, which then goes on in its own.
std::optional<Request> take_request(Fd& control);

// Serves one recording, and puts tracefs back. A signal ends it early; call it before any thread
// exists. Throws an Error if the recorder fails, or asks for too much.
void serve(Fd control, const Request& request, const Entrance& door, const ArgumentParser& parse);

}  // namespace weft::remote::tracecmd
