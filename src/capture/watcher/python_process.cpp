#include "capture/watcher/python_process.h"

#include <algorithm>
#include <cstring>

#include "base/lines.h"
#include "base/numbers.h"
#include "base/units.h"
#include "recording/python.h"

namespace weft {
namespace {

// Any of these lists may have become a circle by the time that it is read.
constexpr std::size_t kMostPythonFrames = 128;
constexpr std::size_t kMostPythonThreads = 4096;
constexpr std::size_t kMostTaskSpans = 256;
constexpr std::uint64_t kInstructionSize = 2;

bool is_under(std::string_view path, const std::string& directory) {
  return !directory.empty() && path.starts_with(directory) &&
         path.substr(directory.size()).starts_with('/');
}

}  // namespace

std::unique_ptr<PythonProcess> PythonProcess::find(pid_t tid, std::string_view maps,
                                                   SampleBook& book) {
  constexpr std::uint64_t kLargestData = 1 << 18;
  while (!maps.empty()) {
    const std::string_view line = take_line(maps);
    if (line.find(WEFT_PYTHON_FILE) == line.npos || line.find(" rw-p ") == line.npos) continue;
    const auto start = leading_number<std::uint64_t>(line, 16).value_or(0);
    const auto end = leading_number<std::uint64_t>(line.substr(line.find('-') + 1), 16).value_or(0);
    std::string data(std::min(end - start, kLargestData), '\0');
    data.resize(read_memory(tid, start, data.data(), data.size()));
    const std::size_t at = data.find(WEFT_PYTHON_MAGIC, 0, sizeof WEFT_PYTHON_MAGIC);
    weft_python layout{};
    if (at == data.npos || data.size() - at < sizeof layout) continue;
    std::memcpy(&layout, data.data() + at, sizeof layout);
    if (layout.self == start + at) return std::make_unique<PythonProcess>(layout, tid, book);
  }
  return nullptr;
}

PythonProcess::PythonProcess(const weft_python& layout, pid_t tid, SampleBook& book)
    : layout_(layout), book_(book) {
  objects_.look_through(tid);
  library_ = objects_.c_string(layout_.library);
  package_ = objects_.c_string(layout_.package);
}

bool PythonProcess::is_of_library(std::string_view path) const {
  return path.starts_with("<frozen ") ||
         (is_under(path, library_) && path.find("-packages/", library_.size()) == path.npos);
}

void PythonProcess::begin_look(pid_t tid, std::int64_t now) {
  objects_.look_through(tid);
  now_ = now;
  if (now < codes_expire_at_) return;
  codes_expire_at_ = now + kSecond;
  codes_.clear();
}

std::uint64_t PythonProcess::frame_of(std::uint64_t state) {
  const std::uint64_t frame = objects_.at(state + layout_.thread_frame);
  return layout_.has_c_frames != 0 ? objects_.at(frame + layout_.c_frame_frame) : frame;
}

// A thread that calls into Python from C gets a new state each time.
std::uint64_t PythonProcess::state_of(std::uint32_t vtid) {
  const auto known = states_.find(vtid);
  if (known != states_.end() && objects_.at(known->second + layout_.thread_vtid) == vtid &&
      frame_of(known->second) != 0) {
    return known->second;
  }
  if (now_ < next_listing_) return 0;
  states_.clear();
  std::uint64_t state = objects_.at(layout_.threads);
  std::size_t count = 0;
  // One that is about to start may have the id of the thread that made it, which comes later.
  for (; state != 0 && count < kMostPythonThreads; ++count) {
    states_[objects_.at(state + layout_.thread_vtid)] = state;
    state = objects_.at(state + layout_.thread_next);
  }
  const auto found = states_.find(vtid);
  if (found != states_.end() && frame_of(found->second) != 0) return found->second;
  constexpr std::int64_t kPauseForEach = 100'000;
  next_listing_ = now_ + static_cast<std::int64_t>(count) * kPauseForEach;
  return 0;
}

PythonProcess::Code& PythonProcess::code_at(std::uint64_t address) {
  const std::array<std::uint64_t, 5> signature = {
      objects_.at(address + layout_.code_name), objects_.at(address + layout_.code_file),
      objects_.at(address + layout_.code_lines), objects_.at(address + layout_.object_size),
      objects_.at<std::uint32_t>(address + layout_.code_first_line)};
  Code& code = codes_[address];
  if (code.signature == signature) return code;
  const auto [name, file, lines, size, first_line] = signature;
  code = {signature, {objects_.text(name), objects_.text(file)}, objects_.bytes(lines)};
  const std::string& path = code.frame.file;
  code.frame.module = is_of_library(path) ? kPythonLibrary : path.substr(path.rfind('/') + 1);
  code.frame.line = first_line;
  code.is_hidden = is_under(path, package_);
  return code;
}

// False if it is not a frame.
bool PythonProcess::add_frame(std::uint64_t frame, Stack& stack) {
  const auto owner = objects_.at<std::uint8_t>(frame + layout_.frame_owner);
  if (owner >= layout_.first_owner_without_code) return true;
  const std::uint64_t address = objects_.reference_at(frame + layout_.frame_code);
  if (address == 0 || objects_.type_of(address) != layout_.code_type) return false;
  // Before its first instruction, it may point just before them.
  const std::uint64_t next = (objects_.at(frame + layout_.frame_instruction) + kInstructionSize -
                              address - layout_.code_instructions) /
                             kInstructionSize;
  if (next > objects_.at(address + layout_.object_size)) return false;
  const bool is_being_set_up =
      owner != layout_.owned_by_generator &&
      next <= objects_.at<std::uint32_t>(address + layout_.code_first_traceable);
  if (is_being_set_up) return true;
  stack.is_in_task |=
      (objects_.at<std::uint32_t>(address + layout_.code_flags) & layout_.is_coroutine) != 0;
  Code& code = code_at(address);
  if (code.frame.function.empty()) return false;
  if (code.is_hidden) return true;
  const auto [place, is_new] = code.places.try_emplace(next);
  if (is_new) {
    symbols::Frame named = code.frame;
    const auto line = python_line(code.lines, static_cast<std::int32_t>(named.line), next - 1);
    if (line != 0) named.line = line;
    place->second = book_.place_of(named);
  }
  stack.places.push_back(place->second);
  return true;
}

PythonProcess::Stack PythonProcess::stack_of(pid_t tid, std::uint32_t vtid, std::int64_t now) {
  begin_look(tid, now);
  const std::uint64_t state = state_of(vtid);
  if (state == 0) return {};
  Stack stack;
  std::uint64_t frame = frame_of(state);
  for (std::size_t count = 0; frame != 0 && count < kMostPythonFrames; ++count) {
    if (!add_frame(frame, stack)) return {};
    frame = objects_.at(frame + layout_.frame_previous);
  }
  return stack;
}

// What a suspended coroutine awaits is at the top of its stack of values.
PythonProcess::Places PythonProcess::suspended_at(std::uint64_t coroutine) {
  constexpr std::uint64_t kSlotSize = sizeof(std::uint64_t);
  Stack stack;
  for (std::size_t count = 0; coroutine != 0 && count < kMostPythonFrames; ++count) {
    const std::uint64_t type = objects_.type_of(coroutine);
    if (type != layout_.coroutine_type && type != layout_.generator_type) break;
    const auto state = objects_.at<std::int8_t>(coroutine + layout_.generator_state);
    const std::uint64_t frame = coroutine + layout_.generator_frame;
    if (state < layout_.first_suspended || state > layout_.last_suspended ||
        !add_frame(frame, stack)) {
      return {};
    }
    if (type == layout_.generator_type) break;
    const std::uint64_t top =
        layout_.top_is_pointer != 0
            ? objects_.at(frame + layout_.frame_top)
            : frame + layout_.frame_slots +
                  kSlotSize * objects_.at<std::uint32_t>(frame + layout_.frame_top);
    coroutine = objects_.reference_at(top - kSlotSize * layout_.awaited_depth);
  }
  if (stack.places.empty()) return {};
  std::ranges::reverse(stack.places);
  stack.places.push_back(book_.place_of({"<task>", "", std::string(kPythonLibrary)}));
  return stack.places;
}

std::vector<PythonProcess::Await> PythonProcess::awaits_of(pid_t tid, std::uint32_t vtid,
                                                           std::int64_t now) {
  std::uint64_t next = 0;
  read_memory(tid, layout_.self + offsetof(weft_python, task_spans), &next, sizeof next);
  if (next == 0) return {};
  begin_look(tid, now);
  const std::uint64_t state = state_of(vtid);
  std::vector<Await> awaits;
  for (std::size_t count = 0; next != 0 && count < kMostTaskSpans; ++count) {
    const auto span = objects_.at<weft_python_task_span>(next);
    next = span.next;
    if (span.thread != state) continue;
    Places places = suspended_at(span.coroutine);
    if (!places.empty()) awaits.push_back({span.id, std::move(places)});
  }
  return awaits;
}

std::uint32_t PythonProcess::gil_holder(pid_t tid) {
  objects_.look_through(tid);
  if (objects_.at<std::int32_t>(layout_.gil_locked) != 1) return 0;
  return objects_.at(objects_.at(layout_.gil_holder) + layout_.thread_vtid);
}

std::string PythonProcess::name_of(pid_t tid, std::uint32_t vtid) {
  objects_.look_through(tid);
  for (std::size_t i = 0; i < WEFT_PYTHON_MOST_NAMES; ++i) {
    using Entry = weft_python_thread_name;
    const auto entry = objects_.at<Entry>(layout_.thread_names + i * sizeof(Entry));
    if (entry.vtid == vtid) return {entry.name, ::strnlen(entry.name, sizeof entry.name)};
    if (entry.vtid == 0) break;
  }
  return "";
}

}  // namespace weft
