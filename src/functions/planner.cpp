#include "functions/planner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/command/preload.h"
#include "capture/programs/catalog.h"
#include "capture/segment/segment_file.h"
#include "capture/segment/tally.h"
#include "capture/source.h"
#include "ring/glob.h"
#include "ring/servable.h"
#include "symbols/naming/short_name.h"

namespace weft::functions {
namespace {

using ring::Untimed;

constexpr std::size_t kMostTold = 8;
constexpr std::size_t kMostNames = 1 << 19;
constexpr std::size_t kMostInWrapper = 32;  // functions
constexpr std::size_t kMostPlannedFiles = 4096;

// A glob such as `*` or `process*` is not meant for these.
bool is_runtime(std::string_view file) {
  return std::ranges::any_of(std::array{"libc.so", "libc-", "libgcc_s", "libunwind"},
                             [&](const char* start) { return file.starts_with(start); });
}

// The library does not patch these.
bool is_off_limits(std::string_view file) {
  return file.starts_with("ld-linux") || file.starts_with("libweft");
}

bool starts_program(const std::string& import) {
  return std::ranges::any_of(std::array{"exec", "fexecve", "posix_spawn", "system", "popen"},
                             [&](const char* start) { return import.starts_with(start); });
}

// The loader lists them without running any of their code.
std::vector<std::string> libraries_of(const std::string& program) {
  if (ring::judge_program(AT_FDCWD, program.c_str(), ring::Loader::of_this_process()) !=
      ring::Unserved::none) {
    return {};
  }
  Pipe pipe;
  Process loader({"/lib64/ld-linux-x86-64.so.2", "--list", std::filesystem::canonical(program)},
                 {.input = ProcessOptions::kDevNull,
                  .output = pipe.writer.get(),
                  .error = ProcessOptions::kDevNull});
  pipe.writer = Fd();
  std::string listing;
  char block[4096];
  for (ssize_t size = 0; (size = ::read(pipe.reader.get(), block, sizeof block)) > 0;)
    listing.append(block, size);
  loader.wait();
  std::vector<std::string> paths;
  for (std::string_view line : split(listing, '\n')) {
    line = line.substr(0, line.rfind(" (0x"));
    if (const std::size_t arrow = line.find(" => "); arrow != std::string_view::npos)
      line.remove_prefix(arrow + 4);
    if (line.find('/') != std::string_view::npos) paths.emplace_back(trim(line));
  }
  return paths;
}

// glibc gives a marked program a shadow stack only when this asks for one.
bool are_shadow_stacks_on() {
  const char* given = ::getenv("GLIBC_TUNABLES");
  const std::string_view tunables = given != nullptr ? given : "";
  return tunables.find("=SHSTK") != std::string_view::npos ||
         tunables.find(",SHSTK") != std::string_view::npos ||
         tunables.find("x86_shstk=on") != std::string_view::npos;
}

bool is_in_scope(std::string_view name, const std::string& typed) {
  return name.ends_with("::" + typed);
}

bool is_typo_of(const std::string& name, const std::string& typed) {
  const std::size_t most = typed.size() >= 12 ? 2 : typed.size() >= 5 ? 1 : 0;
  return is_in_scope(name, typed) ||
         (name.size() + most - typed.size() <= 2 * most && edit_distance(name, typed) <= most);
}

std::string_view explanation_of(Untimed why) {
  switch (why) {
    case Untimed::too_many_open:
      return "tens of thousands of calls were open at once";
    case Untimed::too_many_callers:
      return "the functions were called from tens of thousands of places";
    case Untimed::generated_caller:
      return "the caller was generated code, whose runtime may need its return addresses";
    case Untimed::in_vfork_child:
      return "the caller was the child of a vfork, which must not write events";
    case Untimed::no_answer:
      return "its process could not open it, or got no answer from weft";
    case Untimed::had_threads:
      return "it had threads before weft's library could start";
    case Untimed::shadow_stack:
      return "it runs with a shadow stack";
    case Untimed::confined:
      return "its process had installed a seccomp filter";
    case Untimed::not_writable:
      return "the system does not let its process change code, as under systemd's "
             "MemoryDenyWriteExecute=";
    case Untimed::no_room:
      return "its process had no memory or addresses to spare";
    case Untimed::other_code:
      return "its code differs from the file's, as it does at a debugger's breakpoint";
    default:
      return "its loader could not be followed, so libraries that it loads later are not patched";
  }
}

}  // namespace

Planner::Planner(const std::vector<std::string>& globs) {
  for (const std::string& typed : globs) {
    // A symbol or a whole signature stands for its name.
    std::string name = symbols::short_name(typed);
    if (name.find('(') != std::string::npos) name = symbols::shorten(name);
    std::ranges::replace(name, ' ', '_');
    const bool is_pattern = name.find_first_of("*?[") != std::string::npos;
    globs_.push_back({typed, std::move(name), is_pattern});
  }
}

bool Planner::Glob::matches(const std::string& other, bool is_of_runtime) const {
  return other == name ||
         (is_pattern && !is_of_runtime &&
          ring::matches_glob(name.data(), name.size(), other.data(), other.size()));
}

void Planner::choose(Binary& binary, PlannedFile& result) {
  const bool is_of_runtime = is_runtime(binary.name());
  const bool needs_names = std::ranges::any_of(
      globs_, [](const Glob& glob) { return glob.patched + glob.refused == 0; });
  std::optional<Patcher> patcher;
  std::vector<ring::Patch> patches;
  std::map<std::string, std::uint32_t> text_places;
  std::string texts;
  std::uint64_t examined = UINT64_MAX;
  std::variant<ring::Patch, Refusal> verdict;
  for (const Function& function : binary.functions()) {
    const std::string span = function_span_name(function.name);
    const std::string name = span.substr(ring::kFunctionPrefix.size());
    if (needs_names && names_.size() < kMostNames) names_.insert(name);
    for (Glob& glob : globs_) {
      if (!glob.matches(name, is_of_runtime)) continue;
      // Code with several names gets the first that is asked for.
      if (std::exchange(examined, function.address) != function.address) {
        verdict = (patcher ? *patcher : patcher.emplace(binary)).patch_for(function);
        if (auto* patch = std::get_if<ring::Patch>(&verdict)) {
          const auto [place, is_new] = text_places.try_emplace(span, texts.size());
          if (is_new) texts += 'b' + span + '\0';
          patch->text = place->second;
          patch->is_of_libc = is_of_runtime;
          patches.push_back(*patch);
        }
      }
      const auto* refusal = std::get_if<Refusal>(&verdict);
      ++(refusal != nullptr ? glob.refused : glob.patched);
      if (refusal != nullptr && glob.untold_count++ < kMostTold) {
        glob.untold.push_back(
            fmt::format("{} in {} cannot be patched: it {}", name, binary.name(), *refusal));
      }
    }
  }
  const std::size_t size = patches.size() * sizeof(ring::Patch);
  for (ring::Patch& patch : patches) patch.text += size;
  result.content = std::string(reinterpret_cast<const char*>(patches.data()), size) + texts;
  result.head.size = result.content.size();
  result.head.patch_count = patches.size();
}

const Planner::PlannedFile& Planner::planned(Fd file) {
  static const PlannedFile kNothing;
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return kNothing;
  const FileKey key{status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                    status.st_mtim.tv_nsec};
  if (const auto known = files_.find(key); known != files_.end()) return known->second;
  if (!symbols::read_head(file.get())) return kNothing;
  std::error_code error;
  const std::string path =
      std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.get()), error);
  Binary binary(std::move(file), path);
  const symbols::Range generated = binary.generated_code();
  PlannedFile result{.head = {.number = ++last_number_,
                              .generated_start = generated.start,
                              .generated_size = generated.end - generated.start},
                     .name = binary.name(),
                     .is_marked_for_shadow_stack = binary.is_marked_for_shadow_stack()};
  for (const auto& [word, import] : binary.imports()) {
    result.loads_code |= starts_program(import) || import == "dlopen" || import == "dlmopen";
    result.may_be_wrapper |= starts_program(import) && binary.is_stripped() &&
                             binary.functions().size() <= kMostInWrapper;
  }
  if (binary.head().find(PT_INTERP) != nullptr && !is_runtime(binary.name()))
    stripped_program_ = binary.is_stripped() ? binary.name() : "";
  if (!is_off_limits(binary.name())) choose(binary, result);
  if (files_.size() == kMostPlannedFiles) files_.clear();
  return files_[key] = std::move(result);
}

PatchPlanner::Plan Planner::plan(Fd file) {
  const std::lock_guard lock(mutex_);
  const PlannedFile& result = planned(std::move(file));
  if (result.head.patch_count == 0) return {result.head};
  return {result.head, symbols::file_with(bytes_of(result.content))};
}

std::string Planner::say_refused(Glob& glob) {
  std::string text = fmt::format("--span-of '{}' ", glob.typed);
  text += glob.patched == 0
              ? "matches nothing that can be patched"
              : fmt::format("leaves out {} of its {} functions", format_count(glob.refused),
                            format_count(glob.refused + glob.patched));
  for (const std::string& line : std::exchange(glob.untold, {})) text += "\n" + line;
  if (std::exchange(glob.untold_count, 0) > kMostTold)
    text += "\n`weft list --functions BINARY` shows the rest.";
  if (glob.patched == 0) text += "\nTry a function that calls it, or one that it calls.";
  return text;
}

std::string Planner::say_unknown(const Glob& glob, const std::string& where) const {
  constexpr std::size_t kMostSuggested = 4;
  std::string bare = glob.name;
  std::erase(bare, '*');
  std::vector<std::pair<std::size_t, std::string>> near;
  for (const std::string& name : names_) {
    if (name.size() > 2 * bare.size() && !is_in_scope(name, bare)) continue;
    const std::size_t distance = is_in_scope(name, bare) ? 0 : edit_distance(name, bare);
    if (distance <= bare.size() / 2) near.emplace_back(distance, name);
  }
  std::ranges::sort(near);
  std::string text = fmt::format("--span-of '{}' matches no function {}\n", glob.typed, where);
  for (std::size_t i = 0; i < std::min(near.size(), kMostSuggested); ++i) {
    if (near[i].first <= near[0].first + 1)
      text += fmt::format("{} '{}'", i == 0 ? "Did you mean" : " or", near[i].second);
  }
  if (!near.empty()) text += "?\n";
  text +=
      "`weft list --functions BINARY` shows what there is. An inlined function is not among them.";
  if (!stripped_program_.empty()) {
    text += fmt::format("\n{} is stripped: its other functions are named by its debug package.",
                        stripped_program_);
  }
  return text;
}

std::vector<std::string> Planner::check(const std::vector<std::string>& command) {
  if (symbols::kIsArm64)
    fail("--span-of works only on x86-64\n--preload finds slow turns and their stacks without it.");
  const std::optional<ring::Unserved> unserved =
      ring::judge_in_path(command[0].c_str(), ring::Loader::of_this_process());
  // The launch will say that there is no such program.
  if (!unserved) return {};
  if (unserved != ring::Unserved::none)
    fail("--span-of cannot patch {}: it {}", command[0], reason_for(*unserved));

  // A wrapper, such as env or taskset, has the program among its arguments.
  std::string path;
  const PlannedFile* program = nullptr;
  for (const std::string& word : command) {
    path = find_program(word);
    if (!path.empty()) program = &planned(symbols::open_regular(path));
    if (!path.empty() && !program->may_be_wrapper) break;
  }
  // What a script runs is not known.
  if (program == nullptr || program->name.empty() || program->may_be_wrapper) return {};
  if (program->is_marked_for_shadow_stack && are_shadow_stacks_on()) {
    fail(
        "--span-of cannot patch {}: it would run with a shadow stack, which allows no other "
        "return address\nTake SHSTK out of GLIBC_TUNABLES.",
        path);
  }
  bool may_load_more = program->loads_code;
  const std::set<std::string> own_names = names_;
  for (const std::string& library : libraries_of(path))
    may_load_more |= planned(symbols::open_regular(library)).loads_code;

  std::vector<std::string> lines;
  const std::string where = fmt::format("of {} or its libraries", path);
  for (Glob& glob : globs_) {
    if (glob.refused != 0 && glob.patched == 0) fail("{}", say_refused(glob));
    if (glob.refused != 0) lines.push_back(say_refused(glob));
    if (glob.refused + glob.patched != 0) continue;
    if (!may_load_more) fail("{}", say_unknown(glob, where));
    if (!glob.is_pattern && std::ranges::any_of(own_names, [&](const std::string& name) {
          return is_typo_of(name, glob.name);
        })) {
      fail("{}\nIf it is in code that is loaded later, ask for '{}*'.", say_unknown(glob, where),
           glob.typed);
    }
    lines.push_back(say_unknown(glob, where + ", so weft looks in whatever that loads or runs"));
  }
  return lines;
}

void Planner::account(const SegmentFile& segment, Outcome& outcome) {
  const std::lock_guard lock(mutex_);
  for (Glob& glob : globs_) {
    if (glob.untold_count != 0) outcome.remarks.push_back(say_refused(glob));
    if (glob.refused + glob.patched == 0)
      outcome.remarks.push_back(say_unknown(glob, "of the programs that ran"));
  }
  outcome.failed |= std::ranges::all_of(globs_, [](const Glob& glob) { return glob.patched == 0; });
  for (std::size_t number = 0; number < std::size(segment.extras().functions.untimed); ++number) {
    const auto [count, first] = tally_trouble(
        segment, [&](const ring::Extras& extras) { return &extras.functions.untimed[number]; });
    if (count == 0) continue;
    const auto why = static_cast<Untimed>(number);
    outcome.lost_uncounted = true;
    outcome.remarks.push_back(
        why < Untimed::no_answer
            ? fmt::format("--span-of has no span for {} of the calls, the first of {}: {}",
                          format_count(count), first, explanation_of(why))
            : fmt::format("--span-of misses functions of {}{}: {}", first,
                          count > 1 ? fmt::format(" (and {} more like it)", count - 1) : "",
                          explanation_of(why)));
  }
}

}  // namespace weft::functions
