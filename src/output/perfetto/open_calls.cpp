#include "output/perfetto/open_calls.h"

namespace weft::perfetto {

void OpenCalls::end(Call& call, std::uint64_t time, CpuBundles& cpu) {
  if (std::exchange(call.cpu, nullptr) != nullptr) cpu.end_call(time, call.tid, call.number);
}

void OpenCalls::give_up(Call& call) {
  if (call.cpu != nullptr) end(call, call.time, *call.cpu);
}

void OpenCalls::add(const KernelAction& action, std::uint64_t time, CpuBundles& cpu,
                    bool is_written) {
  if (action.meaning == Meaning::raw_syscall_entry) {
    Call& call = call_of(action.tid);
    give_up(call);
    if (is_written) call = {&cpu, action.tid, action.number, time};
  } else if (action.meaning == Meaning::raw_syscall_exit) {
    saw_exit_ = true;
    Call& call = call_of(action.tid);
    if (call.number != action.number) give_up(call);
    if (!is_written) end(call, time, cpu);
    call.cpu = nullptr;
  } else if (action.meaning == Meaning::task_switch && action.leaving.state == TaskState::dead) {
    Call& call = call_of(action.tid);
    if (saw_exit_) end(call, time, cpu);
    give_up(call);
  }
}

// The loss is told at the gap's end, and the thread may have begun a call elsewhere by then.
void OpenCalls::lose(std::int32_t tid, std::uint64_t time, CpuBundles& cpu) {
  Call& call = call_of(tid);
  if (call.time > time) return;
  if (saw_exit_) end(call, time, cpu);
  give_up(call);
}

// Where exits are recorded, a call without one was still under way.
void OpenCalls::finish() {
  if (saw_exit_) return;
  for (Call& call : calls_.values()) give_up(call);
}

}  // namespace weft::perfetto
