#include "capture/kernel/census.h"

#include <unistd.h>
#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/sandbox.h"
#include "ftrace/events.h"
#include "ftrace/symbols.h"

namespace weft {
namespace {

constexpr std::size_t kIdCount = 1 << 16;
constexpr std::size_t kTidCount = 1 << 22;
constexpr std::size_t kCommonFieldBytes = 8;

// Whether printing it looks up a symbol, or a string that the event only points to.
bool holds_addresses(const kevent::Format& format, std::string_view system) {
  const auto prints = [&](const char* conversion) {
    return format.print_fmt.find(conversion) != std::string::npos;
  };
  const auto is_address = [](const kevent::FormatField& field) {
    return (field.is_pointer && field.type.find("char") != std::string::npos) ||
           field.name == "call_site" || field.name.starts_with("__probe_");
  };
  return system == "ftrace" || prints("%ps") || prints("%pS") || prints("%pf") || prints("%pF") ||
         prints("%pB") || std::any_of(format.fields.begin(), format.fields.end(), is_address);
}

}  // namespace

KernelCensus::KernelCensus(const KernelSetup& setup)
    : setup_(setup),
      is_this_boot_(setup.is_this_boot()),
      all_formats_(setup.file.all_formats),
      types_(kIdCount),
      tasks_(kTidCount) {
  for (const KernelSetup::Format& format : setup.formats) learn(format);
}

void KernelCensus::learn(const KernelSetup::Format& format) {
  kevent::Format parsed;
  try {
    parsed = kevent::parse_format(format.text);
  } catch (const Error& error) {
    tell_user(fmt::format("a format in {} is left out: {}", format.system, error.what()));
    return;
  }
  Type type{.format = format, .holds_addresses = holds_addresses(parsed, format.system)};
  for (const kevent::FormatField& field : parsed.fields) {
    if (field.size == 4 && (field.type == "pid_t" || field.name.ends_with("pid"))) {
      type.pid_offsets.push_back(field.offset);
    }
  }
  types_[parsed.id] = std::make_unique<Type>(std::move(type));
}

void KernelCensus::add(SpoolReader cpu) {
  bool after_loss = false;
  cpu.for_each([&](kevent::RecordCursor cursor) {
    totals_.lost_to(LossReason::overwritten) += cursor.lost().value_or(0);
    after_loss |= cursor.follows_loss();
    for (kevent::Record record; cursor.next(record);) {
      if (after_loss) {
        totals_.whole_from = std::max(totals_.whole_from.value_or(Ticks{}), Ticks{record.time});
        after_loss = false;
      }
      count(record);
    }
  });
}

void KernelCensus::add(Bytes subbuffers, const kevent::SubbufferLayout& layout) {
  for (; subbuffers.size() >= layout.size; subbuffers = subbuffers.subspan(layout.size)) {
    kevent::RecordCursor cursor(subbuffers.first(layout.size), layout);
    for (kevent::Record record; cursor.next(record);) count(record);
  }
}

void KernelCensus::count(const kevent::Record& record) {
  ++totals_.events;
  lowest_ = std::min(lowest_, record.time);
  const std::uint16_t id = kevent::id_of(record.data);
  const Type& type = types_[id] && types_[id]->seen ? *types_[id] : first_of_type(id);
  const std::uint8_t* data = record.data.data();
  for (const std::uint32_t offset : type.pid_offsets) {
    if (offset + std::size_t{4} > record.data.size()) break;
    if (const auto tid = load<std::uint32_t>(data + offset); tid < kTidCount) tasks_[tid] = true;
  }
  if (!type.holds_addresses || !symbols_) return;
  // Stacks and bprint's arguments outrun their fields, and the latter are aligned only to 4.
  for (std::size_t at = kCommonFieldBytes; at + sizeof(long) <= record.data.size(); at += 4) {
    symbols_->need(load<unsigned long>(data + at));
  }
}

KernelCensus::Type& KernelCensus::first_of_type(std::uint16_t id) {
  if (!types_[id] && is_this_boot_) find_format(id);
  if (!types_[id]) types_[id] = std::make_unique<Type>();
  Type& type = *types_[id];
  type.seen = true;
  if (type.holds_addresses && !symbols_) load_symbols();
  return type;
}

// A trigger, or someone writing to tracefs, enabled this event during the recording.
void KernelCensus::find_format(std::uint16_t id) {
  const auto read = [](const std::string& event, const char* file) {
    return try_read_file(ftrace::Instance().path(ftrace::event_file(event, file))).value_or("");
  };
  if (events_by_id_.empty()) {
    events_by_id_.resize(kIdCount);
    for (const std::string& event : ftrace::available_events()) {
      events_by_id_[std::strtoul(read(event, "id").c_str(), nullptr, 10) % kIdCount] = event;
    }
  }
  if (const std::string& event = events_by_id_[id]; !event.empty()) {
    learn({std::string(ftrace::system_of(event)), read(event, "format")});
  }
}

void KernelCensus::load_symbols() {
  if (!is_this_boot_) {
    symbols_ = std::make_unique<ftrace::SymbolSieve>(setup_.kallsyms, setup_.printk_formats);
    return;
  }
  symbols_ =
      std::make_unique<ftrace::SymbolSieve>(ftrace::read_kallsyms(), ftrace::read_printk_formats());
  if (!symbols_->has_symbols()) {
    tell_user(fmt::format(
        "/proc/kallsyms shows no addresses, so kernel functions will appear as numbers\n{}",
        proc_has_only_pids() ? "/proc is mounted with subset=pid, as by systemd's ProcSubset=pid."
        : ftrace::read_kallsyms().empty()
            ? "It is hidden, as in a container, or by systemd's InaccessiblePaths=."
            : "Run weft as root with CAP_SYSLOG, and the sysctl kernel.kptr_restrict below 2."));
  }
}

std::optional<Ticks> KernelCensus::lowest_timestamp() const {
  return totals_.events == 0 ? std::nullopt : std::optional(Ticks{lowest_});
}

bool KernelCensus::has_events_with_addresses() const {
  return std::any_of(types_.begin(), types_.end(), [](const std::unique_ptr<Type>& type) {
    return type && type->holds_addresses && type->format.system != "ftrace";
  });
}

// An enabled event that never came keeps its format: that it did not happen is part of the trace.
// ftrace's own go together, as readers pair them.
std::vector<dat::EventSystem> KernelCensus::systems() const {
  std::map<std::string, std::vector<std::string>> formats;
  bool needs_ftrace = all_formats_;
  for (const std::unique_ptr<Type>& type : types_) {
    if (!type || type->format.text.empty()) continue;
    formats[type->format.system].push_back(type->format.text);
    needs_ftrace |= type->seen && type->format.system == "ftrace";
  }
  if (!needs_ftrace) formats.erase("ftrace");
  std::vector<dat::EventSystem> systems;
  systems.reserve(formats.size());
  for (auto& [name, texts] : formats) systems.push_back({name, std::move(texts)});
  return systems;
}

}  // namespace weft
