#include "analysis/profiler.h"
#include "base/error.h"
#include "base/workers.h"
#include "model/gaps.h"
#include "timeline/picking.h"
#include "timeline/reader.h"

namespace weft {
namespace {

void settle_hooks(const Timeline& timeline, std::vector<Hook>& hooks, Problems& problems) {
  for (const Hook& hook : hooks) check_hook(hook, types_of(timeline));
  // Each costs a look at every type, and perhaps at every event.
  constexpr std::size_t kMostStored = 64;
  for (const Part& part : timeline.parts) {
    std::vector<std::string> texts = part.trace->hooks;
    if (texts.size() > kMostStored) {
      problems.warn(fmt::format("{}: only the first {} of its {} hooks are used", part.trace->path,
                                kMostStored, texts.size()));
      texts.resize(kMostStored);
    }
    for (const std::string& text : texts) {
      try {
        Hook hook = parse_hook(text);
        check_hook(hook, part.trace->types());
        hooks.push_back(std::move(hook));
      } catch (const UsageError& error) {
        problems.warn(
            fmt::format("{}: {}\nThat hook is left out.", part.trace->path, error.what()));
      }
    }
  }
}

}  // namespace

Profile gather_profile(const Timeline& timeline, const Selection& selection, ProfileOptions options,
                       Problems& problems, Progress& progress) {
  settle_hooks(timeline, options.hooks, problems);
  const Selection times{.from = selection.from, .to = selection.to};
  Reader reader(timeline, times, Authors::none, progress);
  reader.resume(open_for_tracking(timeline));
  Profiler profiler(timeline, reader.directory(), selection, options);
  // One thread merges a chunk while the other pairs the one before.
  read_in_parallel(
      reader, usable_cpus(2), [](std::size_t, const Chunk&) {},
      [&](std::size_t, const Chunk& chunk) {
        profiler.add(chunk.events);
        return true;
      });
  Profile profile = profiler.profile();
  // A filter chooses among events, which samples are not.
  if (!picks_events(selection)) profile.sampled.add(timeline, selection);
  return profile;
}

}  // namespace weft
