// The texts of trace-cmd's plugin for KVM on x86.

#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "kevent/body.h"

namespace weft::kevent {
namespace {

// The exit reasons that trace-cmd names, spelled its way. A number, in hex, is that of the name
// after it; the others count on from there.
constexpr std::string_view kIntelExits =
    "EXCEPTION_NMI EXTERNAL_INTERRUPT TRIPLE_FAULT 7 PENDING_INTERRUPT NMI_WINDOW TASK_SWITCH "
    "CPUID 0c HLT INVD INVLPG RDPMC RDTSC 12 VMCALL VMCLEAR VMLAUNCH VMPTRLD VMPTRST VMREAD "
    "VMRESUME VMWRITE VMOFF VMON CR_ACCESS DR_ACCESS IO_INSTRUCTION MSR_READ MSR_WRITE 24 "
    "MWAIT_INSTRUCTION 27 MONITOR_INSTRUCTION PAUSE_INSTRUCTION MCE_DURING_VMENTRY 2b "
    "TPR_BELOW_THRESHOLD APIC_ACCESS EOI_INDUCED 30 EPT_VIOLATION EPT_MISCONFIG INVEPT 34 "
    "PREEMPTION_TIMER 36 WBINVD XSETBV APIC_WRITE 3a INVPCID 3e PML_FULL XSAVES XRSTORS";
constexpr std::string_view kAmdExits =
    "READ_CR0 3 READ_CR3 READ_CR4 8 READ_CR8 10 WRITE_CR0 13 WRITE_CR3 WRITE_CR4 18 WRITE_CR8 20 "
    "READ_DR0 READ_DR1 READ_DR2 READ_DR3 READ_DR4 READ_DR5 READ_DR6 READ_DR7 30 WRITE_DR0 "
    "WRITE_DR1 WRITE_DR2 WRITE_DR3 WRITE_DR4 WRITE_DR5 WRITE_DR6 WRITE_DR7 40 EXCP_DE EXCP_DB 43 "
    "EXCP_BP EXCP_OF EXCP_BR EXCP_UD EXCP_NM EXCP_DF 4a EXCP_TS EXCP_NP EXCP_SS EXCP_GP EXCP_PF 50 "
    "EXCP_MF EXCP_AC EXCP_MC EXCP_XF 60 INTR NMI SMI INIT VINTR CR0_SEL_WRITE IDTR_READ GDTR_READ "
    "LDTR_READ TR_READ IDTR_WRITE GDTR_WRITE LDTR_WRITE TR_WRITE RDTSC RDPMC PUSHF POPF CPUID RSM "
    "IRET SWINT INVD PAUSE HLT INVLPG INVLPGA IOIO MSR TASK_SWITCH FERR_FREEZE SHUTDOWN VMRUN "
    "VMMCALL VMLOAD VMSAVE STGI CLGI SKINIT RDTSCP ICEBP WBINVD MONITOR MWAIT MWAIT_COND XSETBV "
    "400 NPF AVIC_INCOMPLETE_IPI AVIC_UNACCELERATED_ACCESS 0ffffffff ERR";

using ExitNames = std::unordered_map<std::uint32_t, std::string>;

ExitNames exit_names(std::string_view list, std::string_view prefix) {
  ExitNames names;
  std::uint32_t number = 0;
  for (const std::string_view word : split(list, ' ')) {
    if (word[0] <= '9') {
      std::from_chars(word.data(), word.data() + word.size(), number, 16);
    } else {
      names[number++] = std::string(prefix).append(word);
    }
  }
  return names;
}

void write_reason(std::uint64_t isa, std::uint64_t reason, TextBuffer& out) {
  static const ExitNames kByIsa[] = {exit_names(kIntelExits, ""), exit_names(kAmdExits, "EXIT_")};
  out.append("reason ");
  if (isa != 1 && isa != 2) return out.append("UNKNOWN-ISA");
  const auto found = kByIsa[isa - 1].find(reason);
  out.append(found != kByIsa[isa - 1].end() ? found->second : fmt::format("UNKNOWN ({})", reason));
}

// Builds a text from parts. It has none if a part needs a field that the event lacks.
class Parts {
 public:
  Parts(const Format& format, const Kernel& kernel) : format_(format), kernel_(kernel) {}

  Parts& print(std::string_view print_fmt) { return add(body_from(print_fmt, format_, kernel_)); }

  Parts& reason(std::string_view name) {
    const FormatField* reason = format_.find(name);
    if (reason == nullptr) return add({});
    return add([reason, isa = format_.find("isa"), order = kernel_.abi.order](const Event& event,
                                                                              TextBuffer& out) {
      const Bytes record = record_of(event);
      write_reason(isa != nullptr ? isa->bits(record, order) : 1, reason->bits(record, order), out);
    });
  }

  // Adds nothing unless the guest's trace is open too.
  Parts& guest_symbol(std::string_view name) {
    const FormatField* rip = format_.find(name);
    if (rip == nullptr) return add({});
    return add([rip, &kernel = kernel_](const Event& event, TextBuffer& out) {
      const auto guest = kernel.guests.find(event.tid);
      if (guest == kernel.guests.end()) return;
      const std::uint64_t address = rip->bits(record_of(event), kernel.abi.order);
      const Symbol* symbol = guest->second->symbols().find(address);
      if (symbol == nullptr) return;
      out.append(' ');
      out.append(symbol->name);
      if (address == symbol->address) return;
      out.append("+0x");
      out.append_hex(address - symbol->address);
    });
  }

  Body finish() const {
    if (!is_whole_) return {};
    return [parts = parts_](const Event& event, TextBuffer& out) {
      for (const Body& part : parts) part(event, out);
    };
  }

 private:
  Parts& add(Body part) {
    is_whole_ &= part != nullptr;
    parts_.push_back(std::move(part));
    return *this;
  }

  const Format& format_;
  const Kernel& kernel_;
  std::vector<Body> parts_;
  bool is_whole_ = true;
};

constexpr std::string_view kNestedExit =
    R"(" info1 %llx info2 %llx int_info %llx int_info_err %llx", REC->exit_info1, )"
    R"(REC->exit_info2, REC->exit_int_info, REC->exit_int_info_err)";

// A shadow page's role, with the bits that it had in Linux 4.2.
constexpr std::string_view kRole = "%u q%u%s %c%c%c%s %spae %snxe %swp%s%s%s root %u %s";
constexpr std::string_view kRoleArguments =
    R"(REC->role & 15, REC->role >> 5 & 3, REC->role & 0x80 ? " direct" : "", )"
    R"(REC->role & 0x200 ? 'w' : '-', REC->role & 0x400 ? 'u' : '-', REC->role & 0x100 ? 'x' : '-', )"
    R"(REC->role & 0x800 ? " invalid" : "", REC->role & 0x10 ? "" : "!", )"
    R"(REC->role & 0x1000 ? "" : "!", REC->role & 0x2000 ? "" : "!", )"
    R"(REC->role & 0x4000 ? " smep" : "", REC->role & 0x8000 ? " smap" : "", )"
    R"(REC->role >> 24 & 255 ? " smm" : "", REC->root_count, REC->unsync ? "unsync" : "sync")";

std::string page_format(std::string_view name) {
  if (name == "kvm_mmu_get_page") {
    return fmt::format(R"("%s sp gfn %llx {}", REC->created ? "new" : "existing", REC->gfn, {})",
                       kRole, kRoleArguments);
  }
  for (const std::string_view action : {"sync", "unsync", "zap", "prepare_zap"}) {
    if (name == fmt::format("kvm_mmu_{}_page", action))
      return fmt::format(R"("{}", {})", kRole, kRoleArguments);
  }
  return {};
}

}  // namespace

Body kvm_plugin(const Format& format, const Kernel& kernel) {
  const std::string& name = format.name;
  Parts parts(format, kernel);
  if (name == "kvm_exit") {
    parts.reason("exit_reason").print(R"(" rip 0x%llx", REC->guest_rip)").guest_symbol("guest_rip");
    if (format.find("info1") != nullptr)
      parts.print(R"(" info %llx %llx", REC->info1, REC->info2)");
  } else if (name == "kvm_entry") {
    parts.print(R"(" vcpu %u", REC->vcpu_id)");
    if (format.find("rip") != nullptr)
      parts.print(R"(" rip 0x%llx", REC->rip)").guest_symbol("rip");
  } else if (name == "kvm_nested_vmexit") {
    parts.print(R"(" rip %llx", REC->rip)")
        .guest_symbol("rip")
        .reason("exit_code")
        .print(kNestedExit);
  } else if (name == "kvm_nested_vmexit_inject") {
    parts.reason("exit_code").print(kNestedExit);
  } else if (name == "kvm_emulate_insn") {
    parts.print(R"("%llx:%llx", REC->csbase, REC->rip)").guest_symbol("rip");
    parts.print(R"(": %s%s", __print_hex(REC->insn, REC->len), REC->failed ? " FAIL" : "")");
  } else {
    parts.print(page_format(name));
  }
  return parts.finish();
}

}  // namespace weft::kevent
