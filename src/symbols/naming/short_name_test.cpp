#include "symbols/naming/short_name.h"

#include <gtest/gtest.h>

namespace weft::symbols {
namespace {

TEST(ShortName, OfSymbols) {
  const std::pair<const char*, const char*> cases[] = {
      {"_ZN5Cache3getEi", "Cache::get"},
      {"_ZNK5Cache3getB5cxx11Ei.cold", "Cache::get"},
      {"_ZN12_GLOBAL__N_14workEv.isra.0.cold", "work"},
      {"_Z3maxIiET_S0_S0_", "max"},
      {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back"},
      {"_ZZ4mainENKUlvE_clEv", "main::{lambda}"},
      {"_ZN5CacheD2Ev", "Cache::~Cache"},
      {"_ZThn8_N5Cache3getEi", "Cache::get"},
      {"_Znwm", "operator new"},
      {"_ZdaPv", "operator delete[]"},
      {"_ZNK5CachecvbEv", "Cache::operator bool"},
      {"_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
       "std::rt::lang_start::{{closure}}"},
      {"pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"},
      {"__GI__IO_file_xsgetn", "_IO_file_xsgetn"},
      {"rehash.part.0", "rehash"},
      {"rehash.constprop.0.lto_priv.1", "rehash"},
      {"main.(*Server).partition", "main.(*Server).partition"},
      {"_Znonsense", "_Znonsense"},
      {"", ""}};
  for (const auto& [symbol, name] : cases) EXPECT_EQ(short_name(symbol), name);
}

TEST(ShortName, OfDeclarations) {
  const std::pair<const char*, const char*> cases[] = {
      {"std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<"},
      {"bool operator< <A<B> >(A<B> const&, A<B> const&)", "operator<"},
      {"A<int>::operator->() const &&", "A::operator->"},
      {"A::operator()(int) const", "A::operator()"},
      {"A::operator[](int)", "A::operator[]"},
      {"std::enable_if<(3>2), void>::type f<&A::operator>>(int)", "f"},
      {"decltype ((a)<(b)) const* ns::less<int>(int, int)", "ns::less"},
      {"A::f(int) const::{lambda(auto:1)#2}::operator()<int>(int) const", "A::f::{lambda}"},
      {"cooperator::run(void (*)(int))", "cooperator::run"},
      {"f<(((", "f"}};
  for (const auto& [declaration, name] : cases) EXPECT_EQ(shorten(declaration), name);
}

}  // namespace
}  // namespace weft::symbols
