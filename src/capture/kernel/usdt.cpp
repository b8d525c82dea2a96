#include "capture/kernel/usdt.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/word.h"
#include "capture/kernel/loaded_files.h"
#include "capture/kernel/usdt_arguments.h"
#include "ftrace/instance.h"
#include "symbols/elf_file.h"
#include "symbols/usdt_notes.h"

namespace weft {
namespace {

using symbols::UsdtSite;

// [FILE:]PROVIDER:NAME[(TYPE,...)]
struct UsdtChoice {
  std::string file;
  std::string glob;
  std::vector<std::string> types;

  bool matches(const UsdtSite& site) const {
    return ::fnmatch(glob.c_str(), (site.provider + ":" + site.name).c_str(), 0) == 0;
  }
};

// A note does not say which arguments are strings.
constexpr const char* kKnownStrings[] = {"python:function__*(string,string)",
                                         "python:line(string,string)",
                                         "python:import__*(string)",
                                         "python:audit(string)",
                                         "postgresql:query__start(string)",
                                         "postgresql:query__done(string)",
                                         "postgresql:query__parse__*(string)",
                                         "postgresql:query__rewrite__*(string)",
                                         "postgresql:statement__status(string)",
                                         "postgresql:lwlock__*(string)",
                                         "hotspot:thread__st*(string)",
                                         "hotspot:vmops__*(string)",
                                         "ruby:*method__entry(string,string,string)",
                                         "ruby:*method__return(string,string,string)",
                                         "php:function__*(string,string,number,string,string)",
                                         "php:request__*(string,string,string)"};

UsdtChoice parse_usdt_choice(std::string_view typed) {
  UsdtChoice choice;
  std::string_view text = typed;
  bool is_valid = true;
  if (const std::size_t open = text.rfind('('); open != text.npos && text.ends_with(')')) {
    for (const std::string_view type : split(text.substr(open + 1, text.size() - open - 2), ',')) {
      choice.types.emplace_back(trim(type));
      is_valid &= trim(type) == "string" || trim(type) == "number";
    }
    text = text.substr(0, open);
  }
  const std::size_t last = text.rfind(':');
  const std::size_t first = last == text.npos || last == 0 ? text.npos : text.rfind(':', last - 1);
  if (first != text.npos) choice.file = text.substr(0, first);
  choice.glob = text.substr(first + 1);
  if (!is_valid || choice.glob.empty()) {
    fail_usage(
        "--usdt: \"{}\" is not [FILE:]PROVIDER:NAME[(TYPE,...)]\nA type is string or number, as in "
        "'app:open(string,number)'.",
        typed);
  }
  if (last == text.npos) choice.glob += ":*";
  return choice;
}

bool is_string_argument(const UsdtSite& site, std::size_t place, const UsdtChoice& choice) {
  if (place < choice.types.size()) return choice.types[place] == "string";
  return std::ranges::any_of(kKnownStrings, [&](const char* text) {
    const UsdtChoice known = parse_usdt_choice(text);
    return known.matches(site) && place < known.types.size() && known.types[place] == "string";
  });
}

std::string tracefs_name(std::string name, std::size_t longest) {
  std::ranges::replace_if(
      name, [](char c) { return !is_word_character(c); }, '_');
  if (name.empty() || (name[0] >= '0' && name[0] <= '9')) name.insert(0, "_");
  return name.substr(0, longest);
}

class UsdtSearch {
 public:
  explicit UsdtSearch(ftrace::Settings& settings) : settings_(settings) {}

  void add(const UsdtChoice& choice, const std::vector<std::string>& paths) {
    std::set<std::string> names;
    bool is_found = false;
    for (const std::string& path : paths) {
      const Fd file = symbols::open_regular(path);
      struct stat status {};
      if (!file || ::fstat(file.get(), &status) != 0) continue;
      for (const UsdtSite& site : symbols::read_usdt_sites(file.get())) {
        names.insert(site.provider + ":" + site.name);
        if (!choice.matches(site)) continue;
        is_found = true;
        if (taken_.emplace(status.st_dev, status.st_ino, site.offset).second)
          add_probe(site, path, choice);
      }
    }
    if (!is_found) refuse(choice, {names.begin(), names.end()});
  }

  void tell_of_unread() const {
    for (const auto& [probe, arguments] : unread_) {
      std::string list;
      for (const std::size_t place : arguments)
        list += fmt::format("{}arg{}", list.empty() ? "" : ", ", place);
      tell_user(fmt::format("{} may lack {}: a uprobe cannot reach it at every site", probe, list));
    }
  }

 private:
  void add_probe(const UsdtSite& site, const std::string& path, const UsdtChoice& choice) {
    constexpr std::size_t kLongestProvider = 44;  // with weft's prefix, as long as a name
    constexpr std::size_t kLongestName = 63;
    ftrace::UserProbe probe{tracefs_name(site.provider, kLongestProvider),
                            tracefs_name(site.name, kLongestName), path, site.offset,
                            site.semaphore};
    for (std::size_t place = 0; place < site.arguments.size(); ++place) {
      if (const auto fetch =
              uprobe_argument(site.arguments[place], is_string_argument(site, place, choice))) {
        probe.arguments += fmt::format(" arg{}={}", place, *fetch);
      } else {
        unread_[probe.system + ":" + probe.name].insert(place);
      }
    }
    settings_.user_probes.push_back(std::move(probe));
  }

  [[noreturn]] static void refuse(const UsdtChoice& choice, const std::vector<std::string>& names) {
    const auto nearest = nearest_name(choice.glob, names);
    fail_usage(
        "--usdt: no probe of {} matches \"{}\"\n{}`weft list FILE` shows a file's probes.{}",
        choice.file.empty() ? "the program or its libraries" : choice.file, choice.glob,
        nearest ? fmt::format("Did you mean {}? ", *nearest) : "",
        choice.file.empty() ? " For a file that is loaded later, give FILE:PROVIDER:NAME." : "");
  }

  ftrace::Settings& settings_;
  std::set<std::tuple<dev_t, ino_t, std::uint64_t>> taken_;
  std::map<std::string, std::set<std::size_t>> unread_;
};

}  // namespace

void find_usdt_probes(RecordOptions& options) {
  if (options.attach_all || (options.command.empty() && options.attach.empty()))
    fail_usage("--usdt needs a command, or the pids of --attach");
  std::vector<UsdtChoice> choices;
  for (const std::string& text : options.kernel.usdt) choices.push_back(parse_usdt_choice(text));
  if (::geteuid() != 0 && !ftrace::is_at_hand()) {
    fail(
        "--usdt needs root, since the kernel sets the probes\nRun weft with sudo. Without root, "
        "--preload finds a command's turns.");
  }
  std::vector<std::string> paths = files_of_command(options.command);
  for (const pid_t pid : options.attach)
    std::ranges::move(files_of_process(pid), std::back_inserter(paths));
  UsdtSearch search(options.kernel.ftrace);
  for (const UsdtChoice& choice : choices)
    search.add(choice, choice.file.empty() ? paths : files_of_command({choice.file}));
  search.tell_of_unread();
  options.kernel.ftrace.probed_processes = options.attach;
}

std::string list_usdt_probes(const std::string& path) {
  std::map<std::string, std::string> probes;
  std::size_t width = 0;
  for (const UsdtSite& site : symbols::read_usdt_sites(symbols::open_regular(path).get())) {
    std::string arguments;
    for (std::size_t place = 0; place < site.arguments.size(); ++place) {
      arguments += fmt::format("{}arg{}{}", place != 0 ? ", " : "", place,
                               is_string_argument(site, place, {}) ? " string" : "");
    }
    width = std::max(
        width, probes.emplace(site.provider + ":" + site.name, arguments).first->first.size());
  }
  std::string text;
  for (const auto& [name, arguments] : probes)
    text += printable(fmt::format("{:<{}}  usdt     ({})", name, width, arguments)) + "\n";
  return text;
}

}  // namespace weft
