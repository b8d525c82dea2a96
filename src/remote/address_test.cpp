#include "remote/address.h"

#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"

namespace weft::remote {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

std::string described(const Address& address) {
  return fmt::format("{}|{}|{}|{}", address.name, address.host, address.cid.value_or(0),
                     address.port);
}

TEST(Address, TakesEveryForm) {
  for (const auto& [text, meaning] : {std::pair{"3", "||3|823"},
                                      {"3:70000", "||3|70000"},
                                      {"db@1@42:9", "db@1||42|9"},
                                      {"db1", "|db1|0|823"},
                                      {"10.0.0.2:900", "|10.0.0.2|0|900"},
                                      {"fe80::1", "|fe80::1|0|823"},
                                      {"[::1]", "|::1|0|823"},
                                      {"[::1]:900", "|::1|0|900"}}) {
    EXPECT_EQ(described(parse_address(text)), meaning);
  }
}

TEST(Address, RefusesTheRest) {
  for (const char* text : {"", ":9", "0", "4294967295", "db:", "db:0", "db:65536", "db:http",
                           "root@db", "db@", "[]", "--help"}) {
    EXPECT_THROW(parse_address(text), UsageError) << text;
  }
}

// A made-up /proc and debugfs, and a PATH that holds no virsh.
class GuestLookup : public testing::Test {
 protected:
  GuestLookup() {
    std::string name = testing::TempDir() + "weft-vm-XXXXXX";
    root_ = ::mkdtemp(name.data());
    places_ = {root_ + "/proc", root_ + "/kvm"};
    if (const char* path = std::getenv("PATH")) path_ = path;
    ::setenv("PATH", root_.c_str(), 1);
  }
  ~GuestLookup() override {
    ::setenv("PATH", path_.c_str(), 1);
    remove_tree(root_);
  }

  void put(const std::string& path, const std::string& text) const {
    fs::create_directories(fs::path(root_ + path).parent_path());
    replace_file(root_ + path, text);
  }

  // Its descriptors count from 10.
  void add_process(int pid, std::string command, const std::vector<std::string>& files) const {
    std::ranges::replace(command, ' ', '\0');
    put(fmt::format("/proc/{}/cmdline", pid), command);
    put(fmt::format("/proc/{0}/task/{0}/comm", pid), "qemu\n");
    const fs::path descriptors = fmt::format("{}/proc/{}/fd", root_, pid);
    fs::create_directory(descriptors);
    for (std::size_t i = 0; i < files.size(); ++i)
      fs::create_symlink(files[i], descriptors / std::to_string(10 + i));
  }

  void add_vm(int pid, const std::string& command) const {
    add_process(pid, command,
                {"anon_inode:kvm-vm", "/dev/vhost-vsock", "anon_inode:kvm-vcpu:0",
                 "anon_inode:kvm-vcpu:10", "anon_inode:kvm-vcpu:2"});
  }

  Address find(const std::string& text) const { return find_peer(text, places_); }
  Vm vm_of(const std::string& text) const { return find(text).vm.value_or(Vm{}); }

  std::string root_;
  std::string path_;
  VmPlaces places_;
};

TEST_F(GuestLookup, ANameGivesTheCidAndACidTheName) {
  add_vm(100, "qemu -name web -append cid=4 -device vhost-vsock-pci,guest-cid=3");
  add_vm(200, R"(qemu -name guest=d,,b,debug-threads=on -device {"guest-cid":4,"id":"v"})");
  add_process(50, "impostor -name web guest-cid=4", {"/dev/null"});
  put("/kvm/200-10/vcpu0/pid", "0\n");
  put("/kvm/2000-10/vcpu0/pid", "0\n");
  EXPECT_EQ(described(find("web:9")), "web||3|9");
  EXPECT_EQ(described(find("4")), "d,b||4|823");
  EXPECT_EQ(described(find("mine@4")), "mine||4|823");
  EXPECT_EQ(vm_of("4").kvm_directory, root_ + "/kvm/200-10");
  EXPECT_EQ(vm_of("5").pid, 0);
  EXPECT_EQ(described(find("elsewhere")), "|elsewhere|0|823");
}

TEST_F(GuestLookup, TwoGuestsAreNeverGuessedBetween) {
  add_vm(100, "qemu -name web");
  EXPECT_EQ(vm_of("7").pid, 100);
  add_vm(200, "qemu -name web");
  EXPECT_EQ(vm_of("7").pid, 0);
  EXPECT_THROW(find("web"), Error);
}

// The real virsh, with libvirt's driver for tests, which runs no guest.
TEST_F(GuestLookup, LibvirtKnowsTheCidOfARunningGuest) {
  if (!path_exists("/usr/bin/virsh")) GTEST_SKIP() << "virsh is not installed";
  const auto domain = [](std::string_view name, std::string_view more) {
    return fmt::format(
        "<domain type='test'><name>{}</name><memory>8192</memory><os><type>hvm</type></os>{}"
        "<devices><vsock model='virtio'><cid auto='no' address='12'/></vsock></devices></domain>",
        name, more);
  };
  put("/node.xml", "<node xmlns:test='http://libvirt.org/schemas/domain/test/1.0'>" +
                       domain("web", "<metadata><cid xmlns='urn:other' address='9'/></metadata>") +
                       domain("off", "<test:runstate>5</test:runstate>") + "</node>");
  put("/virsh",
      fmt::format("#!/bin/sh\nexec /usr/bin/virsh -c test://{}/node.xml \"$@\"\n", root_));
  fs::permissions(root_ + "/virsh", fs::perms::owner_all);
  EXPECT_EQ(described(find("web")), "web||12|823");
  EXPECT_EQ(described(find("off")), "|off|0|823");
  EXPECT_EQ(described(find("none")), "|none|0|823");
}

TEST_F(GuestLookup, ThreadsAreInTheOrderOfTheirIdsWhereverTheyAreFound) {
  add_vm(100, "crosvm --vsock cid=3");
  put("/kvm/100-10/vcpu0/pid", "101\n");
  put("/proc/100/task/102/comm", "CPU 1/KVM\n");
  EXPECT_THAT(vcpu_threads(vm_of("3"), places_), ElementsAre());
  put("/proc/100/task/103/syscall", fmt::format("{} 0xd 0xae80 0x0 0x1\n", SYS_ioctl));
  EXPECT_THAT(vcpu_threads(vm_of("3"), places_), ElementsAre(101, 102, 103));
}

}  // namespace
}  // namespace weft::remote
