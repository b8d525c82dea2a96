#include "formats/perf/processes.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "symbols/stack_walk.h"

namespace weft::perf {
namespace {

constexpr int kKnownBits = 16;

bool is_jit_memory(const std::string& path) {
  return path.starts_with("//anon") || path.starts_with("[heap") || path.starts_with("[stack") ||
         path.starts_with("[anon") || symbols::is_shared_memory(path);
}

}  // namespace

Processes::Processes(const Header& header, Places& places)
    : order_(header.order),
      is_foreign_(!header.kernel.machine.empty() &&
                  header.kernel.machine != (symbols::kIsArm64 ? "aarch64" : "x86_64")),
      places_(places),
      known_(1 << kKnownBits) {}

Processes::Process& Processes::renew(Process& process) {
  process.version = ++versions_;
  return process;
}

void Processes::fork(std::int32_t parent, std::int32_t child) {
  const Process& from = processes_[parent];
  processes_[child] = {from.regions, from.version};
}

// A few samples follow a process's exit, so it is forgotten only later.
void Processes::count_threads(std::int32_t pid, int change) {
  constexpr std::size_t kMostEnded = 1024;
  if ((processes_[pid].threads += change) > 0) return;
  ended_.push_back(pid);
  if (ended_.size() <= kMostEnded) return;
  if (processes_[ended_.front()].threads <= 0) processes_.erase(ended_.front());
  ended_.pop_front();
}

void Processes::add_mapping(const Record& record, std::uint64_t time) {
  ByteReader in = record.body();
  const auto pid = in.read<std::int32_t>();
  in.read<std::int32_t>();
  const auto start = in.read<std::uint64_t>();
  const std::uint64_t end = start + std::min(in.read<std::uint64_t>(), UINT64_MAX - start);
  const auto offset = in.read<std::uint64_t>();
  Binary binary;
  if (record.type() == PERF_RECORD_MMAP2) {
    if ((record.misc() & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      const std::uint8_t size = in.take(4)[0];
      binary.build_id = without_padding(as_text(in.take(20)).substr(0, size));
    } else {
      const auto device_major = in.read<std::uint32_t>();
      binary.device = makedev(device_major, in.read<std::uint32_t>());
      binary.inode = in.read<std::uint64_t>();
      binary.generation = in.read<std::uint64_t>();
    }
    in.take(8);
  }
  binary.path = up_to_nul(in.take(in.remaining()));
  if (record.cpu_mode() == PERF_RECORD_MISC_KERNEL)
    return places_.kernel.add_mapping(binary.path, {start, end}, offset, binary.build_id);
  if (record.cpu_mode() != PERF_RECORD_MISC_USER || start == end ||
      (record.misc() & PERF_RECORD_MISC_MMAP_DATA) != 0) {
    return;
  }
  if (is_jit_memory(binary.path)) binary = {.jit_of = static_cast<std::uint32_t>(pid)};
  // A 32-bit program's is another file.
  if (binary.path == "[vdso]" && start <= UINT32_MAX) binary.path = "[vdso32]";
  const auto [stored, is_new] = binaries_.insert(std::move(binary));
  if (is_new) places_.binaries.note(*stored, time);
  insert(renew(processes_[pid]), start, {end, offset, &*stored});
}

// Past the limit, a child's inherited code has no names.
std::shared_ptr<Processes::Regions> Processes::copy_of(const Regions* parents) {
  constexpr std::size_t kMostCopied = 4 << 20;
  if (parents == nullptr || copied_ + parents->size() > kMostCopied)
    return std::make_shared<Regions>();
  copied_ += parents->size();
  return {new Regions(*parents), [this, size = parents->size()](const Regions* it) {
            copied_ -= size;
            delete it;
          }};
}

// Nothing tells of an unmapping, so a region lasts until another takes its place.
void Processes::insert(Process& process, std::uint64_t start, const Region& region) {
  if (process.regions.use_count() != 1) process.regions = copy_of(process.regions.get());
  Regions& regions = *process.regions;
  for (const std::uint64_t cut : {start, region.end}) {
    auto before = regions.lower_bound(cut);
    if (before == regions.begin() || (--before)->second.end <= cut) continue;
    Region rest = before->second;
    rest.offset += cut - before->first;
    before->second.end = cut;
    regions.emplace(cut, rest);
  }
  regions.erase(regions.lower_bound(start), regions.lower_bound(region.end));
  regions.emplace(start, region);
}

const Processes::Region* Processes::region_at(std::uint64_t address) {
  if (!current_->regions) return nullptr;
  auto found = current_->regions->upper_bound(address);
  if (found == current_->regions->begin() || (--found)->second.end <= address) return nullptr;
  const Region& region = found->second;
  if (region.module == nullptr) {
    region.module = &places_.binaries.module_of(*region.binary);
    region.bias = symbols::bias_of({{found->first, region.end}, region.offset}, *region.module);
  }
  return region.bias ? &region : nullptr;
}

const Processes::Region* Processes::readable_region_at(std::uint64_t address) {
  const Region* region = region_at(address);
  if (region == nullptr) return nullptr;
  return region->module->file || places_.binaries.modules.file_of(*region->module) ? region
                                                                                   : nullptr;
}

std::optional<symbols::Code::Site> Processes::site_at(std::uint64_t address) {
  const Region* region = region_at(address);
  if (region == nullptr) return std::nullopt;
  symbols::Module& module = *region->module;
  Site site{{module.id, address - *region->bias}, {}, module.kind == symbols::Module::Kind::jit};
  if (module.file || places_.binaries.modules.file_of(module))
    site.rule = places_.binaries.modules.table_of(module).rule_at(site.location.address);
  return site;
}

std::optional<symbols::Range> Processes::function_at(std::uint64_t address) {
  const Region* region = readable_region_at(address);
  if (region == nullptr) return std::nullopt;
  const std::uint64_t bias = *region->bias;
  const auto range = places_.binaries.modules.table_of(*region->module).function_at(address - bias);
  if (!range) return std::nullopt;
  return symbols::Range{range->start + bias, range->end + bias};
}

bool Processes::read(std::uint64_t address, void* into, std::size_t size) {
  const Region* region = readable_region_at(address);
  return region != nullptr && region->module->head.read_at(region->module->file->get(),
                                                           address - *region->bias, into, size);
}

Processes::Known& Processes::known_at(std::uint64_t address) {
  return known_[(address + (current_->version << 32)) * 0x9e3779b97f4a7c15 >> (64 - kKnownBits)];
}

[[gnu::noinline]] void Processes::look_up(std::uint64_t address, Known& known) {
  const Region* region = region_at(address);
  known = {current_->version, address,
           region != nullptr ? places_.id_of({region->module->id, address - *region->bias})
                             : places_.nowhere(address)};
}

[[gnu::always_inline]] inline PlaceId Processes::place_at(std::uint64_t address,
                                                          unsigned cpu_mode) {
  if (cpu_mode == PERF_RECORD_MISC_KERNEL) return places_.in_kernel(address);
  if (cpu_mode != PERF_RECORD_MISC_USER) return places_.nowhere(address);
  Known& known = known_at(address);
  if (known.address != address || known.version != current_->version) [[unlikely]] {
    look_up(address, known);
  }
  return known.place;
}

// Returns whether it has frames of the program's.
bool Processes::append_callchain(Bytes chain, unsigned cpu_mode, std::vector<PlaceId>& stack) {
  bool has_user_frames = false;
  std::uint64_t back = 0;  // from a return address into its call
  // Code without frame pointers leaves any numbers at the end. They are not even given places.
  std::size_t end = chain.size();
  const auto word_at = [&](std::size_t at) { return load<std::uint64_t>(&chain[at], order_); };
  for (std::size_t at = 0; at < end; at += 8) {
    const std::uint64_t word = word_at(at);
    if (word >= static_cast<std::uint64_t>(PERF_CONTEXT_MAX)) {
      cpu_mode = word == static_cast<std::uint64_t>(PERF_CONTEXT_USER) ? PERF_RECORD_MISC_USER
                 : word == static_cast<std::uint64_t>(PERF_CONTEXT_KERNEL)
                     ? PERF_RECORD_MISC_KERNEL
                     : PERF_RECORD_MISC_CPUMODE_UNKNOWN;
      back = 0;
      while (cpu_mode == PERF_RECORD_MISC_USER && end > at + 16 &&
             region_at(word_at(end - 8) - 1) == nullptr) {
        end -= 8;
      }
    } else if (cpu_mode == PERF_RECORD_MISC_USER || cpu_mode == PERF_RECORD_MISC_KERNEL) {
      stack.push_back(place_at(word - std::exchange(back, 1), cpu_mode));
      has_user_frames |= cpu_mode == PERF_RECORD_MISC_USER;
    }
  }
  return has_user_frames;
}

void Processes::append_unwound(const Attr& attr, const SampleParts& parts,
                               std::vector<PlaceId>& stack) {
  const auto value_of = [&](unsigned x86, unsigned arm64) -> std::optional<std::uint64_t> {
    const std::uint64_t bit = std::uint64_t{1} << (symbols::kIsArm64 ? arm64 : x86);
    if ((attr.user_registers & bit) == 0) return std::nullopt;
    const std::size_t place = std::popcount(attr.user_registers & (bit - 1));
    return load<std::uint64_t>(&parts.registers[8 * place], order_);
  };
  const auto pc = value_of(8, 32), sp = value_of(7, 31);
  if (!pc || !sp) return;
  if (std::exchange(calls_version_, current_->version) != current_->version) calls_.forget();
  const symbols::Registers registers{*pc, *sp, value_of(6, 29),
                                     symbols::kIsArm64 ? value_of(0, 30) : std::nullopt};
  symbols::walk_stack(*this, calls_, registers, parts.stack, unwound_);
  for (const symbols::Location location : unwound_.frames) stack.push_back(places_.id_of(location));
  if (unwound_.frames.empty()) stack.push_back(places_.nowhere(*pc));
}

void Processes::append_stack(const Record& record, const Origin& origin, const SampleParts& parts,
                             std::vector<PlaceId>& stack) {
  constexpr std::size_t kBranchSize = 24;
  const auto process = processes_.find(origin.pid);
  current_ = process != processes_.end() && process->second.regions ? &process->second : &unknown_;
  const Attr& attr = *origin.attr;
  const std::size_t before = stack.size();
  const bool has_user_frames = append_callchain(parts.callchain, record.cpu_mode(), stack);
  if (!has_user_frames && !parts.registers.empty() && !is_foreign_)
    append_unwound(attr, parts, stack);
  if (stack.size() == before && attr.sample.ip != 0)
    stack.push_back(place_at(record.at<std::uint64_t>(attr.sample.ip), record.cpu_mode()));
  // --call-graph lbr: the processor's own list of the calls that have not returned.
  if (has_user_frames || (attr.branch_type & PERF_SAMPLE_BRANCH_CALL_STACK) == 0) return;
  for (std::size_t at = 0; at < parts.branches.size(); at += kBranchSize)
    stack.push_back(
        place_at(load<std::uint64_t>(&parts.branches[at], order_), PERF_RECORD_MISC_USER));
}

}  // namespace weft::perf
