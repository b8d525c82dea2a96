#include "output/perfetto/flows.h"

#include "model/request_ids.h"

namespace weft::perfetto {

Flow Flows::begin_span(std::uint32_t slot, const Event& event, const Thread& author) {
  if (slot >= open_.size()) open_.resize(slot + 1);
  const bool is_request = event.type->find_field(Field::Role::span_id) != nullptr;
  const auto id = is_request || !requests_.empty() ? request_id_of(event) : std::nullopt;
  if (!id) return {};
  const Key key(event.stream().trace->index, author.process, *id);
  auto request = requests_.find(key);
  if (is_request) {
    if (request != requests_.end()) return {};
    request = requests_.emplace(key, Request{++count_}).first;
  } else if (request == requests_.end() ||
             std::exchange(request->second.worker, &author) == &author) {
    return {};
  }
  open_[slot] = {key, request->second.flow, is_request};
  return {request->second.flow};
}

void Flows::end_span(std::uint32_t slot) {
  if (open_[slot].flow == 0) return;
  const Open open = std::exchange(open_[slot], {});
  const auto request = requests_.find(open.key);
  if (request == requests_.end() || request->second.flow != open.flow) return;
  if (open.is_request) {
    requests_.erase(request);
  } else {
    request->second.worker = nullptr;
  }
}

// Each window of transfers begins in the middle of the last, so that it has the sends that were
// still on their way.
void Flows::follow_traffic(const Timeline& timeline, ThreadDirectory& directory, std::int64_t from,
                           std::int64_t to, const Progress& progress, const Draw& draw) {
  if (!has_traffic(timeline)) return;
  for (std::int64_t done = INT64_MIN; done < to;) {
    const Traffic traffic(timeline, directory, from, to, progress);
    for (const Transfer& send : traffic.all()) {
      const Transfer* receive = send.is_send ? traffic.receiver_of(send).transfer : nullptr;
      if (receive == nullptr) continue;
      const std::int64_t later = std::max(send.ts, receive->ts);
      // A send that took nothing has the same offset as the one that was tried next.
      if (later <= done || later > traffic.until() ||
          traffic.sender_of(*receive, send.offset - receive->offset).transfer != &send) {
        continue;
      }
      draw(send, {++count_});
      draw(*receive, {count_, true});
    }
    if (traffic.until() <= done || traffic.all().empty()) break;
    done = traffic.until();
    from = traffic.all()[traffic.all().size() / 2].ts;
  }
}

}  // namespace weft::perfetto
