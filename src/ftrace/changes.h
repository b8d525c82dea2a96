#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "ftrace/instance.h"

namespace weft::ftrace {

// What one run did to tracefs. The destructor undoes it, last first.
//
// A killed run leaves two things for the next to find. Its private instances are named after its
// id. Any other change was noted, before it was made, in a journal under /run. A run holds a flock
// on its journal and on the directory of each buffer that it uses, so whoever gets those locks
// knows that it is dead, even from another pid namespace.
class Changes {
 public:
  // A run that has a private instance with this role can be recovered.
  static constexpr std::string_view kRecoverableRole = "tasks";

  Changes();
  Changes(const Changes&) = delete;
  ~Changes();

  // What a dead run left. Null if it left nothing, or is alive.
  static std::unique_ptr<Changes> adopt(const std::string& id);
  // Undoes what dead runs left. One whose events can be recovered is spared, unless `discards` says
  // otherwise. Returns the names of the buffers that those still have.
  static std::set<std::string> undo_abandoned(
      const std::function<bool(const Changes&)>& discards = {});

  const std::string& id() const { return id_; }

  // A new instance that nobody else knows of. `role` tells a run's instances apart.
  Instance create_private(std::string_view role);
  // Takes the top level or a named instance, which is created if absent. Throws if another run
  // has it.
  void claim(const Instance& instance);
  bool holds(const Instance& instance) const;
  // Whether `instance` will be removed, and its settings with it.
  bool created(const Instance& instance) const;

  // Writes `value` to a control file, unless that is its value already.
  void set(const Instance& instance, const std::string& file, std::string_view value);
  // Has the file's present value restored, even in an instance that will be removed: some of an
  // instance's files are views of one setting for the whole kernel.
  void remember(const Instance& instance, const std::string& file);
  void write_on_undo(const Instance& instance, const std::string& file, std::string text);
  void append_on_undo(const Instance& instance, const std::string& file, std::string text);
  // It goes after all else, and stays if another run is still using it.
  void remove_probe_on_undo(std::string file, std::string name);

  // Makes the changes permanent.
  void keep();

 private:
  enum class Action : char {
    write = 'w',
    append = 'a',
    destroy = 'd',
    release = 'r',
    remove_probe = 'p'
  };
  struct Step {
    Action action;
    Instance instance;
    std::string file;
    std::string text;
  };

  explicit Changes(std::string id) : id_(std::move(id)) {}
  bool take_over();
  void let_go();
  Instance private_instance(std::string_view role) const;
  bool lock(const Instance& instance);
  void note(Step step);
  void open_journal();
  static void undo(const Step& step);

  std::string id_;
  std::vector<Step> steps_;
  std::vector<Fd> locks_;
  std::optional<File> journal_;
};

}  // namespace weft::ftrace
