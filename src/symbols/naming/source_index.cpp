#include "symbols/naming/source_index.h"

#include <dwarf.h>

#include <filesystem>

#include "symbols/naming/short_name.h"

namespace weft::symbols {
namespace {

// Damaged entries can nest or refer to each other without end.
constexpr int kDeepest = 200;

void for_each_range(Dwarf_Die& die, auto take) {
  Dwarf_Addr base = 0, start = 0, end = 0;
  for (std::ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
    take(Range{start, end});
}

void for_each_child(Dwarf_Die& parent, auto take) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0;
       status = dwarf_siblingof(&child, &child)) {
    take(child);
  }
}

const char* text_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

std::optional<Dwarf_Word> number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) != 0) return std::nullopt;
  return number;
}

bool is_class(int tag) {
  return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

// The entry that stands among the function's namespaces and classes.
Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int step = 0; step < 8; ++step) {
    Dwarf_Attribute link;
    Dwarf_Die next;
    if ((dwarf_attr(&die, DW_AT_abstract_origin, &link) == nullptr &&
         dwarf_attr(&die, DW_AT_specification, &link) == nullptr) ||
        dwarf_formref_die(&link, &next) == nullptr) {
      break;
    }
    die = next;
  }
  return die;
}

// Appends the inlined calls in `scope` that contain the address, outermost first.
bool find_inlined(Dwarf_Die& scope, std::uint64_t address, std::vector<Dwarf_Die>& calls,
                  int depth = 0) {
  Dwarf_Die child;
  for (int status = dwarf_child(&scope, &child); status == 0 && depth < kDeepest;
       status = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) continue;
    if (dwarf_haspc(&child, address) > 0) {
      if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
      find_inlined(child, address, calls, depth + 1);
      return true;
    }
    const bool is_bare_block = tag == DW_TAG_lexical_block &&
                               dwarf_hasattr(&child, DW_AT_low_pc) == 0 &&
                               dwarf_hasattr(&child, DW_AT_ranges) == 0;
    if (is_bare_block && find_inlined(child, address, calls, depth + 1)) return true;
  }
  return false;
}

}  // namespace

SourceIndex::SourceIndex(Dwarf* dwarf, Range code, std::string directory)
    : code_(code), directory_(std::move(directory)) {
  Dwarf_Die die;
  std::uint8_t type = 0;
  for (Dwarf_CU* at = nullptr;
       dwarf_get_units(dwarf, at, &at, nullptr, &type, &die, nullptr) == 0;) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    Unit& unit = units_.emplace_back(Unit{.die = die});
    for_each_range(die, [&](Range range) {
      if (code_.contains(range.start)) units_by_address_.add(range, &unit);
    });
  }
}

std::vector<Frame> SourceIndex::frames_at(std::uint64_t address) {
  const std::vector<Unit*> units = units_by_address_.at(address);
  if (units.empty()) return {};
  // Several units may claim an inline function, of which the linker kept the first's copy.
  Unit& unit = *units.back();
  std::vector<Dwarf_Die> scopes;
  if (std::optional<Dwarf_Die> function = function_at(unit, address)) {
    scopes.push_back(*function);
    find_inlined(*function, address, scopes);
  }

  std::vector<Frame> frames(1);
  const auto place = [&](const char* file, std::uint64_t line) {
    if (file == nullptr || line == 0) return;
    frames.back().file = path_of(unit, file);
    frames.back().line = static_cast<std::uint32_t>(line);
  };
  Dwarf_Line* row = address >= unit.dropped_end ? dwarf_getsrc_die(&unit.die, address) : nullptr;
  if (int line = 0; dwarf_lineno(row, &line) == 0)
    place(dwarf_linesrc(row, nullptr, nullptr), line);
  Dwarf_Files* files = nullptr;
  if (scopes.size() > 1) dwarf_getsrcfiles(&unit.die, &files, nullptr);
  for (; !scopes.empty(); scopes.pop_back()) {
    frames.back().function = name_of(scopes.back());
    if (scopes.size() == 1) break;
    frames.emplace_back();
    if (const std::optional<Dwarf_Word> file = number_of(scopes.back(), DW_AT_call_file)) {
      place(dwarf_filesrc(files, *file, nullptr, nullptr),
            number_of(scopes.back(), DW_AT_call_line).value_or(0));
    }
  }
  return frames;
}

// Most functions are outside any other, and finding those skips most of the unit.
std::optional<Dwarf_Die> SourceIndex::function_at(Unit& unit, std::uint64_t address) {
  for (;;) {
    const std::vector<Dwarf_Die> found = unit.functions.at(address);
    if (!found.empty()) return found.front();
    if (unit.indexed == Unit::Depth::everything) return std::nullopt;
    unit.indexed =
        unit.indexed == Unit::Depth::none ? Unit::Depth::namespaces : Unit::Depth::everything;
    unit.functions = {};
    Dwarf_Die contents = contents_of(unit);
    index_functions(unit, contents, 0);
  }
}

Dwarf_Die SourceIndex::contents_of(Unit& unit) const {
  namespace fs = std::filesystem;
  const char* name = text_of(unit.die, DW_AT_dwo_name);
  if (name == nullptr) name = text_of(unit.die, DW_AT_GNU_dwo_name);
  if (name == nullptr) return unit.die;
  // libdw checks the file's id, but would open anything that is at these paths.
  const char* built_in = text_of(unit.die, DW_AT_comp_dir);
  for (const char* middle : {"", built_in != nullptr ? built_in : ""}) {
    std::error_code ignored;
    if (fs::is_other(fs::path(directory_) / middle / name, ignored)) return unit.die;
  }
  Dwarf_Die split{};
  dwarf_cu_info(unit.die.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  return split.addr != nullptr ? split : unit.die;
}

void SourceIndex::index_functions(Unit& unit, Dwarf_Die& parent, int depth) {
  for_each_child(parent, [&](Dwarf_Die& die) {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram) {
      for_each_range(die, [&](Range range) {
        if (code_.contains(range.start)) unit.functions.add(range, die);
        if (range.start < code_.start) unit.dropped_end = std::max(unit.dropped_end, range.end);
      });
    }
    const bool may_have_functions =
        tag == DW_TAG_namespace || tag == DW_TAG_module ||
        (unit.indexed == Unit::Depth::everything &&
         (is_class(tag) || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block));
    if (may_have_functions && depth < kDeepest) index_functions(unit, die, depth + 1);
  });
}

const std::vector<Dwarf_Die>& SourceIndex::children_of(Dwarf_Die& parent) {
  const auto [known, is_new] = children_.try_emplace(parent.addr);
  std::vector<Dwarf_Die>& children = known->second;
  if (is_new) for_each_child(parent, [&](const Dwarf_Die& child) { children.push_back(child); });
  return children;
}

const std::string& SourceIndex::name_of(Dwarf_Die function, int depth) {
  Dwarf_Die declaration = declaration_of(function);
  const auto [known, is_new] = names_.try_emplace(declaration.addr);
  std::string& name = known->second;
  if (!is_new) return name;
  const char* mangled = text_of(function, DW_AT_linkage_name);
  if (mangled == nullptr) mangled = text_of(function, DW_AT_MIPS_linkage_name);
  if (mangled != nullptr && std::string_view(mangled).starts_with("_Z")) {
    name = short_name(mangled);
    if (!name.starts_with("_Z")) return name;
  }
  // GCC gives no mangled name to what is private to a unit.
  const char* plain = text_of(function, DW_AT_name);
  if (plain == nullptr) return name;
  Dwarf_Die unit;
  const bool is_go = dwarf_srclang(dwarf_diecu(&function, &unit, nullptr, nullptr)) == DW_LANG_Go;
  return name = is_go ? plain : shorten(scope_of(declaration, depth) + plain);
}

// Entries have no link to their parent, but lie in the order of a walk from the top.
std::string SourceIndex::scope_of(Dwarf_Die& declaration, int depth) {
  std::string scope;
  Dwarf_Die parent;
  if (dwarf_diecu(&declaration, &parent, nullptr, nullptr) == nullptr) return scope;
  for (; depth < kDeepest; ++depth) {
    const std::vector<Dwarf_Die>& children = children_of(parent);
    const auto next = std::ranges::upper_bound(children, declaration.addr, {}, &Dwarf_Die::addr);
    if (next == children.begin() || next[-1].addr == declaration.addr) break;
    parent = next[-1];
    const int tag = dwarf_tag(&parent);
    const char* name = dwarf_diename(&parent);
    if (tag == DW_TAG_subprogram) {
      scope = name_of(parent, depth + 1) + "::";
    } else if (name != nullptr && (tag == DW_TAG_namespace || is_class(tag))) {
      scope += shorten(name) + "::";
    } else if (is_class(tag)) {
      scope += "{lambda}::";
    }
  }
  return scope;
}

const std::string& SourceIndex::path_of(Unit& unit, const char* file) {
  const auto [known, is_new] = paths_.try_emplace(file);
  if (is_new) {
    const char* built_in = text_of(unit.die, DW_AT_comp_dir);
    const std::filesystem::path start = built_in != nullptr && *built_in == '/' ? built_in : "";
    known->second = (start / file).lexically_normal();
  }
  return known->second;
}

}  // namespace weft::symbols
