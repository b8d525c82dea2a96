#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "kevent/format.h"

// What turns a kernel's addresses into text. All of it may be used from any thread.
namespace weft::kevent {

struct Symbol {
  std::uint64_t address = 0;
  std::string_view name;
};

class Symbols {
 public:
  explicit Symbols(std::string kallsyms);

  // A symbol reaches to the next one, so the last holds only its own address. Null if none does.
  const Symbol* find(std::uint64_t address) const;
  std::string_view name_at(std::uint64_t address) const {
    const Symbol* symbol = find(address);
    return symbol == nullptr ? std::string_view() : symbol->name;
  }

  // 0 if there is no such symbol. It searches them all.
  std::uint64_t address_of(std::string_view name) const;

 private:
  static constexpr int kHintBits = 13;

  int compare(std::uint64_t address, std::size_t index) const;

  std::string text_;
  std::vector<Symbol> symbols_;
  // By a hash of the address: the index found last, doubled, plus 1 if it matched exactly.
  mutable std::atomic<std::uint32_t> hints_[1 << kHintBits] = {};
};

// printk_formats: the constant strings that events refer to by address. They keep their escapes.
class ConstantStrings {
 public:
  explicit ConstantStrings(std::string printk_formats);
  std::optional<std::string_view> find(std::uint64_t address) const;

 private:
  std::string text_;
  std::unordered_map<std::uint64_t, std::string_view> strings_;
};

// A value that is made on first use.
template <class Value>
class Lazy {
 public:
  // `make` returns a std::unique_ptr<Value>.
  template <class Make>
  const Value& get(Make make) const {
    if (const Value* value = ready_.load(std::memory_order_acquire)) [[likely]]
      return *value;
    return make_once(make);
  }

 private:
  template <class Make>
  [[gnu::noinline]] const Value& make_once(Make make) const {
    const std::lock_guard lock(mutex_);
    if (!value_) value_ = make();
    ready_.store(value_.get(), std::memory_order_release);
    return *value_;
  }

  mutable std::atomic<const Value*> ready_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Value> value_;
};

// The traced kernel. Its tables are large and many traces need neither, so they load on first use.
class Kernel {
 public:
  using Loader = std::function<std::string()>;
  Kernel(Abi kernel_abi, Loader kallsyms, Loader printk_formats)
      : abi(kernel_abi),
        kallsyms_(std::move(kallsyms)),
        printk_formats_(std::move(printk_formats)) {}

  const Symbols& symbols() const {
    return symbols_.get([this] { return std::make_unique<Symbols>(kallsyms_()); });
  }
  const ConstantStrings& strings() const {
    return strings_.get([this] { return std::make_unique<ConstantStrings>(printk_formats_()); });
  }

  const Abi abi;
  std::unordered_map<std::int32_t, const Kernel*> guests;  // by the thread that runs a vCPU

 private:
  Loader kallsyms_;
  Loader printk_formats_;
  Lazy<Symbols> symbols_;
  Lazy<ConstantStrings> strings_;
};

}  // namespace weft::kevent
