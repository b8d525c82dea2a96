#include "symbols/naming/short_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "base/word.h"

namespace weft::symbols {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

// The length of the symbol after the word "operator", or 0 if a type or a word follows.
std::size_t operator_length(std::string_view text) {
  for (const std::string_view symbol :
       {"()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"}) {
    if (text.starts_with(symbol)) return symbol.size();
  }
  return std::min(text.size(), text.find_first_not_of("+-*/%^&|~!=,"));
}

// Removes the bracket that `text` starts with, and all up to its partner.
std::string_view take_brackets(std::string_view& text) {
  // Between parentheses, < and > may be comparisons.
  int round = 0, angle = 0;
  std::size_t at = 0;
  do {
    if (text.substr(at).starts_with("operator")) {
      at += 8 + operator_length(text.substr(at + 8));
      continue;
    }
    const char c = text[at++];
    if (c == '(' || c == '[' || c == '{') ++round;
    if (c == ')' || c == ']' || c == '}') --round;
    if (round == 0 && c == '<') ++angle;
    if (round == 0 && c == '>') --angle;
  } while (at < text.size() && (round > 0 || angle > 0));
  const std::string_view taken = text.substr(0, at);
  text.remove_prefix(at);
  return taken;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != kNowhere; at += to.size())
    text.replace(at, from.size(), to);
}

// Rust's older mangling is C++'s, with a hash at the end and escapes of its own.
bool tidy_rust(std::string& name) {
  constexpr std::size_t kHashLength = 19;
  const std::size_t hash = name.size() - kHashLength;
  if (name.size() <= kHashLength || name.compare(hash, 3, "::h") != 0 ||
      name.find_first_not_of("0123456789abcdef", hash + 3) != kNowhere) {
    return false;
  }
  name.resize(hash);
  constexpr std::pair<std::string_view, std::string_view> kEscapes[] = {
      {"_$LT$", "<"}, {"_$u7b$", "{"}, {"$LT$", "<"},  {"$GT$", ">"},  {"$RF$", "&"},
      {"$BP$", "*"},  {"$LP$", "("},   {"$RP$", ")"},  {"$C$", ","},   {"$u20$", " "},
      {"$u5b$", "["}, {"$u5d$", "]"},  {"$u7b$", "{"}, {"$u7d$", "}"}, {"..", "::"}};
  for (const auto& [from, to] : kEscapes) replace_all(name, from, to);
  return true;
}

// Go's names have dots too, so only known suffixes go.
std::string_view without_clone_suffix(std::string_view symbol) {
  for (const std::string_view suffix : {".cold", ".isra", ".part", ".constprop", ".lto_priv",
                                        ".localalias", ".llvm", ".__uniq", ".specialized"}) {
    const std::size_t at = symbol.find(suffix);
    if (at == kNowhere || at == 0) continue;
    const std::string_view rest = symbol.substr(at + suffix.size());
    if (rest.starts_with('.') || (rest.empty() && (suffix == ".cold" || suffix == ".localalias")))
      symbol = symbol.substr(0, at);
  }
  return symbol;
}

}  // namespace

std::string shorten(std::string_view name) {
  std::string result;
  bool is_in_operator = false;
  while (!name.empty()) {
    const char c = name.front();
    if (skip(name, "(anonymous namespace)::")) continue;
    if (name.starts_with("operator") && (result.empty() || !is_word_character(result.back())) &&
        (name.size() == 8 || !is_word_character(name[8]))) {
      const std::size_t length = 8 + operator_length(name.substr(8));
      result += name.substr(0, length);
      name.remove_prefix(length);
      is_in_operator = true;
    } else if (c == '{') {
      const std::string_view unnamed = take_brackets(name);
      result += unnamed.starts_with("{lambda") ? "{lambda}" : "{unnamed}";
    } else if (c == '<' || c == '(' || (c == '[' && !name.starts_with("[]"))) {
      take_brackets(name);
      if (c != '(') continue;
      is_in_operator = false;
      while (skip(name, " const") || skip(name, " volatile") || skip(name, " &&") ||
             (!name.starts_with(" & ") && skip(name, " &"))) {
      }
    } else {
      name.remove_prefix(1);
      result += c;
      // What came before was the return type, or words such as "virtual thunk to".
      if (c == ' ' && !is_in_operator && !name.starts_with('[')) result.clear();
    }
  }
  replace_all(result, "{lambda}::operator()", "{lambda}");
  replace_all(result, "std::__cxx11::", "std::");
  replace_all(result, "std::__1::", "std::");
  return std::string(trim(result));
}

std::string short_name(std::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@', 1));
  skip(symbol, "__GI_");  // glibc's alias for its own calls
  symbol = without_clone_suffix(symbol);
  if (!symbol.starts_with("_Z")) return std::string(symbol);
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(std::string(symbol).c_str(), nullptr, nullptr, nullptr), std::free);
  if (!demangled) return std::string(symbol);
  std::string name = demangled.get();
  if (tidy_rust(name)) return name;
  const std::string shortened = shorten(name);
  return shortened.empty() ? name : shortened;
}

}  // namespace weft::symbols
