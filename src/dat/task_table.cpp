#include "dat/task_table.h"

#include "dat/encoder.h"

namespace weft::dat {

ThreadRecord record_of(TaskName task) {
  return {task.from,           static_cast<std::uint32_t>(task.tid), task.pid, task.pid, task.tid,
          std::move(task.comm)};
}

std::string encode_task_table(std::span<const TaskName> tasks) {
  Encoder out{std::endian::little};
  for (const TaskName& task : tasks) {
    out.put(static_cast<std::uint64_t>(task.from)).put(task.tid).put(task.pid).c_string(task.comm);
  }
  return out.bytes;
}

std::vector<TaskName> decode_task_table(std::string_view payload) {
  constexpr std::size_t kNameOffset = 16;
  constexpr std::endian kOrder = std::endian::little;
  std::vector<TaskName> tasks;
  for (std::size_t end; (end = payload.find('\0', kNameOffset)) != std::string_view::npos;
       payload.remove_prefix(end + 1)) {
    tasks.push_back({Ticks{load<std::uint64_t>(payload.data(), kOrder)},
                     load<std::int32_t>(payload.data() + 8, kOrder),
                     load<std::int32_t>(payload.data() + 12, kOrder),
                     std::string(payload.substr(kNameOffset, end - kNameOffset))});
  }
  return tasks;
}

}  // namespace weft::dat
