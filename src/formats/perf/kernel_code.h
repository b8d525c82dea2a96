#pragma once

#include <map>
#include <string>

#include "formats/perf/header.h"
#include "kevent/symbols.h"
#include "recording/samples.h"
#include "symbols/location.h"

namespace weft::perf {

// Where the recorded kernel had its code. A perf.data has none of its symbols.
class KernelCode {
 public:
  explicit KernelCode(const Header& header) : header_(header) {}

  // `offset` is the address of the symbol that ends the name "[kernel.kallsyms]_text".
  void add_mapping(std::string_view path, symbols::Range range, std::uint64_t offset,
                   const std::string& build_id);
  // Of a BPF program, say.
  void add_symbol(std::string_view name, symbols::Range range);

  // With the recorded addresses: from this kernel if it is the same build, or else from perf's
  // cache. Empty if neither has them.
  std::string kallsyms() const;
  // `symbols` are made from that text.
  Frame frame_at(std::uint64_t address, const kevent::Symbols& symbols) const;

 private:
  struct Piece {
    std::uint64_t end;
    std::string name;  // empty if two have had the place
  };
  using Pieces = std::map<std::uint64_t, Piece>;

  static void add_piece(Pieces& pieces, std::string name, symbols::Range range);
  static const Pieces::value_type* piece_at(const Pieces& pieces, std::uint64_t address);
  std::string relocate(std::string_view kallsyms, bool must_be_in_place) const;

  const Header& header_;
  std::string anchor_, build_id_;
  std::uint64_t anchor_address_ = 0;
  Pieces modules_, functions_;
};

}  // namespace weft::perf
