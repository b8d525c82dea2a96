#include "symbols/address_space.h"

#include <algorithm>

#include "symbols/stack_walk.h"

namespace weft::symbols {
namespace {

constexpr std::size_t kMostChanges = 256;
// Listings that only an unknown address asks for take at most a part in this many of the time.
constexpr int kSearchPause = 100;

bool has_elf(const Module& module) {
  return module.kind == Module::Kind::file || module.kind == Module::Kind::copy;
}

}  // namespace

AddressSpace::AddressSpace(Modules& modules, pid_t pid) : modules_(modules), process_(pid) {}

bool AddressSpace::refresh() {
  return seems_current() || relist();
}

// A new library changes the size of the code, unless it takes the place of one that is as large.
// Writable code is not counted, and is noticed when an address falls in it.
bool AddressSpace::seems_current() {
  if (!code_size_ || (has_missed_ && Clock::now() >= next_search_)) return false;
  return process_.code_size() == code_size_ &&
         std::ranges::all_of(regions_, [&](const Region& region) {
           return !region.is_used || (has_same_file(region) && process_.still_has(region.mapping));
         });
}

bool AddressSpace::has_same_file(const Region& region) {
  Module& module = *region.module;
  if (module.file) module.is_intact(module.file->get());
  return !module.is_overwritten && module.stamp.change_time() == region.change_time;
}

bool AddressSpace::relist() {
  const Clock::time_point began = Clock::now();
  // The size is from before the listing, so a change during it is seen the next time.
  code_size_ = process_.code_size();
  if (!code_size_ && process_.list()) code_size_ = process_.code_size();
  std::optional<std::vector<Mapping>> mappings = code_size_ ? process_.list() : std::nullopt;
  if (!mappings) {
    code_size_.reset();
    return false;
  }
  has_missed_ = false;
  next_search_ = began + (Clock::now() - began) * kSearchPause;
  Fd root = process_.open_other_root();
  root_ = root ? std::make_shared<const Fd>(std::move(root)) : nullptr;

  const std::vector<Region> old = std::exchange(regions_, {});
  last_found_ = nullptr;
  const auto find_old = [&](const Mapping& mapping) {
    const auto found =
        std::ranges::lower_bound(old, mapping.range.start, {},
                                 [](const Region& region) { return region.mapping.range.start; });
    return found != old.end() && found->mapping == mapping ? &*found : nullptr;
  };
  // After an exec, the addresses of JIT code mean something else.
  if (std::ranges::any_of(*mappings, [&](const Mapping& mapping) {
        return mapping.path == "[vdso]" && find_old(mapping) == nullptr;
      })) {
    jit_ = nullptr;
  }
  for (Mapping& mapping : *mappings) {
    const Region* same = find_old(mapping);
    const bool is_kept = same != nullptr && !same->is_lost && has_same_file(*same) &&
                         (same->module->kind != Module::Kind::jit || same->module == jit_);
    Region region = is_kept ? *same : region_for(std::move(mapping));
    if (region.module != nullptr) regions_.push_back(std::move(region));
  }
  note_changes(old);
  return true;
}

AddressSpace::Region AddressSpace::region_for(Mapping mapping) {
  Module* module = modules_.open(process_, mapping, root_);
  if (module == nullptr) {
    if (jit_ == nullptr) jit_ = &modules_.add_jit(process_);
    if (root_ && !jit_->root) modules_.hold(*jit_, nullptr, root_);
    module = jit_;
  }
  const std::optional<std::uint64_t> bias = bias_of(mapping, *module);
  if (!bias) return {};
  return {std::move(mapping), module, *bias, module->stamp.change_time()};
}

void AddressSpace::note_changes(const std::vector<Region>& old) {
  ++version_;
  for (const Region& before : old) {
    const Range& range = before.mapping.range;
    auto now = std::ranges::upper_bound(
        regions_, range.start, {}, [](const Region& region) { return region.mapping.range.end; });
    const auto overlaps = [&] {
      return now != regions_.end() && now->mapping.range.overlaps(range);
    };
    bool is_same = overlaps() && now->mapping.range.start <= range.start;
    std::uint64_t end = 0;
    for (; overlaps(); ++now) {
      is_same = is_same && now->module == before.module && now->bias == before.bias;
      end = now->mapping.range.end;
    }
    if (!is_same || end < range.end) changes_.push_back({range, version_});
  }
  for (; changes_.size() > kMostChanges; changes_.pop_front())
    forgotten_ = changes_.front().version;
  calls_.forget();
}

AddressSpace::Region* AddressSpace::find(std::uint64_t address) {
  if (since_ < version_) [[unlikely]] {
    if (since_ < forgotten_) return nullptr;
    for (auto change = changes_.rbegin(); change != changes_.rend() && change->version > since_;
         ++change) {
      if (change->range.contains(address)) return nullptr;
    }
  }
  if (last_found_ == nullptr || !last_found_->mapping.range.contains(address)) {
    const auto found = std::ranges::upper_bound(
        regions_, address, {}, [](const Region& region) { return region.mapping.range.end; });
    if (found == regions_.end() || !found->mapping.range.contains(address)) {
      has_missed_ = true;
      return nullptr;
    }
    last_found_ = &*found;
  }
  Region& region = *last_found_;
  const Module& module = *region.module;
  const bool is_let_go = has_elf(module) ? !module.file : module.has_other_root && !module.root;
  if (!region.is_lost && (!region.is_used || is_let_go)) [[unlikely]] {
    begin_use(region);
  }
  return region.is_lost || module.is_overwritten ? nullptr : &region;
}

void AddressSpace::begin_use(Region& region) {
  Module& module = *region.module;
  // What was last seen of a process that has gone still stands.
  if (!region.is_used && !process_.still_has(region.mapping) && process_.code_size()) {
    code_size_.reset();
    // Its file may only have been renamed, or its permissions changed.
    const auto mappings = process_.list().value_or(std::vector<Mapping>());
    region.is_lost = std::ranges::none_of(mappings, [&](const Mapping& now) {
      const Mapping& before = region.mapping;
      return now.range.contains(before.range.start) && now.inode == before.inode &&
             (now.inode == 0 || (now.device == before.device && now.range == before.range &&
                                 now.offset == before.offset));
    });
  }
  region.is_used = true;
  if (module.kind == Module::Kind::jit && root_ && !module.root) {
    modules_.hold(module, nullptr, root_);
  } else if (has_elf(module) && !module.file) {
    modules_.open(process_, region.mapping, root_);
    region.is_lost = region.is_lost || !modules_.file_of(module);
  }
  if (region.is_lost || !has_same_file(region)) code_size_.reset();
}

std::optional<Code::Site> AddressSpace::site_at(std::uint64_t address) {
  const Region* region = find(address);
  if (region == nullptr) return std::nullopt;
  Module& module = *region->module;
  const Location location{module.id, address - region->bias};
  if (!has_elf(module)) return Site{location, {}, module.kind == Module::Kind::jit};
  return Site{location, modules_.table_of(module).rule_at(location.address)};
}

std::optional<Range> AddressSpace::function_at(std::uint64_t address) {
  const Region* region = find(address);
  if (region == nullptr || !has_elf(*region->module)) return std::nullopt;
  const auto range = modules_.table_of(*region->module).function_at(address - region->bias);
  if (!range) return std::nullopt;
  return Range{range->start + region->bias, range->end + region->bias};
}

bool AddressSpace::read(std::uint64_t address, void* into, std::size_t size) {
  return process_.read(address, into, size);
}

void AddressSpace::unwind(const Registers& registers, std::span<const std::uint8_t> stack,
                          Unwound& result, Version since) {
  since_ = since;
  const bool had_missed = has_missed_;
  walk_stack(*this, calls_, registers, stack, result);
  // A search tries many words that are no addresses.
  if (result.is_complete) has_missed_ = had_missed;
}

std::optional<Location> AddressSpace::locate(std::uint64_t address, Version since) {
  since_ = since;
  const Region* region = find(address);
  if (region == nullptr) return std::nullopt;
  return Location{region->module->id, address - region->bias};
}

}  // namespace weft::symbols
