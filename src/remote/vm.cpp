#include "remote/vm.h"

#include <linux/kvm.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/sandbox.h"
#include "base/text.h"

namespace weft::remote {
namespace {

// The number that follows `prefix` at the start of `text`.
std::optional<std::uint32_t> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  return leading_number<std::uint32_t>(text.substr(prefix.size()));
}

// What each descriptor of a process refers to.
std::map<std::uint32_t, std::string> open_files(const std::string& process) {
  std::map<std::uint32_t, std::string> files;
  for (const std::string& fd : list_directory(process + "/fd")) {
    std::error_code gone;
    files[number_after("", fd).value_or(0)] =
        std::filesystem::read_symlink(fmt::format("{}/fd/{}", process, fd), gone);
  }
  return files;
}

// QEMU has "guest-cid=3", or JSON from libvirt; crosvm and others have "cid=3".
std::optional<std::uint32_t> cid_in(std::string_view argument) {
  for (const std::string_view key : {"cid=", "\"guest-cid\":"}) {
    const std::size_t at = argument.find(key);
    if (at == argument.npos || (at != 0 && std::isalnum(bytes_of(argument)[at - 1]) != 0)) continue;
    return number_after("", trim(argument.substr(at + key.size())));
  }
  return std::nullopt;
}

// The value of -name is "NAME,..." or "guest=NAME,...", and a comma in NAME is doubled.
std::string name_in(std::string_view value) {
  if (value.starts_with("guest=")) value.remove_prefix(6);
  std::string name;
  for (std::size_t at = 0; at < value.size(); ++at) {
    if (value[at] == ',' && value.substr(++at, 1) != ",") break;
    name += value[at];
  }
  return name;
}

// A command line proves nothing, so a guest is a process that holds a KVM machine.
std::vector<Vm> running_vms(const VmPlaces& places) {
  std::vector<Vm> vms;
  for (const std::string& entry : list_directory(places.proc)) {
    const std::optional<std::uint32_t> pid = number_after("", entry);
    if (!pid) continue;
    const std::string process = fmt::format("{}/{}", places.proc, entry);
    Vm vm{.pid = static_cast<pid_t>(*pid)};
    bool holds_machine = false;
    for (const auto& [fd, target] : open_files(process)) {
      holds_machine |= target == "anon_inode:kvm-vm";
      vm.has_vsock |= target == "/dev/vhost-vsock";
    }
    if (!holds_machine) continue;
    const std::string command = try_read_file(process + "/cmdline").value_or("");
    std::string_view previous;
    for (const std::string_view argument : split(command, '\0')) {
      if (previous == "-name" || previous == "--name") vm.name = name_in(argument);
      if (!vm.cid && previous != "-append") vm.cid = cid_in(argument);
      previous = argument;
    }
    vms.push_back(std::move(vm));
  }
  return vms;
}

std::string kvm_in_debugfs() {
  const std::string debugfs = "/sys/kernel/debug";
  if (list_directory(debugfs).empty() && may_call(SYS_mount))
    ::mount("debugfs", debugfs.c_str(), "debugfs", 0, nullptr);
  return debugfs + "/kvm";
}

// A machine's directory is named TID-FD, after the thread that created it.
Vm with_kvm_directory(Vm vm, const VmPlaces& places) {
  const std::string kvm = places.kvm.empty() ? kvm_in_debugfs() : places.kvm;
  for (const std::string& entry : list_directory(kvm)) {
    const std::optional<std::uint32_t> tid = number_after("", entry);
    const std::string directory = fmt::format("{}/{}", kvm, entry);
    if (tid && is_directory(fmt::format("{}/{}/task/{}", places.proc, vm.pid, *tid)) &&
        is_directory(directory + "/vcpu0")) {
      vm.kvm_directory = directory;
    }
  }
  return vm;
}

using Threads = std::map<std::uint32_t, std::int32_t>;  // by vCPU id; 0 while unknown

// Linux 6.0 and later.
void threads_from_debugfs(const Vm& vm, Threads& threads) {
  for (auto& [id, tid] : threads) {
    const auto text = try_read_file(fmt::format("{}/vcpu{}/pid", vm.kvm_directory, id));
    tid = static_cast<std::int32_t>(number_after("", text.value_or("")).value_or(0));
  }
}

// A halted vCPU's thread sleeps in KVM_RUN, on that vCPU's descriptor.
std::optional<std::uint32_t> descriptor_being_run(const std::string& task) {
  const std::string call = try_read_file(task + "/syscall").value_or("");
  const std::vector<std::string_view> words = split(call, ' ');
  if (words.size() < 3 || words[0] != std::to_string(SYS_ioctl) ||
      words[2] != fmt::format("{:#x}", KVM_RUN)) {
    return std::nullopt;
  }
  return std::strtoul(std::string(words[1]).c_str(), nullptr, 16);
}

}  // namespace

std::optional<Vm> vm_with_cid(std::uint32_t cid, const VmPlaces& places) {
  std::vector<Vm> vms = running_vms(places);
  std::erase_if(vms, [cid](const Vm& vm) { return !vm.has_vsock || vm.cid.value_or(cid) != cid; });
  // A device that was plugged in later is not on the command line.
  if (vms.size() > 1) std::erase_if(vms, [](const Vm& vm) { return !vm.cid; });
  if (vms.size() != 1) return std::nullopt;
  return with_kvm_directory(vms[0], places);
}

std::optional<Vm> vm_named(const std::string& name, const VmPlaces& places) {
  std::vector<Vm> vms = running_vms(places);
  std::erase_if(vms, [&name](const Vm& vm) { return vm.name != name; });
  if (vms.empty()) return std::nullopt;
  if (vms.size() > 1) {
    fail("the processes {} and {} both run a guest named \"{}\"\nSay which, as in {}@CID.",
         vms[0].pid, vms[1].pid, name, name);
  }
  return with_kvm_directory(vms[0], places);
}

std::vector<std::int32_t> vcpu_threads(const Vm& vm, const VmPlaces& places) {
  const std::string process = fmt::format("{}/{}", places.proc, vm.pid);
  std::map<std::uint32_t, std::uint32_t> id_by_descriptor;
  Threads threads;
  for (const auto& [fd, target] : open_files(process)) {
    if (const auto id = number_after("anon_inode:kvm-vcpu:", target)) {
      id_by_descriptor[fd] = *id;
      threads[*id] = 0;
    }
  }
  if (!vm.kvm_directory.empty()) threads_from_debugfs(vm, threads);

  // Ids can have gaps. The guest numbers its CPUs in their order, and QEMU its threads likewise.
  std::vector<std::int32_t> by_cpu;
  for (const auto& [id, tid] : threads) by_cpu.push_back(tid);
  const auto is_complete = [&] { return std::count(by_cpu.begin(), by_cpu.end(), 0) == 0; };
  for (const std::string& tid : list_directory(process + "/task")) {
    if (is_complete()) break;
    const std::string task = fmt::format("{}/task/{}", process, tid);
    const std::string comm = try_read_file(task + "/comm").value_or("");
    std::optional<std::size_t> cpu;
    if (comm.ends_with("/KVM\n")) cpu = number_after("CPU ", comm);
    if (const auto fd = descriptor_being_run(task); fd && id_by_descriptor.contains(*fd))
      cpu = std::distance(threads.begin(), threads.find(id_by_descriptor[*fd]));
    if (cpu && *cpu < by_cpu.size() && by_cpu[*cpu] == 0)
      by_cpu[*cpu] = static_cast<std::int32_t>(number_after("", tid).value_or(0));
  }
  if (!is_complete()) by_cpu.clear();
  return by_cpu;
}

}  // namespace weft::remote
