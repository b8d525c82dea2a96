#include "capture/watcher/cpu_samples.h"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/session/machine.h"
#include "capture/watcher/thread_files.h"

namespace weft {
namespace {

using ring::StackSamples;

constexpr std::int64_t kPerfPeriod = kMillisecond;
constexpr std::uint32_t kPerfStackSize = 16 << 10;
constexpr std::size_t kPerfRingSize = 256 << 10;

// perf gives registers in the order of their numbers.
#if defined(__x86_64__)
constexpr std::uint64_t kPerfRegisters =
    1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
constexpr std::string_view kSystemCall = "\x0f\x05";
#else
constexpr std::uint64_t kPerfRegisters = std::uint64_t{0xf} << PERF_REG_ARM64_X29;
constexpr std::string_view kSystemCall{"\x01\x00\x00\xd4", 4};
#endif
constexpr bool kHasLinkRegister = std::popcount(kPerfRegisters) == 4;

std::size_t perf_mapping_size() {
  return ::getpagesize() + kPerfRingSize;
}

std::optional<CpuSample> parse_perf_sample(Bytes record, bool was_in_kernel) {
  ByteReader in(record, std::endian::native, "a sample of perf");
  CpuSample sample{in.read<std::uint64_t>(), kPerfPeriod, was_in_kernel};
  if (in.read<std::uint64_t>() != PERF_SAMPLE_REGS_ABI_64) return std::nullopt;
  sample.registers.fp = in.read<std::uint64_t>();
  if (kHasLinkRegister) sample.registers.lr = in.read<std::uint64_t>();
  sample.registers.sp = in.read<std::uint64_t>();
  sample.registers.pc = in.read<std::uint64_t>();
  const Bytes stack = in.take(in.read<std::uint64_t>());
  const std::uint64_t filled = stack.empty() ? 0 : in.read<std::uint64_t>();
  sample.stack.assign(stack.data(), stack.data() + std::min(filled, stack.size()));
  return sample;
}

}  // namespace

bool OwnSamples::find(StackSamples::Head& head) {
  if (address_ != 0 && read_memory(tid_, address_, &head, 1) == 0) tid_ = pid_;
  const auto is_at = [&](std::uint64_t address) {
    address_ = address;
    return address != 0 && read_memory(tid_, address, &head, sizeof head) == sizeof head &&
           head.magic == StackSamples::kMagic && head.vtid == vtid_;
  };
  if (!is_at(address_) && std::ranges::none_of(segment_.parts(), [&](const SegmentFile* part) {
        return is_at(part->extras().samples_of(vtid_, part->layout()));
      })) {
    address_ = 0;
    return false;
  }
  return true;
}

bool OwnSamples::read(std::uint64_t since, std::vector<CpuSample>& samples) {
  StackSamples::Head head{};
  if (!find(head)) return false;
  copy(address_, head, since, UINT64_MAX, last_time_, samples);
  return true;
}

void OwnSamples::read_waits(std::uint64_t since, std::uint64_t until,
                            std::vector<CpuSample>& samples) {
  StackSamples::Head head{};
  if (!find(head)) return;
  const std::uint64_t address = address_ + sizeof(StackSamples);
  if (read_memory(tid_, address, &head, sizeof head) == sizeof head)
    copy(address, head, since, until, last_wait_, samples);
}

void OwnSamples::copy(std::uint64_t address, const StackSamples::Head& head, std::uint64_t since,
                      std::uint64_t until, std::uint64_t& last_time,
                      std::vector<CpuSample>& samples) const {
  const std::uint64_t taken = head.taken;
  // The place after the last may be half written.
  for (std::uint64_t n = taken - std::min<std::uint64_t>(taken, StackSamples::kCount - 1);
       n != taken; ++n) {
    const std::uint64_t place = n % StackSamples::kCount;
    const ring::StackSample& own = head.samples[place];
    if (own.time <= last_time || own.time < since || own.time > until) continue;
    CpuSample sample{own.time,
                     static_cast<std::int64_t>(std::min<std::uint64_t>(own.cpu_ns, 60 * kSecond)),
                     own.user_ns < own.cpu_ns / 2,
                     {own.pc, own.sp, own.fp}};
    if (kHasLinkRegister) sample.registers.lr = own.lr;
    sample.stack.resize(std::min<std::uint64_t>(own.stack_size, StackSamples::kLargestStack));
    const std::uint64_t stack =
        address + offsetof(StackSamples, stacks) + place * StackSamples::kLargestStack;
    sample.stack.resize(read_memory(tid_, stack, sample.stack.data(), sample.stack.size()));
    std::uint64_t taken_since = UINT64_MAX;
    read_memory(tid_, address + offsetof(StackSamples::Head, taken), &taken_since, 8);
    last_time = own.time;
    if (taken_since - n < StackSamples::kCount) samples.push_back(std::move(sample));
  }
}

std::unique_ptr<PerfSamples> PerfSamples::open(pid_t tid) {
  perf_event_attr attributes{
      .type = PERF_TYPE_SOFTWARE,
      .size = sizeof attributes,
      .config = PERF_COUNT_SW_TASK_CLOCK,
      .sample_period = kPerfPeriod,
      .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER};
  attributes.exclude_hv = attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.sample_regs_user = kPerfRegisters;
  attributes.sample_stack_user = kPerfStackSize;
  for (const bool sees_kernel : {true, false}) {
    attributes.exclude_kernel = !sees_kernel;
    const Fd event(static_cast<int>(
        ::syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
    if (!event) continue;
    void* ring =
        ::mmap(nullptr, perf_mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
    if (ring != MAP_FAILED) return std::unique_ptr<PerfSamples>(new PerfSamples(ring, sees_kernel));
  }
  return nullptr;
}

PerfSamples::~PerfSamples() {
  ::munmap(ring_, perf_mapping_size());
}

void PerfSamples::read(std::uint64_t now, const Scale& scale, std::vector<CpuSample>& samples) {
  const std::int64_t now_ns = monotonic_ns();
  auto& control = *static_cast<perf_event_mmap_page*>(ring_);
  const std::uint8_t* data = static_cast<const std::uint8_t*>(ring_) + ::getpagesize();
  const std::uint64_t head = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
  std::vector<std::uint8_t> record;
  for (std::uint64_t tail = control.data_tail; tail != head; tail += record.size()) {
    const std::size_t at = tail % kPerfRingSize;
    perf_event_header header{};
    std::memcpy(&header, data + at, sizeof header);
    record.assign(data + at, data + std::min(at + header.size, kPerfRingSize));
    record.insert(record.end(), data, data + (header.size - record.size()));
    if (header.type != PERF_RECORD_SAMPLE) continue;
    std::optional<CpuSample> sample =
        parse_perf_sample(Bytes(record).subspan(sizeof header),
                          (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL);
    if (!sample) continue;
    const std::int64_t age = now_ns - static_cast<std::int64_t>(sample->time);
    sample->time = now - scale.ticks_in(std::max<std::int64_t>(age, 0));
    samples.push_back(std::move(*sample));
  }
  __atomic_store_n(&control.data_tail, head, __ATOMIC_RELEASE);
}

bool is_at_system_call(pid_t tid, std::uint64_t pc) {
  constexpr std::size_t kSize = kSystemCall.size();
  char code[2 * kSize] = {};
  if (read_memory(tid, pc - kSize, code, sizeof code) < kSize) return true;
  return std::string_view(code, kSize) == kSystemCall ||
         std::string_view(code + kSize, kSize) == kSystemCall;
}

}  // namespace weft
