#include "capture/programs/user_trace.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "capture/programs/tsdl.h"
#include "recording/contents.h"

namespace weft {
namespace {

constexpr const char* kOverwrittenFile = "overwritten";
constexpr const char* kUnwrittenFile = "unwritten";
constexpr std::uint64_t kOverwrittenInstance = 0x10000ULL << 32;
constexpr std::uint64_t kUnwrittenInstance = 0x10001ULL << 32;

// Holes make a file look larger than it is, so a stream's files start small.
constexpr std::uint64_t kFirstCpuFile = 4 << 20;
constexpr std::uint64_t kFirstPoolFile = 128 << 10;
constexpr std::uint64_t kLargestFile = 1 << 30;

// The same for the same recording, so that `recover` need not be told it; distinct otherwise.
Uuid uuid_of(const Manifest& manifest) {
  const std::uint64_t words[] = {static_cast<std::uint64_t>(manifest.clock.anchor) +
                                     (std::uint64_t{manifest.save_number} << 48),
                                 static_cast<std::uint64_t>(manifest.clock.anchor_wall_ns)};
  Uuid uuid{};
  std::memcpy(uuid.data(), words, sizeof words);
  return uuid;
}

std::uint64_t count_in(const Totals& totals) {
  return totals.events + totals.all_lost();
}

bool ends_before(const StreamFile& a, const StreamFile& b) {
  return a.last().timestamp_end < b.last().timestamp_end;
}

}  // namespace

UserTrace::UserTrace(const std::string& recording, const Manifest& manifest, std::uint64_t max_size)
    : directory_(recording + kUserDirectory),
      manifest_(manifest),
      max_size_(max_size),
      uuid_(uuid_of(manifest)) {
  make_directory(directory_);
  for (const std::string& name : list_directory(directory_)) adopt(name);
  write_metadata();
}

void UserTrace::adopt(const std::string& name) {
  const std::string path = directory_ + "/" + name;
  if (is_stream_draft_name(name)) return remove_tree(path);
  if (name == "metadata") {
    const std::string text = read_file(path);
    events_ = tsdl_events_in(text);
    with_namespaces_ = tsdl_has_namespaces(text);
    return;
  }
  if (!is_stream_name(name)) return;
  StreamFile file(path);
  // That file is replaced as more is removed, which would outdate an index.
  if (name != kOverwrittenFile) file.finish();
  const PacketHeader last = file.last();
  if (name == kOverwrittenFile) {
    overwritten_.begin = last.timestamp_begin;
    overwritten_.end = last.timestamp_end;
    overwritten_.lost = last.events_discarded;
    return;
  }
  files_.push_back(std::move(file));
  Stream& stream = streams_[last.stream_instance_id >> 32];
  const auto number = static_cast<std::uint32_t>(last.stream_instance_id);
  if (number < stream.files) return;
  stream.files = number + 1;
  stream.last = files_.back().last_note();
}

void UserTrace::describe(const Catalog& catalog) {
  describe(catalog.descriptions(), catalog.order(), catalog.has_other_namespaces());
}

void UserTrace::describe(const std::map<std::uint32_t, Description>& descriptions,
                         const std::vector<std::uint32_t>& order, bool has_other_namespaces) {
  const bool needs_namespaces = !with_namespaces_ && has_other_namespaces;
  if (described_ == order.size() && !needs_namespaces) return;
  with_namespaces_ |= needs_namespaces;
  std::vector<std::string_view> added;
  for (; described_ < order.size(); ++described_) {
    const std::uint32_t id = order[described_];
    if (!events_.contains(id)) added.push_back(events_[id] = tsdl_event(id, descriptions.at(id)));
  }
  if (failure_) return;
  try {
    needs_namespaces ? write_metadata() : extend_metadata(added);
  } catch (const SystemError& error) {
    note_failure(error.what());
  }
}

// A write makes a file longer by whole pages. No event crosses one, so the file is valid at every
// moment, and its cost does not grow with the events that it has.
void UserTrace::extend_metadata(const std::vector<std::string_view>& events) {
  constexpr std::size_t kPage = 4096;
  std::string text;
  for (const std::string_view event : events) {
    if (event.size() > kPage) return write_metadata();
    const std::size_t room = kPage - (metadata_size_ + text.size()) % kPage;
    if (event.size() > room) text.append(room, '\n');
    text += event;
  }
  const File file(directory_ + "/metadata", O_WRONLY | O_APPEND | O_NOFOLLOW);
  try {
    file.write(bytes_of(text));
  } catch (const SystemError&) {
    // A limit on the size of files can end a write inside a page.
    file.resize(metadata_size_);
    throw;
  }
  metadata_size_ += text.size();
}

void UserTrace::write_metadata() {
  std::string text = tsdl_preamble(uuid_, manifest_, with_namespaces_);
  for (const auto& [id, event] : events_) text += event;
  replace_file(directory_ + "/metadata", text);
  metadata_size_ = text.size();
}

void UserTrace::append(RingId id, const PacketContent& packet) {
  if (!failure_) {
    try {
      Stream& stream = streams_[id.ring];
      if (stream.file == nullptr || !stream.file->has_room(packet)) start_file(id, stream, packet);
      stream.file->append(packet);
      stream.last = stream.file->last_note();
      return;
    } catch (const Error& error) {
      note_failure(error.what());
    }
  }
  unwritten_.begin = std::min(unwritten_.begin, packet.begin);
  unwritten_.end = std::max(unwritten_.end, packet.end);
  unwritten_.lost += packet.events + packet.lost;
}

std::optional<PacketNote> UserTrace::last_note(RingId id) const {
  const auto found = streams_.find(id.ring);
  return found != streams_.end() ? found->second.last : std::nullopt;
}

void UserTrace::mark_cut_short() {
  // It starts where the stream that was last written longest ago ends.
  PacketContent loss{.begin = UINT64_MAX,
                     .end = static_cast<std::uint64_t>(manifest_.clock.anchor),
                     .reason = LossReason::damaged};
  for (const auto& [ring, stream] : streams_) {
    if (!stream.last) continue;
    loss.begin = std::min(loss.begin, stream.last->end_time);
    loss.end = std::max(loss.end, stream.last->end_time);
  }
  loss.begin = std::min(loss.begin, loss.end);
  append(kNoRing, loss);
}

void UserTrace::start_file(RingId id, Stream& stream, const PacketContent& packet) {
  if (stream.file != nullptr) finish_file(*stream.file);
  std::uint64_t capacity =
      std::clamp(stream.capacity * 8, id.cpu >= 0 ? kFirstCpuFile : kFirstPoolFile, kLargestFile);
  if (max_size_ != 0) capacity = std::min(capacity, max_size_ / 32);
  capacity = std::max(capacity, packet.size + StreamFile::kOverhead);
  // Small packets make an index of more than half their size.
  if (max_size_ != 0) make_room(capacity * 2);

  const PacketHeader identity{.uuid = uuid_,
                              .stream_instance_id = std::uint64_t{id.ring} << 32 | stream.files,
                              .cpu_id = id.cpu};
  const std::string name = id.ring == kNoRing.ring ? "lost"
                           : id.cpu >= 0 && id.ring < SegmentFile::kFirstAnnexRing
                               ? fmt::format("cpu{}", id.cpu)
                               : fmt::format("pool{}", id.ring);
  stream.file =
      &files_.emplace_back(fmt::format("{}/{}_{}", directory_, name, stream.files), identity,
                           stream.last.value_or(PacketNote{}), packet.begin, capacity);
  stream.capacity = capacity;
  ++stream.files;
}

void UserTrace::finish_file(StreamFile& file) {
  streams_[file.last().stream_instance_id >> 32].file = nullptr;
  file.finish();
}

void UserTrace::make_room(std::uint64_t bytes) {
  constexpr std::uint64_t kSmallFiles = 48 << 10;
  while (!files_.empty()) {
    std::uint64_t used = kSmallFiles + 2 * metadata_size_;
    std::uint64_t unfinished = 0;
    StreamFile* quietest = nullptr;
    for (StreamFile& file : files_) {
      used += file.footprint();
      if (file.is_finished()) continue;
      unfinished += file.footprint();
      if (quietest == nullptr || ends_before(file, *quietest)) quietest = &file;
    }
    if (used + bytes <= max_size_) return;
    // With many streams it is their unused room that fills the budget.
    if (unfinished > max_size_ / 4) {
      finish_file(*quietest);
    } else {
      remove_oldest();
    }
  }
}

void UserTrace::remove_oldest() {
  // The first files of --keep stay, as far as they take no more than half of the room.
  std::uint64_t room_for_kept = max_size_ / 2;
  auto oldest = files_.end();
  for (auto file = files_.begin(); file != files_.end(); ++file) {
    if (SegmentFile::is_kept(file->last().stream_instance_id >> 32) &&
        file->footprint() <= room_for_kept) {
      room_for_kept -= file->footprint();
    } else if (oldest == files_.end() || ends_before(*file, *oldest)) {
      oldest = file;
    }
  }
  if (oldest == files_.end()) oldest = std::prev(files_.end());
  overwritten_.lost += count_in(oldest->totals());
  overwritten_.end = std::max(overwritten_.end, oldest->last().timestamp_end);
  overwritten_.begin = overwritten_.end;
  for (const StreamFile& file : files_) {
    if (&file != &*oldest && file.totals().lowest) {
      overwritten_.begin =
          std::min(overwritten_.begin, static_cast<std::uint64_t>(*file.totals().lowest));
    }
  }
  // Counted first: a kill between the two must not hide the loss.
  write_loss_file(kOverwrittenFile, kOverwrittenInstance, overwritten_);
  oldest->remove();
  if (!oldest->is_finished()) streams_[oldest->last().stream_instance_id >> 32].file = nullptr;
  files_.erase(oldest);
}

void UserTrace::write_loss_file(const char* name, std::uint64_t instance,
                                const PacketContent& loss) const {
  const std::string hidden = fmt::format("{}/.{}", directory_, name);
  StreamFile file(hidden, {.uuid = uuid_, .stream_instance_id = instance}, {}, loss.begin,
                  StreamFile::kOverhead);
  file.append(loss);
  file.cut_and_rename(fmt::format("{}/{}", directory_, name));
}

void UserTrace::note_failure(const std::string& message) {
  if (!failure_) failure_ = message;
}

Totals UserTrace::finish() {
  const auto attempt = [this](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      note_failure(error.what());
    }
  };
  Totals totals;
  if (unwritten_.lost != 0) {
    attempt([&] { write_loss_file(kUnwrittenFile, kUnwrittenInstance, unwritten_); });
    totals += unwritten_.totals();
  }
  if (overwritten_.lost != 0) totals += overwritten_.totals();
  attempt([&] { write_metadata(); });
  for (StreamFile& file : files_) {
    if (!file.is_finished()) attempt([&] { finish_file(file); });
    totals += file.totals();
  }
  return totals;
}

Totals finish_or_throw(UserTrace& trace) {
  if (trace.failure()) throw Error(*trace.failure());
  const Totals totals = trace.finish();
  if (trace.failure()) throw Error(*trace.failure());
  return totals;
}

}  // namespace weft
