#include "capture/programs/annex_translator.h"

#include "base/bytes.h"
#include "ring/event_header.h"

namespace weft {

Verdict AnnexTranslator::learn(std::uint32_t id) {
  if (!catalog_.descriptions().contains(id)) catalog_.update();
  ring::EntryCopy entry;
  if (!catalog_.descriptions().contains(id) || !annex_.descriptions().read(id, entry))
    return Verdict::damaged;
  // No user may take the room that the others need.
  const ring::DescriptionTable table = main_.descriptions();
  const std::uint32_t main_id =
      table.is_half_full() ? table.find(entry.shape()) : table.find_or_add(entry.shape());
  if (main_id == ring::kUndescribedId) return Verdict::no_id_left;
  main_ids_.resize(catalog_.shapes().size(), ring::kUndescribedId);
  main_ids_[id] = main_id;
  return Verdict::sound;
}

Verdict AnnexTranslator::translate(std::uint8_t* data, std::size_t size) {
  for (std::size_t at = 0; at < size;) {
    const ring::EventHeader header = ring::decode_header(data + at, 0);
    if (header.size == ring::kCompactHeaderSize) return Verdict::damaged;
    std::uint8_t* id = data + at + ring::id_offset(header.size);
    at += header.size;
    std::uint8_t* thread = data + at - sizeof(std::uint32_t);
    store(thread, annex_.key_of(load<std::uint32_t>(thread)));
    if (header.id == ring::kTooBigId || header.id == ring::kUndescribedId) continue;
    if (header.id >= main_ids_.size() || main_ids_[header.id] == ring::kUndescribedId) {
      if (const Verdict verdict = learn(header.id); verdict != Verdict::sound) return verdict;
    }
    store(id, main_ids_[header.id]);
    const Catalog::Shape& shape = catalog_.shapes()[header.id];
    at += shape.fixed;
    shape.skip_sequences(data, at, size);
  }
  return Verdict::sound;
}

}  // namespace weft
