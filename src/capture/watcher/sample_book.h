#pragma once

#include <deque>
#include <map>
#include <string>

#include "capture/watcher/looks.h"
#include "symbols/namer.h"

namespace weft {

// Gathers samples into chunks, and holds each back until its frames have their names.
class SampleBook {
 public:
  explicit SampleBook(symbols::Modules& modules) : namer_(modules) {}

  void add(const Sight& sight, std::uint64_t begin, std::uint64_t end);
  // So that the names are ready when the sample is added.
  void ask_for_names(const std::vector<symbols::Location>& stack);
  // A location that stands for a frame whose name is known, such as an interpreter's.
  symbols::Location place_of(const symbols::Frame& frame);
  void close_chunk();

  // Naming moves on only in this call.
  void collect_names();
  bool holds_chunks() const { return !closed_.empty(); }
  bool awaits_names() const { return namer_.outstanding() != 0; }
  // The closed chunks that are ready, as they are stored.
  std::string take_named();
  // Makes all ready, with the names of symbols or with addresses where the rest would take longer.
  void give_up() { namer_.give_up(); }
  // The other closed ones, with addresses in place of the missing names. They stay in the book.
  std::string rest();

 private:
  struct Draft {
    std::map<Sight, std::uint32_t> sights;  // to their activities
    std::vector<SampleChunk::Sample> samples;
  };

  bool is_named(const Draft& draft) const;
  std::string encode(const Draft& draft);

  symbols::Namer namer_;
  std::map<symbols::Location, std::vector<symbols::Frame>> names_;  // empty until the answer
  std::map<Frame, std::uint64_t> given_places_;
  std::vector<symbols::Frame> given_{{"(too many places)"}};  // by address
  Draft open_;
  std::deque<Draft> closed_;
};

}  // namespace weft
