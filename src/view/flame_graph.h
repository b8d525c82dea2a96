#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "timeline/selected_source.h"

namespace weft::view {

// The sampled time of some threads at some times, by call path, for each of two sides.
class FlameGraph {
 public:
  static constexpr std::int32_t kAnyThread = 0;

  struct Scope {
    std::size_t machine;
    std::int32_t tid;
    std::int64_t from;
    std::int64_t to;
    std::size_t side = 0;
    double weight = 1;
    bool is_span = false;
  };
  // Its times include its children's.
  struct Node {
    std::array<double, 2> on_cpu{};  // by side
    std::array<double, 2> off_cpu{};
    std::map<std::string, std::size_t> children;  // places in nodes()
  };

  // With `names_threads`, each path starts with its thread's name.
  FlameGraph(const Timeline& timeline, std::vector<Scope> scopes, bool names_threads,
             const Progress& progress);

  // The root is first.
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  struct Indexed {
    Scope scope;
    std::int64_t latest_end;  // of this one and all of its thread before it
  };

  void add(const SampleChunk& chunk, const Timeline& timeline, const Part& part);
  void add(const Sample& sample, const std::array<double, 2>& ns);

  const bool names_threads_;
  std::map<std::pair<std::size_t, std::int32_t>, std::vector<Indexed>> scopes_;  // by their begins
  std::vector<Node> nodes_{1};
};

}  // namespace weft::view
