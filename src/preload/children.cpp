#include "preload/children.h"

#include <alloca.h>
#include <sys/mman.h>

#include <cstdarg>

#include "preload/functions/functions.h"
#include "preload/stand_in.h"
#include "preload/turns.h"
#include "probe/path.h"
#include "probe/process.h"
#include "ring/helper_events.h"
#include "ring/servable.h"

namespace weft::preload {
namespace {

using ring::kPreloadEntry;
using ring::Unserved;
using Words = char* const*;

constinit char library[PATH_MAX] = {};
constinit ring::Loader loader{};

// Where the last such entry is, which is the one that counts; else the end.
template <class Entry>
Entry* find_preload(Entry* environment) {
  Entry* found = nullptr;
  for (; *environment != nullptr; ++environment) {
    if (std::strncmp(*environment, kPreloadEntry.data(), kPreloadEntry.size()) == 0)
      found = environment;
  }
  return found != nullptr ? found : environment;
}

std::string_view value_of(const char* entry) {
  return entry != nullptr ? entry + kPreloadEntry.size() : "";
}

char* append(char* end, std::string_view text) {
  return std::copy(text.begin(), text.end(), end);
}

struct Program {
  const char* name;
  bool is_in_path = false;
  int directory = AT_FDCWD;
};

bool is_served(const Program& program, std::string_view others, bool fits) {
  const probe::ErrnoKeeper keeper;
  // A recorder that the command runs brings a library of its own.
  if (library[0] == '\0' || !is_readable(reinterpret_cast<long>(program.name)) || !is_recording() ||
      others.find(ring::kHelperFile) != std::string_view::npos) {
    return false;
  }
  std::optional<Unserved> why = helper.has_locked_program.load() ? Unserved::unreadable
                                : program.is_in_path
                                    ? ring::judge_in_path(program.name, loader)
                                    : ring::judge_program(program.directory, program.name, loader);
  if (why == Unserved::none) why = ring::judge_surroundings(library, others);
  if (why == Unserved::none && !fits) why = Unserved::too_large;
  if (why && why != Unserved::none) note_unserved(*why, program.name);
  return why == Unserved::none;
}

// Calls run(environment), with the library in it if the program can take that. Like libc, it uses
// the stack, since this may be the child of a vfork.
template <class Run>
long launching(const Program& program, Words given, Run run) {
  constexpr std::size_t kMostBytes = 8 << 10;
  if (given != nullptr && !is_readable(reinterpret_cast<long>(given))) return run(given);
  static constinit char* const empty[] = {nullptr};
  const Words environment = given != nullptr ? given : empty;
  const Words place = find_preload(environment);
  std::size_t count = 0;
  while (environment[count] != nullptr) ++count;
  const std::size_t list_size = (count + 2) * sizeof(char*);
  const std::size_t entry_size =
      kPreloadEntry.size() + std::strlen(library) + value_of(*place).size() + 2;
  if (!is_served(program, value_of(*place), list_size + entry_size <= kMostBytes))
    return run(given);

  auto* list = static_cast<char**>(alloca(list_size + entry_size));
  char* entry = reinterpret_cast<char*>(list) + list_size;
  std::fill_n(std::copy_n(environment, count, list), 2, nullptr);
  list[place - environment] = entry;
  char* end = append(append(entry, kPreloadEntry), library);
  if (*place != nullptr) end = append(append(end, ":"), value_of(*place));
  *end = '\0';
  return run(list);
}

void before_the_end() {
  const probe::ErrnoKeeper keeper;
  if (!is_active() || probe::is_vfork_child()) return;
  end_open_calls();
  end_turn();
}

template <class Run>
long replacing_process(const Program& program, Words environment, Run run) {
  return launching(program, environment, [&](Words chosen) {
    before_the_end();
    return run(reinterpret_cast<long>(chosen));
  });
}

WEFT_NEXT(execve, nullptr);
WEFT_NEXT(execvpe, nullptr);

int run_program(const char* name, bool is_in_path, Words arguments, Words environment) {
  return as<int>(replacing_process({name, is_in_path}, environment, [&](long chosen) {
    return Call{is_in_path ? next_execvpe : next_execve, reinterpret_cast<long>(name),
                reinterpret_cast<long>(arguments), chosen}();
  }));
}

int run_listed(const char* name, bool is_in_path, bool has_environment, char* first, va_list rest) {
  va_list again;
  va_copy(again, rest);
  std::size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(again, char*)) ++count;
  va_end(again);
  auto* arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = first;
  for (std::size_t i = 1; i < count; ++i) arguments[i] = va_arg(rest, char*);
  return run_program(name, is_in_path, arguments, has_environment ? va_arg(rest, Words) : environ);
}

long running_descriptor(const Call& call) {
  probe::Path path;
  path << "/proc/self/fd/" << as<std::uint32_t>(call.a);
  return replacing_process({path.c_str()}, as<Words>(call.c), [&](long chosen) {
    return Call{call.next, call.a, call.b, chosen}();
  });
}

long spawning(bool is_in_path, const Call& call) {
  return launching({as<const char*>(call.b), is_in_path}, as<Words>(call.f), [&](Words chosen) {
    return Call{
        call.next, call.a, call.b, call.c, call.d, call.e, reinterpret_cast<long>(chosen)}();
  });
}

char* append_quoted(char* end, std::string_view text) {
  *end++ = '\'';
  for (const char& c : text) end = append(end, c == '\'' ? "'\\''" : std::string_view(&c, 1));
  return append(end, "'");
}

// libc starts the shell itself, with the environment as it is. That shell then makes way for one
// with the library.
long through_shell(const Call& call) {
  constexpr std::size_t kLongestCommand = 16 << 10;
  constexpr std::size_t kRoom = 4 * (kLongestCommand + sizeof library) + 96;
  const auto* command = as<const char*>(call.a);
  if (command == nullptr || environ == nullptr ||
      !is_served({"/bin/sh"}, value_of(*find_preload(environ)),
                 std::strlen(command) <= kLongestCommand)) {
    return call();
  }
  auto* longer = static_cast<char*>(probe::map_private(kRoom));
  if (longer == nullptr) return call();
  char* end = append_quoted(append(longer, "export LD_PRELOAD="), library);
  end = append_quoted(append(end, "\"${LD_PRELOAD+:$LD_PRELOAD}\"; exec /bin/sh -c "), command);
  *append(end, " sh") = '\0';
  const long result = Call{call.next, reinterpret_cast<long>(longer), call.b}();
  munmap(longer, kRoom);
  return result;
}

}  // namespace

void take_out_of_environment() {
  if (environ == nullptr) return;
  char** place = find_preload(environ);
  const std::string_view list = value_of(*place);
  const std::string_view own(list.data(), std::min(list.find(':'), list.size()));
  if (!own.ends_with(ring::kHelperFile) || own.size() >= sizeof library) return;
  append(library, own);
  loader = ring::Loader::of_this_process();
  if (own.size() != list.size()) {
    *append(*place + kPreloadEntry.size(), {own.end() + 1, list.end()}) = '\0';
  } else {
    for (; *place != nullptr; ++place) place[0] = place[1];
  }
}

WEFT_EXPORT_AS(execve, int, const char* path, Words arguments, Words environment) {
  return run_program(path, false, arguments, environment);
}

WEFT_EXPORT_AS(execv, int, const char* path, Words arguments) {
  return run_program(path, false, arguments, environ);
}

WEFT_EXPORT_AS(execvpe, int, const char* name, Words arguments, Words environment) {
  return run_program(name, true, arguments, environment);
}

WEFT_EXPORT_AS(execvp, int, const char* name, Words arguments) {
  return run_program(name, true, arguments, environ);
}

#define WEFT_STAND_IN_FOR_EXECL(function, is_in_path, has_environment)             \
  WEFT_EXPORT_AS(function, int, const char* name, char* first, ...) {              \
    va_list rest;                                                                  \
    va_start(rest, first);                                                         \
    const int result = run_listed(name, is_in_path, has_environment, first, rest); \
    va_end(rest);                                                                  \
    return result;                                                                 \
  }

WEFT_STAND_IN_FOR_EXECL(execl, false, false)
WEFT_STAND_IN_FOR_EXECL(execle, false, true)
WEFT_STAND_IN_FOR_EXECL(execlp, true, false)

WEFT_STAND_IN(fexecve, running_descriptor(call))
WEFT_STAND_IN_AT(WEFT_SINCE("GLIBC_2.15"), posix_spawn, spawning(false, call))
WEFT_STAND_IN_AT(WEFT_SINCE("GLIBC_2.15"), posix_spawnp, spawning(true, call))
WEFT_STAND_IN(system, between_turns(Awaited::end, "wait4", -1, [&] { return through_shell(call); }))
WEFT_STAND_IN(popen, through_shell(call))
WEFT_STAND_IN(_exit, (before_the_end(), call()))

}  // namespace weft::preload
