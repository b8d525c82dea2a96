#include "cli/peer_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "capture/session/machine.h"
#include "cli/kernel_options.h"
#include "cli/record_options.h"
#include "recording/peers.h"
#include "remote/address.h"

namespace weft::cli {
namespace {

using Text = const std::string&;

// Wherever they stand, these are for the whole recording.
constexpr std::string_view kSharedOptions[] = {
    "-o,--output",   "--replace",     "--duration", "--when-full", "--max-size",
    "--user",        "--strict",      "-q,--quiet", "--date",      "--file-version",
    "--compression", "--events-only", "--lttng",    "--preload",   "--span-of"};

constexpr std::size_t kMostPeers = 256;
constexpr std::uint64_t kLongestIntervalMs = 86'400'000;

}  // namespace

// A peer's options are parsed as those of a recording of its own.
struct PeerArguments::Section final : Command {
  explicit Section(PeerOptions given) : peer(std::move(given)) {}
  int run(const std::vector<std::string>& /*arguments*/) override { return 0; }

  PeerOptions peer;
  RecordArguments arguments{*this};
};

PeerArguments::PeerArguments(Command& command, RecordOptions& wanted) : wanted_(wanted) {
  for (Option& option : command.options) redirect(option);
  command.options.push_back(
      {"-A", "GUEST",
       "Also record the agent at CID, NAME@CID, NAME or HOST, each with an optional :PORT",
       [this](Text address) {
         remote::parse_address(address);
         begin_peer({.address = address});
       }});
  command.options.push_back(
      {"--via", "'COMMAND'",
       "Also record where `COMMAND weft agent --stdio` leads, as in 'ssh db1'", [this](Text via) {
         // After a line end, the shell would run the agent on this machine.
         const std::string line(trim(via));
         if (line.empty()) fail_usage("the command is empty");
         begin_peer({.via = line});
       }});
  command.options.push_back(
      {"--name", "NAME",
       "What to call this machine. After -A or --via, it and the event options are that peer's",
       [this](Text name) { set_name(name); }});
  command.options.push_back(
      {"--tsync-interval", "MS",
       "Compare clocks this often; 0: only at the start and the end; -1: never", [this](Text text) {
         wanted_.tsync_interval_ms =
             text == "-1" ? -1
                          : static_cast<std::int64_t>(parse_number(text, 0, kLongestIntervalMs));
       }});
}

PeerArguments::~PeerArguments() = default;

void PeerArguments::redirect(Option& option) {
  if (std::count(std::begin(kSharedOptions), std::end(kSharedOptions), option.names) != 0) return;
  option.apply = [this, names = option.names, for_host = std::move(option.apply)](Text value) {
    if (sections_.empty()) return for_host(value);
    if (names == "-F")
      fail_usage("the command runs on this machine, so -F goes before -A and --via");
    for (const Option& own : sections_.back()->options) {
      if (own.names == names) own.apply(value);
    }
  };
}

void PeerArguments::begin_peer(PeerOptions peer) {
  if (sections_.size() == kMostPeers) fail_usage("a recording can have {} peers", kMostPeers);
  sections_.push_back(std::make_unique<Section>(std::move(peer)));
}

void PeerArguments::set_name(Text name) {
  if (peer_name_from(name) != name)
    fail_usage("\"{}\" cannot be the name of a machine\nIt could be {}.", name,
               peer_name_from(name));
  const auto has_it = [&](const auto& section) { return section->peer.name == name; };
  if (name == wanted_.name || std::any_of(sections_.begin(), sections_.end(), has_it))
    fail_usage("\"{}\" is given twice", name);
  if (!sections_.empty() && wanted_.name.empty() && name == host_name())
    fail_usage("\"{}\" is this machine's name", name);
  (sections_.empty() ? wanted_.name : sections_.back()->peer.name) = name;
}

void PeerArguments::settle() {
  wanted_.peers.clear();
  for (const auto& section : sections_) {
    PeerOptions& peer = wanted_.peers.emplace_back(section->peer);
    try {
      const RecordOptions& own = section->arguments.settle_for_peer();
      peer.clock = own.clock;
      peer.attach = own.attach;
      peer.program = own.program;
      peer.kernel = own.kernel;
    } catch (const UsageError& error) {
      fail_usage("{}: {}", peer.title(), error.what());
    }
  }
  if (wanted_.peers.empty()) {
    if (wanted_.tsync_interval_ms) fail_usage("--tsync-interval needs -A or --via");
  } else if (wanted_.writes_plain_dat()) {
    fail_usage(
        "-o {} would be a plain trace.dat, which holds one machine\nUse another name. Each "
        "machine then has a kernel.dat in the recording.",
        wanted_.output);
  } else if (const std::size_t machines = wanted_.peers.size() + 1;
             wanted_.max_size != 0 && wanted_.max_size >> 20 < machines) {
    fail_usage("--max-size: the least is 1M for each machine, so {}M", machines);
  }
}

}  // namespace weft::cli
