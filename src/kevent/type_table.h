#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "kevent/kernel_event.h"

namespace weft::kevent {

// All the kinds of event of one kernel. Once filled, it may be used from any thread.
class TypeTable {
 public:
  TypeTable(Abi abi, Kernel::Loader kallsyms, Kernel::Loader printk_formats);

  // The first format with an id keeps it.
  void add(std::string_view system, Format format);
  // Keeps the name of an event whose format parse_format() refuses, if even that can be read.
  void add_unreadable(std::string_view system, std::string_view text);

  const Kernel& kernel() const { return kernel_; }
  Kernel& kernel() { return kernel_; }
  // The first is the opaque type of every record whose id has no format.
  const std::vector<const EventType*>& types() const { return types_; }
  const KernelEvent& type_of(Bytes record) const;

  // By id, the types that a reader need do nothing more about: null for one that is opaque, or a
  // call, or has its thread anywhere but at kPidOffset.
  struct Index {
    const EventType* const* types;
    std::size_t size;

    const EventType* operator[](std::uint16_t id) const { return id < size ? types[id] : nullptr; }
  };
  Index plain_types() const { return {plain_.data(), plain_.size()}; }

 private:
  KernelEvent& create(std::string_view system, Format format);
  void enter(const KernelEvent& type);

  Kernel kernel_;
  std::deque<KernelEvent> events_;
  std::vector<const EventType*> types_;
  std::vector<const KernelEvent*> by_id_;
  std::vector<const EventType*> plain_;
};

}  // namespace weft::kevent
