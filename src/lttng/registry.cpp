// Connects tracepoints to their providers' events. Each file of a program registers the ones or the
// others as it is loaded, in any order, and takes them back before it is unloaded.

#include <pthread.h>

#include <cstdlib>
#include <span>
#include <utility>

#include "lttng/event.h"
#include "lttng/readers.h"
#include "probe/process.h"
#include "probe/site_text.h"

namespace weft::lttng {
namespace {

struct Module {
  std::span<abi::Tracepoint* const> tracepoints;
  Module* next;
};

constinit pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit Module* modules = nullptr;
constinit Event* buckets[2048] = {};
// Those of unregistered providers. They wait for the next registration to be freed, so that a
// thread that is still in a tracepoint while the process exits finds them.
constinit Event* retired = nullptr;
// Stands for a provider without events, since a null answer ends the program.
constinit char no_events = 0;

class RegistryLock {
 public:
  RegistryLock() { pthread_mutex_lock(&registry_mutex); }
  RegistryLock(const RegistryLock&) = delete;
  ~RegistryLock() { pthread_mutex_unlock(&registry_mutex); }

 private:
  probe::ErrnoKeeper keeper_;
};

__attribute__((constructor(102))) void prepare_for_forks() {
  pthread_atfork([] { pthread_mutex_lock(&registry_mutex); },
                 [] { pthread_mutex_unlock(&registry_mutex); },
                 [] {
                   forget_other_readers();
                   pthread_mutex_unlock(&registry_mutex);
                 });
}

Event*& bucket_of(std::string_view event_name) {
  std::size_t hash = 0;
  for (const char c : event_name) hash = hash * 31 + static_cast<unsigned char>(c);
  return buckets[hash % std::size(buckets)];
}

Event* find_event(const abi::Tracepoint& tracepoint) {
  bool has_namesake = false;
  for (Event* event = bucket_of(tracepoint.event_name); event != nullptr;
       event = event->next_in_bucket) {
    const abi::EventDescription& description = *event->description;
    if (std::strcmp(description.name, tracepoint.event_name) != 0 ||
        std::strcmp(description.provider->name, tracepoint.provider_name) != 0) {
      continue;
    }
    if (std::strcmp(description.event_class->signature, tracepoint.signature) == 0) return event;
    has_namesake = true;
  }
  if (has_namesake) {
    refuse(tracepoint.provider_name, tracepoint.event_name,
           "is not recorded where it was built with other arguments than its provider");
  }
  return nullptr;
}

void connect(const Module& module) {
  for (abi::Tracepoint* tracepoint : module.tracepoints) {
    // A linker may leave holes in the list.
    if (tracepoint == nullptr || tracepoint->probes != nullptr) continue;
    Event* event = find_event(*tracepoint);
    if (event == nullptr) continue;
    __atomic_store_n(&tracepoint->probes, &event->probes[0], __ATOMIC_RELEASE);
    __atomic_store_n(&tracepoint->is_on, needs_calls(event->site, event->text()), __ATOMIC_RELEASE);
  }
}

// Only the provider's tracepoints, unless that is null. Returns whether any of them was on.
bool disconnect(const Module& module, const abi::Provider* provider) {
  bool was_on = false;
  for (abi::Tracepoint* tracepoint : module.tracepoints) {
    if (tracepoint == nullptr || tracepoint->probes == nullptr) continue;
    const auto* common = static_cast<const abi::EventCommon*>(tracepoint->probes->data);
    if (provider != nullptr &&
        static_cast<const Event*>(common->recorder)->description->provider != provider) {
      continue;
    }
    was_on |= __atomic_exchange_n(&tracepoint->is_on, 0, __ATOMIC_RELAXED) != 0;
    __atomic_store_n(&tracepoint->probes, nullptr, __ATOMIC_RELEASE);
  }
  return was_on;
}

void connect_all() {
  for (const Module* module = modules; module != nullptr; module = module->next) connect(*module);
}

void refuse_version(const abi::Provider& provider) {
  char why[160];
  probe::SiteText text(why);
  text.add("is not recorded: it is a provider of version ").add_number(provider.major);
  text.add('.').add_number(provider.minor).add(", and weft knows version 3, from LTTng-UST 2.13");
  refuse(provider.name, nullptr, {why, text.size()});
}

// Returns the first of them.
Event* add_events(const abi::Provider& provider) {
  Event* first = nullptr;
  for (const abi::EventDescription* description :
       std::span(provider.events, provider.event_count)) {
    Event* event = make_event(provider, *description);
    if (event == nullptr) continue;
    event->next_of_provider = std::exchange(first, event);
    event->next_in_bucket = std::exchange(bucket_of(description->name), event);
  }
  return first;
}

void retire(Event& event) {
  Event** link = &bucket_of(event.description->name);
  while (*link != &event) link = &(*link)->next_in_bucket;
  *link = event.next_in_bucket;
  event.next_in_bucket = std::exchange(retired, &event);
}

}  // namespace
}  // namespace weft::lttng

using namespace weft::lttng;

WEFT_LTTNG_API void* lttng_ust_probe_register(const abi::Provider* provider) {
  const RegistryLock lock;
  while (retired != nullptr) std::free(std::exchange(retired, retired->next_in_bucket));
  if (provider->major != abi::kProviderMajor) {
    refuse_version(*provider);
    return &no_events;
  }
  Event* first = add_events(*provider);
  if (first == nullptr) return &no_events;
  connect_all();
  return first;
}

WEFT_LTTNG_API void lttng_ust_probe_unregister(void* registration) {
  if (registration == nullptr || registration == &no_events) return;
  const RegistryLock lock;
  auto* first = static_cast<Event*>(registration);
  bool was_on = false;
  for (const Module* module = modules; module != nullptr; module = module->next)
    was_on |= disconnect(*module, first->description->provider);
  for (Event* event = first; event != nullptr; event = event->next_of_provider) retire(*event);
  // Another file may have a copy of the provider.
  connect_all();
  if (was_on) wait_for_readers();
}

WEFT_LTTNG_API int lttng_ust_tracepoint_module_register(abi::Tracepoint* const* first, int count) {
  const RegistryLock lock;
  auto* module = static_cast<Module*>(std::malloc(sizeof(Module)));
  if (module == nullptr) return -ENOMEM;
  *module = {{first, static_cast<std::size_t>(count)}, modules};
  modules = module;
  connect(*module);
  return 0;
}

WEFT_LTTNG_API int lttng_ust_tracepoint_module_unregister(abi::Tracepoint* const* first) {
  const RegistryLock lock;
  Module** link = &modules;
  while (*link != nullptr && (*link)->tracepoints.data() != first) link = &(*link)->next;
  if (*link == nullptr) return 0;
  disconnect(**link, nullptr);
  std::free(std::exchange(*link, (*link)->next));
  // Files that define the same tracepoint share one.
  connect_all();
  return 0;
}
