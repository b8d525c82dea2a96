#include <sys/utsname.h>

#include <optional>

#include "analysis/profiler.h"
#include "base/error.h"
#include "base/units.h"
#include "cli/live_command.h"
#include "cli/profile_options.h"
#include "cli/profile_screen.h"
#include "cli/reading.h"
#include "formats/formats.h"
#include "render/profile.h"

namespace weft::cli {
namespace {

// A command that fails at once must not have its message covered.
constexpr std::int64_t kFirstRefresh = kSecond / 2;
constexpr std::int64_t kRefresh = kSecond;

std::string this_machine() {
  utsname names{};
  return ::uname(&names) == 0 ? names.machine : "";
}

// They are optional, since a hook may as well name a program's events.
void add_hooked_events(const Hook& hook, std::vector<ftrace::EventRequest>& events) {
  ftrace::EventRequest start{.pattern = hook.start.name(), .optional = true};
  if (hook.stacks) start.triggers.emplace_back("stacktrace");
  events.insert(events.begin(), {start, {.pattern = hook.end.name(), .optional = true}});
}

class ProfileCommand final : public LiveCommand {
 public:
  ProfileCommand() {
    summary = "Show where the time goes, live: spans, system calls, scheduling and interrupts";
    example = "weft profile --kernel -- ./server";
    std::erase(refused_options, "-H");
    options.push_back(hook_option(profile_.hooks));
    options.push_back(choice_option("--format", "Default: text, which a terminal shows as it grows",
                                    {"text", "json"},
                                    [this](std::size_t choice) { as_json_ = choice == 1; }));
    sifts_itself_ = uses_samples_ = true;
    authors_ = Authors::none;
    profile_.machine = this_machine();
  }

  std::vector<std::string> stand_in(const std::vector<std::string>& arguments) const override {
    if (arguments.empty() || !find_program(arguments[0]).empty()) return {};
    const std::string& path = arguments[0];
    if (find_format(path) == nullptr && !archive::needs_unpacking(path)) return {};
    return {"report", "--profile"};
  }

 private:
  void prepare(RecordOptions& wanted) override { add_hooks_to(wanted.kernel); }

  void prepare_peer(PeerOptions& peer) override { add_hooks_to(peer.kernel); }

  void add_hooks_to(KernelOptions& kernel) {
    if (!kernel.wanted()) return;
    has_kernel_ = true;
    for (const Hook& hook : profile_.hooks)
      add_hooked_events(hook, kernel.ftrace.buffers.front().events);
  }

  void tell(const std::string& message) override {
    if (holds_messages_) {
      held_messages_.push_back(message);
    } else {
      LiveCommand::tell(message);
    }
  }

  void release_messages() {
    holds_messages_ = false;
    for (const std::string& message : std::exchange(held_messages_, {})) tell(message);
  }

  // Programs describe their events only when they reach them, so this can be known only at the end.
  void check_hooks(LiveSession& session) const {
    for (const Hook& hook : profile_.hooks) {
      try {
        check_hook(hook, types_of(session.timeline()));
      } catch (const UsageError& error) {
        session.problems().warn(error.what());
      }
    }
  }

  static void add_samples(LiveSession& session, Profiler& profiler) {
    if (const std::string chunks = session.take_samples(); !chunks.empty())
      profiler.profile().sampled.add(bytes_of(chunks), session.scale());
  }

  void follow(LiveSession& session, Profiler& profiler) {
    std::optional<Screen> screen;
    const bool redraws = !as_json_ && Screen::is_available();
    std::int64_t next_refresh = redraws ? kFirstRefresh : LiveSession::kNever;
    for (Chunk chunk; session.read(chunk, next_refresh);) {
      if (chunk.late) {
        profiler.add_late(chunk.events);
      } else {
        profiler.add(chunk.events);
      }
      add_samples(session, profiler);
      if (session.now() < next_refresh) continue;
      if (!screen) screen.emplace(session);
      holds_messages_ = true;
      screen->draw(profile_as_screen(profiler.profile(), Screen::lines()));
      next_refresh = session.now() + kRefresh;
    }
  }

  std::uint64_t watch(LiveSession& session) override {
    profile_.peer_machines = session.peer_architectures();
    Profiler profiler(session.timeline(), session.directory(), selection_, profile_);
    try {
      follow(session, profiler);
    } catch (...) {
      release_messages();
      throw;
    }
    release_messages();
    add_samples(session, profiler);
    const Profile& profile = profiler.profile();
    session.write(as_json_ ? profile_as_json(profile) : profile_as_text(profile, true));
    check_hooks(session);
    if (!has_kernel_ && !is_quiet()) {
      tell(
          "no kernel events were asked for, so this profile is of the program's own\n"
          "As root, --kernel adds scheduling, interrupts and system calls.");
    }
    return 0;
  }

  ProfileOptions profile_;
  bool as_json_ = false;
  bool has_kernel_ = false;
  bool holds_messages_ = false;  // the screen would wipe them
  std::vector<std::string> held_messages_;
};

const Registration<ProfileCommand> profile_command("profile", 16);

}  // namespace
}  // namespace weft::cli
