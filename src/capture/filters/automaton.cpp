#include "capture/filters/automaton.h"

#include <fnmatch.h>

#include <algorithm>
#include <bitset>
#include <map>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "ring/filters.h"
#include "timeline/pattern.h"

namespace weft {
namespace {

using ByteSet = std::bitset<256>;

[[noreturn]] void refuse_as_intricate() {
  fail("this pattern is too intricate to be matched while recording");
}

// libc says what one character of a pattern takes, so classes and case are as they are in reading.
template <class Takes>
ByteSet bytes_that(Takes takes) {
  ByteSet set;
  for (int byte = 1; byte < 256; ++byte) set[byte] = takes(std::string(1, static_cast<char>(byte)));
  return set;
}

// A nondeterministic automaton, built of parts that each have one way in and one way out.
class Graph {
 public:
  enum class Way : std::uint8_t { always, at_start, at_end, by_byte };
  struct Part {
    std::size_t in, out;
  };

  Part part(Way way = Way::always, ByteSet bytes = {}) {
    constexpr std::size_t kMostNodes = 8192;
    if (edges_.size() >= kMostNodes) refuse_as_intricate();
    edges_.push_back({{edges_.size() + 1, way, bytes}});
    edges_.emplace_back();
    return {edges_.size() - 2, edges_.size() - 1};
  }
  Part any_text() { return repeated(part(Way::by_byte, ~ByteSet(1)), true, true); }

  Part joined(Part first, Part second) {
    link(first.out, second.in);
    return {first.in, second.out};
  }
  Part either(Part one, Part other) {
    const Part both = joined(joined(part(), one), part());
    link(both.in, other.in);
    link(other.out, both.out);
    return both;
  }
  Part repeated(Part inner, bool may_skip, bool may_loop) {
    if (may_loop) link(inner.out, inner.in);
    const Part whole = joined(joined(part(), inner), part());
    if (may_skip) link(whole.in, whole.out);
    return whole;
  }

  // `is_search` if whatever follows a match does not matter.
  std::string table(Part whole, bool is_search) const {
    std::string table(ring::kAutomatonHead, 0);
    const std::vector<int> samples = assign_columns(table);
    std::vector<Nodes> states{reached_from({whole.in}, true, false)};
    std::map<Nodes, std::size_t> numbers;  // of all but the first, where ^ holds
    for (std::size_t state = 0; state < states.size(); ++state) {
      const Nodes from = states[state];
      const auto has_end = [&](const Nodes& nodes) {
        return std::ranges::binary_search(nodes, whole.out);
      };
      for (const int byte : samples) {
        std::size_t next = ring::kNoMatch;
        if (byte == 0) {
          if (has_end(reached_from(from, state == 0, true))) next = ring::kMatch;
        } else if (Nodes to = after(from, byte); is_search && (has_end(from) || has_end(to))) {
          next = ring::kMatch;
        } else if (!to.empty()) {
          const auto [known, is_new] = numbers.try_emplace(to, ring::kFirstState + states.size());
          if (is_new) states.push_back(std::move(to));
          next = known->second;
        }
        if (next > UINT8_MAX) refuse_as_intricate();
        table += static_cast<char>(next);
      }
    }
    return table;
  }

 private:
  struct Edge {
    std::size_t to;
    Way way;
    ByteSet bytes;
  };
  using Nodes = std::vector<std::size_t>;  // sorted

  void link(std::size_t from, std::size_t to) { edges_[from].push_back({to, Way::always, {}}); }

  // Bytes that no edge tells apart share a column. Returns a byte of each.
  std::vector<int> assign_columns(std::string& head) const {
    std::map<std::vector<bool>, std::size_t> columns;
    std::vector<int> samples;
    for (int byte = 0; byte < 256; ++byte) {
      std::vector<bool> takers{byte == 0};
      for (const std::vector<Edge>& edges : edges_) {
        if (!edges.empty() && edges[0].way == Way::by_byte) takers.push_back(edges[0].bytes[byte]);
      }
      const auto [column, is_new] = columns.try_emplace(std::move(takers), samples.size());
      if (is_new) samples.push_back(byte);
      head[byte] = static_cast<char>(column->second);
    }
    head.back() = static_cast<char>(samples.size() - 1);
    return samples;
  }

  // Without taking a byte.
  Nodes reached_from(Nodes waiting, bool is_at_start, bool is_at_end) const {
    std::vector<bool> seen(edges_.size());
    Nodes reached;
    while (!waiting.empty()) {
      const std::size_t node = waiting.back();
      waiting.pop_back();
      if (seen[node]) continue;
      seen[node] = true;
      reached.push_back(node);
      for (const Edge& edge : edges_[node]) {
        if (edge.way == Way::always || (edge.way == Way::at_start && is_at_start) ||
            (edge.way == Way::at_end && is_at_end)) {
          waiting.push_back(edge.to);
        }
      }
    }
    std::ranges::sort(reached);
    return reached;
  }

  Nodes after(const Nodes& from, int byte) const {
    Nodes to;
    for (const std::size_t node : from) {
      for (const Edge& edge : edges_[node]) {
        if (edge.bytes[byte]) to.push_back(edge.to);
      }
    }
    return reached_from(std::move(to), false, false);
  }

  std::vector<std::vector<Edge>> edges_;
};

// The size of the [...] that `text` starts with, or 1 if it is not closed.
std::size_t size_of_brackets(std::string_view text, bool is_glob) {
  std::size_t at = 1;
  if (at < text.size() && (text[at] == '^' || (is_glob && text[at] == '!'))) ++at;
  for (const std::size_t first = at; at < text.size(); ++at) {
    if (text[at] == ']' && at != first) return at + 1;
    if (is_glob && text[at] == '\\') {
      ++at;
    } else if (text[at] == '[' && text.find_first_of(":.=", at) == at + 1) {
      const std::size_t end = text.find(std::string{text[at + 1], ']'}, at + 2);
      if (end != std::string_view::npos) at = end + 1;
    }
  }
  return 1;
}

// Of what `text` starts with that stands for one character.
std::size_t size_of_character(std::string_view text, bool is_glob) {
  if (text[0] == '[') return size_of_brackets(text, is_glob);
  return text[0] == '\\' && text.size() > 1 ? 2 : 1;
}

// A basic regular expression, with GNU's \|, \+ and \?.
class ExpressionReader {
 public:
  ExpressionReader(std::string_view text, Graph& graph) : rest_(text), graph_(graph) {}

  Graph::Part alternatives() {
    if (++depth_ > kDeepestGroup) refuse_as_intricate();
    Graph::Part all = branch();
    while (take("\\|")) all = graph_.either(all, branch());
    --depth_;
    return all;
  }

 private:
  static constexpr int kDeepestGroup = 64;

  struct Repeat {
    std::size_t least;
    std::optional<std::size_t> most;
  };

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  static bool ends_branch(std::string_view rest) {
    return rest.empty() || rest.starts_with("\\|") || rest.starts_with("\\)");
  }

  Graph::Part branch() {
    Graph::Part all = graph_.part(take("^") ? Graph::Way::at_start : Graph::Way::always);
    while (!ends_branch(rest_)) {
      const bool is_anchor = rest_[0] == '$' && ends_branch(rest_.substr(1)) && take("$");
      all = graph_.joined(all, is_anchor ? graph_.part(Graph::Way::at_end) : piece());
    }
    return all;
  }

  Graph::Part piece() {
    const std::string_view start = rest_;
    Graph::Part all = atom();
    for (;;) {
      const std::string_view so_far = start.substr(0, start.size() - rest_.size());
      const std::optional<Repeat> repeat = take_repeat();
      if (!repeat) return all;
      const std::size_t copies = repeat->most.value_or(std::max<std::size_t>(repeat->least, 1));
      Graph::Part chain = graph_.part();
      for (std::size_t i = 0; i < copies; ++i) {
        const Graph::Part copy = i == 0 ? all : ExpressionReader(so_far, graph_).piece();
        chain = graph_.joined(
            chain, graph_.repeated(copy, i >= repeat->least, !repeat->most && i + 1 == copies));
      }
      all = chain;
    }
  }

  std::optional<Repeat> take_repeat() {
    if (take("*")) return Repeat{0, std::nullopt};
    if (take("\\+")) return Repeat{1, std::nullopt};
    if (take("\\?")) return Repeat{0, 1};
    if (!take("\\{")) return std::nullopt;
    const std::string_view bounds = rest_.substr(0, rest_.find("\\}"));
    rest_.remove_prefix(bounds.size());
    take("\\}");
    const std::size_t comma = bounds.find(',');
    return Repeat{whole_number<std::size_t>(bounds.substr(0, comma)).value_or(0),
                  whole_number<std::size_t>(bounds.substr(comma + 1))};
  }

  Graph::Part atom() {
    if (take("\\(")) {
      const Graph::Part group = alternatives();
      take("\\)");
      return group;
    }
    std::string one(rest_.substr(0, size_of_character(rest_, false)));
    rest_.remove_prefix(one.size());
    if (one.size() == 2 && std::string_view("123456789bB<>`'").find(one[1]) != std::string::npos)
      fail("{} cannot be matched while recording", one);
    if (one == "^" || one == "$") one.insert(0, 1, '\\');
    const Pattern pattern("\\(" + one + "\\)", Pattern::Extent::whole);
    return graph_.part(Graph::Way::by_byte,
                       bytes_that([&](const std::string& text) { return pattern.matches(text); }));
  }

  std::string_view rest_;
  Graph& graph_;
  int depth_ = 0;
};

}  // namespace

std::string automaton_of_expression(std::string_view expression) {
  Graph graph;
  const Graph::Part own = ExpressionReader(expression, graph).alternatives();
  // Without a search for its start, a text that begins wrongly is refused at once.
  const bool is_anchored =
      expression.starts_with('^') && expression.find("\\|") == std::string::npos;
  return graph.table(is_anchored ? own : graph.joined(graph.any_text(), own), true);
}

std::string automaton_of_glob(std::string_view glob) {
  Graph graph;
  Graph::Part all = graph.part();
  // A last star takes whatever follows.
  bool is_search = false;
  while (!glob.empty()) {
    const std::string one(glob.substr(0, size_of_character(glob, true)));
    glob.remove_prefix(one.size());
    is_search = one == "*" && glob.empty();
    const auto takes = [&](const std::string& text) {
      return ::fnmatch(one.c_str(), text.c_str(), 0) == 0;
    };
    all = graph.joined(
        all, one == "*" ? graph.any_text() : graph.part(Graph::Way::by_byte, bytes_that(takes)));
  }
  return graph.table(all, is_search);
}

}  // namespace weft
