#pragma once

#include "output/perfetto/cpu_bundles.h"

namespace weft::perfetto {

// The system calls that the importer has seen begin. It ends one only at an exit of the same
// number, and draws all the thread's later calls inside it until then. So where an exit was lost,
// filtered out or never recorded, one is made up, which has no result.
class OpenCalls {
 public:
  // Takes each event before it is written to `cpu`, and also those that are not.
  void add(const KernelAction& action, std::uint64_t time, CpuBundles& cpu, bool is_written);
  // The thread was running where a gap began.
  void lose(std::int32_t tid, std::uint64_t time, CpuBundles& cpu);
  void finish();

 private:
  struct Call {
    CpuBundles* cpu = nullptr;  // of its entry; null if none is open
    std::int32_t tid = 0;
    std::uint32_t number = 0;
    std::uint64_t time = 0;
  };

  Call& call_of(std::int32_t tid) {
    return calls_.get(static_cast<std::uint32_t>(tid), [] { return Call(); });
  }
  static void end(Call& call, std::uint64_t time, CpuBundles& cpu);
  // A call whose end is not known gets no length.
  static void give_up(Call& call);

  FlatMap<Call> calls_;  // by thread
  bool saw_exit_ = false;
};

}  // namespace weft::perfetto
