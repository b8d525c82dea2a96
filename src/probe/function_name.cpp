// The name of a WEFT_FUNCTION: as --span-of has it, with its classes and namespaces, and without
// its type and template arguments. gcc and clang spell those differently, and give the same name
// here.

#include <weft/detail/abi.h>

#include <cstring>
#include <string_view>

#include "probe/process.h"
#include "probe/site_text.h"
#include "ring/untimed.h"

namespace weft::probe {
namespace {

bool starts_with(const char* text, std::string_view start) {
  return std::strncmp(text, start.data(), start.size()) == 0;
}

// The next character outside brackets.
const char* after(const char* at) {
  int depth = 0;
  do {
    if (starts_with(at, "->"))
      ++at;
    else if (*at == '(' || *at == '<' || *at == '{')
      ++depth;
    else if (*at == ')' || *at == '>' || *at == '}')
      --depth;
  } while (*++at != '\0' && depth > 0);
  return at;
}

// Such as "Cache<K>::" in "int Cache<K>::get(K) [with K = int]".
std::string_view scope_in(const char* signature, std::string_view name) {
  const char* start = signature;
  const char* end = start;
  for (const char* at = start; *at != '\0' && !starts_with(at, " ["); at = after(at)) {
    if (at == end && starts_with(at, name) && at[name.size()] == '(') break;
    // gcc has the qualifiers of the function around a lambda.
    if (starts_with(at, " const::")) at += std::strlen(" const");
    if (starts_with(at, "::")) end = ++at + 1;
    if (*at == ' ' || *at == '*' || *at == '&') start = end = at + 1;
  }
  return {start, static_cast<std::size_t>(end - start)};
}

// Threads that race here store the same bytes.
void write_text(SiteText text, const char* function, const char* signature, const char* fields) {
  const std::string_view name(function, starts_with(function, "operator")
                                            ? std::strlen(function)
                                            : std::strcspn(function, "<"));
  text.add('b').add(ring::kFunctionPrefix);
  const std::string_view scope = scope_in(signature, name);
  bool has_word = false;
  for (const char* at = scope.begin(); at < scope.end(); at = after(at)) {
    if (starts_with(at, " const::")) at += std::strlen(" const");
    if (*at == ':' && has_word) text.add("::");
    if (*at == ':') has_word = false;
    if (std::strchr(":(<{", *at) != nullptr) continue;
    text.add(*at);
    has_word = true;
  }
  // A space would start the name of a field.
  for (const char c : name) text.add(c == ' ' ? '_' : c);
  text.add(fields);
}

}  // namespace
}  // namespace weft::probe

WEFT_API_ int weft_resolve_function_(weft_site_* site, char* text, const char* function,
                                     const char* signature, const char* fields) {
  using namespace weft::probe;
  if (__atomic_load_n(&site->text, __ATOMIC_ACQUIRE) == nullptr) {
    // It hides the harmless race from ThreadSanitizer.
    const SessionUse session;
    write_text(SiteText(text), function, signature, fields);
  }
  return weft_resolve_(site, text);
}
