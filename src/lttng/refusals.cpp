#include "lttng/refusals.h"

#include <cstdlib>

#include "probe/describe.h"
#include "probe/site_text.h"
#include "ring/lttng.h"

namespace weft::lttng {
namespace {

// Followed by its text. The list only grows.
struct Refusal {
  Refusal* next;
  std::size_t size;

  char* text() { return reinterpret_cast<char*>(this + 1); }
  std::string_view view() { return {text(), size}; }
};

constinit std::atomic<Refusal*> refusals{nullptr};

}  // namespace

void refuse(const char* provider, const char* event, std::string_view what) {
  const auto write = [&](char* place) {
    probe::SiteText text(place);
    text.add(provider);
    if (event != nullptr) text.add(':').add(event);
    return text.add(' ').add(what).size();
  };
  auto* refusal = static_cast<Refusal*>(std::malloc(sizeof(Refusal) + write(nullptr)));
  if (refusal == nullptr) return;
  *refusal = {refusals.load(), write(refusal->text())};
  for (Refusal* known = refusal->next; known != nullptr; known = known->next) {
    if (known->view() == refusal->view()) return std::free(refusal);
  }
  while (!refusals.compare_exchange_weak(refusal->next, refusal)) {
  }
  repeat_refusals();
}

void repeat_refusals() {
  if (refusals.load() == nullptr) return;
  const probe::ErrnoKeeper keeper;
  probe::follow_recorders();
  const probe::SessionUse session;
  if (!session) return;
  constexpr std::uint8_t kNoTypes = 0;
  for (Refusal* one = refusals.load(); one != nullptr; one = one->next) {
    probe::descriptions_of(*session).list(
        {ring::kRefusalKind, one->text(), one->size, "", &kNoTypes, 0});
  }
}

}  // namespace weft::lttng
