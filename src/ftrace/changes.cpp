#include "ftrace/changes.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace weft::ftrace {
namespace {

// Only root can create it, so what it holds can be trusted.
const char* const kJournals = "/run/weft-ftrace";

std::string new_id() {
  return fmt::format("{}-{:08x}", ::getpid(), random_bits<std::uint32_t>());
}

bool is_id(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '-');
  return parts.size() == 2 && parts[1].size() == 8 &&
         text.find_first_not_of("0123456789abcdef-") == text.npos;
}

// A private instance is named "weft-ID.ROLE". Empty for any other name.
std::string owner_of(std::string_view name) {
  if (!name.starts_with("weft-")) return "";
  const std::string_view id = name.substr(5, name.find('.') - 5);
  return is_id(id) ? std::string(id) : "";
}

// Held while something is created and then locked, and while others test such locks.
File lock_out_other_runs() {
  File directory(Instance().path("instances"), O_RDONLY | O_DIRECTORY);
  if (TEMP_FAILURE_RETRY(::flock(directory.fd(), LOCK_EX)) != 0) {
    fail_errno("cannot lock {}", directory.path());
  }
  return directory;
}

}  // namespace

Changes::Changes() : id_(new_id()) {}

Changes::~Changes() {
  std::stable_partition(steps_.begin(), steps_.end(),
                        [](const Step& step) { return step.action == Action::remove_probe; });
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    try {
      undo(*step);
    } catch (const std::exception& error) {
      tell_user(fmt::format("{}\nThis part of tracefs is not as it was.", error.what()));
    }
  }
  if (journal_) ::unlink(journal_->path().c_str());
}

void Changes::undo(const Step& step) {
  if (!step.instance.exists()) return;
  if (step.action == Action::write) step.instance.write(step.file, step.text);
  if (step.action == Action::append) step.instance.append(step.file, step.text);
  if (step.action == Action::remove_probe) {
    try {
      step.instance.append(step.file, fmt::format("-:{}\n", step.text));
    } catch (const SystemError&) {
      // It is in use, or was never made.
    }
  }
  if (step.action != Action::destroy) return;
  try {
    step.instance.destroy();
  } catch (const SystemError&) {
    // Someone has one of its files open. It can at least cost nothing until the next run.
    step.instance.write("tracing_on", "0");
    step.instance.write("set_event", "");
    throw;
  }
}

std::unique_ptr<Changes> Changes::adopt(const std::string& id) {
  if (!is_id(id)) return nullptr;
  const File guard = lock_out_other_runs();
  std::unique_ptr<Changes> changes(new Changes(id));
  if (changes->take_over()) return changes;
  changes->let_go();
  return nullptr;
}

void Changes::let_go() {
  steps_.clear();
  journal_.reset();
  locks_.clear();
}

bool Changes::take_over() {
  for (const std::string& name : Instance::names()) {
    if (owner_of(name) == id_) steps_.push_back({Action::destroy, Instance(name)});
  }
  try {
    journal_.emplace(fmt::format("{}/{}", kJournals, id_), O_WRONLY | O_APPEND);
    if (::flock(journal_->fd(), LOCK_EX | LOCK_NB) != 0) return false;
    const std::string text = read_file(journal_->path());
    const std::vector<std::string_view> fields = split(text, '\0');
    for (std::size_t at = 0; at + 4 < fields.size() && !fields[at].empty(); at += 4) {
      steps_.push_back({Action{fields[at][0]}, Instance(std::string(fields[at + 1])),
                        std::string(fields[at + 2]), std::string(fields[at + 3])});
    }
  } catch (const SystemError&) {
    journal_.reset();
  }
  for (const Step& step : steps_) {
    const bool takes = step.action == Action::destroy || step.action == Action::release;
    if (takes && step.instance.exists() && !lock(step.instance)) return false;
  }
  return journal_ || !steps_.empty();
}

std::set<std::string> Changes::undo_abandoned(const std::function<bool(const Changes&)>& discards) {
  std::set<std::string> ids;
  for (const std::string& name : list_directory(kJournals)) ids.insert(name);
  for (const std::string& name : Instance::names()) ids.insert(owner_of(name));
  std::set<std::string> spared;
  for (const std::string& id : ids) {
    if (!is_id(id)) continue;
    Changes dead(id);
    // It is released first. So undoing holds up no other run, and a recovery never meets our locks.
    const File guard = lock_out_other_runs();
    if (!dead.take_over()) {
      dead.let_go();
    } else if (dead.private_instance(kRecoverableRole).exists() && !(discards && discards(dead))) {
      for (const Step& step : dead.steps_) {
        if (step.file.empty()) spared.insert(step.instance.name());
      }
      dead.let_go();
    }
  }
  return spared;
}

Instance Changes::private_instance(std::string_view role) const {
  return Instance(fmt::format("weft-{}.{}", id_, role));
}

bool Changes::lock(const Instance& instance) {
  Fd directory(::open(instance.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || ::flock(directory.get(), LOCK_EX | LOCK_NB) != 0) return false;
  locks_.push_back(std::move(directory));
  return true;
}

Instance Changes::create_private(std::string_view role) {
  Instance instance = private_instance(role);
  const File guard = lock_out_other_runs();
  instance.create();
  steps_.push_back({Action::destroy, instance});
  if (!lock(instance)) fail_errno("cannot lock {}", instance.path());
  return instance;
}

void Changes::claim(const Instance& instance) {
  const bool is_new = !instance.exists();
  if (is_new) {
    note({Action::destroy, instance});
    instance.create();
  }
  if (!lock(instance)) {
    fail("another weft is recording from {}\nWait for it to end.", instance.title());
  }
  if (!is_new) note({Action::release, instance});
}

bool Changes::holds(const Instance& instance) const {
  return instance.exists() && std::any_of(steps_.begin(), steps_.end(), [&](const Step& step) {
           return step.file.empty() && step.instance.name() == instance.name();
         });
}

bool Changes::created(const Instance& instance) const {
  return std::any_of(steps_.begin(), steps_.end(), [&](const Step& step) {
    return step.action == Action::destroy && step.instance.name() == instance.name();
  });
}

void Changes::set(const Instance& instance, const std::string& file, std::string_view value) {
  std::string old = instance.setting(file);
  if (old == value) return;
  if (!created(instance)) write_on_undo(instance, file, std::move(old));
  instance.write(file, value);
}

void Changes::remember(const Instance& instance, const std::string& file) {
  write_on_undo(instance, file, instance.setting(file));
}

void Changes::write_on_undo(const Instance& instance, const std::string& file, std::string text) {
  note({Action::write, instance, file, std::move(text)});
}

void Changes::append_on_undo(const Instance& instance, const std::string& file, std::string text) {
  note({Action::append, instance, file, std::move(text)});
}

void Changes::remove_probe_on_undo(std::string file, std::string name) {
  note({Action::remove_probe, Instance(), std::move(file), std::move(name)});
}

void Changes::keep() {
  if (journal_) ::unlink(journal_->path().c_str());
  let_go();
}

// A user other than root has no journal; only a SIGKILL shows the difference.
void Changes::open_journal() {
  const File guard = lock_out_other_runs();
  ::mkdir(kJournals, 0700);
  try {
    journal_.emplace(fmt::format("{}/{}", kJournals, id_), O_WRONLY | O_CREAT | O_EXCL, 0600);
    ::flock(journal_->fd(), LOCK_EX);
  } catch (const SystemError&) {
    journal_.reset();
  }
}

void Changes::note(Step step) {
  if (!journal_) open_journal();
  if (journal_) {
    journal_->write(
        bytes_of(fmt::format("{1}{0}{2}{0}{3}{0}{4}{0}", '\0', static_cast<char>(step.action),
                             step.instance.name(), step.file, step.text)));
  }
  steps_.push_back(std::move(step));
}

}  // namespace weft::ftrace
