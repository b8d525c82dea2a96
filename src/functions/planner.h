#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "capture/command/patch_desk.h"
#include "functions/patcher.h"

namespace weft::functions {

// Finds the functions of --span-of in each file, once, and remembers what came of each glob.
class Planner final : public PatchPlanner {
 public:
  explicit Planner(const std::vector<std::string>& globs);

  // Before the command runs: plans for its program and that one's libraries.
  // Throws an Error if a glob is sure to give no span. Returns lines for the user.
  std::vector<std::string> check(const std::vector<std::string>& command);

  Plan plan(Fd file) override;
  void account(const SegmentFile& segment, Outcome& outcome) override;

 private:
  struct Glob {
    bool matches(const std::string& name, bool is_of_runtime) const;

    std::string typed;
    std::string name;  // as a span would have it
    bool is_pattern;
    std::size_t patched = 0;
    std::size_t refused = 0;
    std::vector<std::string> untold;  // the first of the refusals
    std::size_t untold_count = 0;
  };

  struct PlannedFile {
    ring::PlanHead head{};
    std::string content;
    std::string name;
    bool is_marked_for_shadow_stack = false;
    bool loads_code = false;  // it can call dlopen, or start a program
    bool may_be_wrapper = false;
  };

  // Device, inode, size and time of change.
  using FileKey =
      std::tuple<std::uint64_t, std::uint64_t, std::int64_t, std::int64_t, std::int64_t>;

  const PlannedFile& planned(Fd file);
  void choose(Binary& binary, PlannedFile& result);
  std::string say_refused(Glob& glob);
  std::string say_unknown(const Glob& glob, const std::string& where) const;

  std::mutex mutex_;
  std::vector<Glob> globs_;
  std::map<FileKey, PlannedFile> files_;
  std::set<std::string> names_;   // of functions, while a glob has matched none
  std::string stripped_program_;  // the latest, if it is
  std::uint64_t last_number_ = 0;
};

}  // namespace weft::functions
