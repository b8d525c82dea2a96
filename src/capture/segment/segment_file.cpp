#include "capture/segment/segment_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/sandbox.h"
#include "capture/segment/huge_pages.h"
#include "capture/session/machine.h"
#include "ring/event_header.h"

namespace weft {
namespace {

struct flock lock_on(int byte) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

// Without the socket, threads in other namespaces only lack their outer ids.
Fd listen_for_pids(const std::string& path, uid_t owner) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  // A socket's file takes the socket's mode.
  const bool ready = fd && ::fchmod(fd.get(), 0600) == 0 &&
                     ::setsockopt(fd.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
                     ::bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
                     (owner == ::geteuid() || ::lchown(path.c_str(), owner, -1) == 0);
  return ready ? std::move(fd) : Fd();
}

std::uint32_t ring_in_part(std::uint32_t ring, const ring::Layout& layout) {
  if (SegmentFile::is_kept(ring))
    return layout.first_kept_ring() + (ring - SegmentFile::kFirstKeptRing) % ring::kKeptRings;
  constexpr std::uint32_t kFirst = SegmentFile::kFirstAnnexRing;
  return ring < kFirst ? ring : (ring - kFirst) % SegmentFile::kMostAnnexRings;
}

}  // namespace

std::vector<std::string> paths_beside(const std::string& segment) {
  const std::string parent = directory_prefix(segment);
  const std::string prefix = fmt::format("{}.", last_component(segment));
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(parent)) {
    if (name.starts_with(prefix)) paths.push_back(parent + name);
  }
  return paths;
}

bool try_recorder_lock(const File& segment) {
  struct flock lock = lock_on(ring::kRecorderLockByte);
  return ::fcntl(segment.fd(), F_OFD_SETLK, &lock) == 0;
}

std::string segment_name(std::uint64_t token) {
  return fmt::format("{}{:016x}", ring::kSegmentPrefix, token);
}

SegmentFile::SegmentFile(File file, const ring::Layout& layout)
    : file_(std::move(file)),
      layout_(layout),
      base_(map_segment(file_, layout.size)),
      guard_(base_, layout.size) {}

SegmentFile::~SegmentFile() {
  ::munmap(base_, layout_.size);
}

std::unique_ptr<SegmentFile> SegmentFile::create(const std::string& path,
                                                 const ring::Layout& layout,
                                                 const std::vector<int>& cpus, uid_t owner) {
  if (owner != ::geteuid()) require_call(SYS_fchown, "fchown", "recording another user's program");
  File file(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  try {
    std::unique_ptr<SegmentFile> segment(new SegmentFile(std::move(file), layout));
    const int fd = segment->file_.fd();
    if (!segment->try_lock()) fail_errno("cannot lock {}", path);
    if (::fchmod(fd, 0600) != 0 || (owner != ::geteuid() && ::fchown(fd, owner, -1) != 0)) {
      fail_errno("cannot give {} to user {}", path, owner);
    }
    // A process waits while an annex is made.
    if (last_component(path) == segment_name(layout.token))
      allocate_huge_pages(segment->file_, segment->base_, layout);
    if (::fallocate(fd, 0, 0, static_cast<off_t>(layout.size)) != 0)
      fail_errno("cannot allocate {}", path);
    ring::Header& header = segment->header();
    segment->cpus_ = cpus;
    for (std::size_t ring = 0; ring < cpus.size(); ++ring)
      header.ring_of_cpu[cpus[ring]] = ring + 1;
    header.generation = layout.token;
    header.layout = layout;
    segment->owner_ = owner;
    segment->should_be_open_ = true;
    segment->pid_socket_ = listen_for_pids(path + ring::kPidSocketSuffix, owner);
    return segment;
  } catch (const std::exception&) {
    ::unlink(path.c_str());
    throw;
  }
}

std::unique_ptr<SegmentFile> SegmentFile::open_alone(const std::string& path) {
  File file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  ring::Layout layout{};
  if (file.read_at(0, &layout, sizeof layout) != sizeof layout || !layout.is_sound() ||
      layout.size > file.size() || layout.ring_count() > kFirstAnnexRing) {
    fail("{} is damaged: its header does not describe its rings", path);
  }
  std::unique_ptr<SegmentFile> segment(new SegmentFile(std::move(file), layout));
  segment->cpus_.assign(layout.tiers[ring::kCpuTier].rings, -1);
  for (std::uint32_t cpu = 0; cpu < ring::kMostCpus; ++cpu) {
    const std::uint32_t ring = segment->header().ring_of_cpu[cpu] - 1U;
    if (ring < segment->cpus_.size()) segment->cpus_[ring] = static_cast<int>(cpu);
  }
  return segment;
}

std::unique_ptr<SegmentFile> SegmentFile::open(const std::string& path) {
  std::unique_ptr<SegmentFile> segment = open_alone(path);
  segment->absences_ = segment->header().absences;
  for (const std::uint32_t number : segment->header().annexes) {
    if (number == 0) break;
    std::unique_ptr<SegmentFile> annex;
    try {
      annex = open_alone(fmt::format("{}.{}", path, number));
      if (annex->layout_.ring_count() > kMostAnnexRings) annex.reset();
    } catch (const SystemError& error) {
      if (error.code() == EACCES) throw;
    } catch (const Error&) {
      // Its user has spoiled it, which costs nobody else an event.
    }
    segment->was_spoiled_ |= !annex;
    segment->adopt(std::move(annex), number);
  }
  return segment;
}

void SegmentFile::adopt(std::unique_ptr<SegmentFile> annex, std::uint32_t number) {
  if (annex) {
    annex->main_ = this;
    annex->annex_number_ = number;
  }
  header().annexes[annex_count_] = number;
  annexes_[annex_count_] = std::move(annex);
  ++annex_count_;
}

const SegmentFile& SegmentFile::add_annex(const ring::Layout& layout, const std::vector<int>& cpus,
                                          uid_t owner) {
  if (annex_count_ == annexes_.size()) fail("{} can have no more annexes", path());
  // Nobody can take a name that nobody can guess.
  const auto number = static_cast<std::uint32_t>(random_token() >> 32 | 1);
  std::unique_ptr<SegmentFile> annex =
      create(fmt::format("{}.{}", path(), number), layout, cpus, owner);
  // A process without /proc keeps the index that it has.
  for (std::uint32_t i = 0; i < ring::kMostNamespaces; ++i)
    annex->header().namespaces[i] = header().namespaces[i].load();
  annex->extras().wants_samples = extras().wants_samples.load();
  annex->extras().tried_filters = extras().tried_filters.load();
  annex->extras().ticks_per_ms = extras().ticks_per_ms;
  annex->extras().functions.are_wanted = extras().functions.are_wanted;
  // With none of the compact ids, every header has room for the id that replaces its own.
  reinterpret_cast<ring::Descriptions*>(annex->at(layout.descriptions_offset))->next_id =
      ring::kCompactIds;
  adopt(std::move(annex), number);
  return *annexes_[annex_count_ - 1];
}

std::vector<const SegmentFile*> SegmentFile::parts() const {
  std::vector<const SegmentFile*> parts{this};
  for (std::uint32_t i = 0; i < annex_count_; ++i) {
    if (annexes_[i]) parts.push_back(annexes_[i].get());
  }
  return parts;
}

const SegmentFile& SegmentFile::part_of(std::uint32_t ring) const {
  if (is_kept(ring)) {
    const std::uint32_t part = (ring - kFirstKeptRing) / ring::kKeptRings;
    return part == 0 ? *this : *annexes_[part - 1];
  }
  return ring < kFirstAnnexRing ? *this : *annexes_[(ring - kFirstAnnexRing) / kMostAnnexRings];
}

void SegmentFile::gather_from_annexes() const {
  ring::Header& to = header();
  for (const SegmentFile* part : parts()) {
    if (part == this) continue;
    ring::Header& from = part->header();
    // A span's length is raised before its request is counted, so it is taken after.
    const std::uint32_t spans = from.span_requests.exchange(0);
    const std::uint64_t slowest = from.slowest_span.exchange(0);
    for (std::uint64_t seen = 0; seen < slowest;) {
      if (to.slowest_span.compare_exchange_weak(seen, slowest)) break;
    }
    to.span_requests += spans;
    to.program_requests += from.program_requests.exchange(0);
    to.joins += from.joins.exchange(0);
    if (const std::uint64_t lost = from.lost_no_ring.exchange(0); lost != 0) {
      to.lost_no_ring_at = std::max(to.lost_no_ring_at.load(), from.lost_no_ring_at.load());
      to.lost_no_ring += lost;
    }
    for (std::size_t i = 0; i < ring::kMostRules && to.rules[i].kind != ring::Rule::none; ++i)
      to.rules[i].matched |= from.rules[i].matched;
  }
}

std::uint32_t SegmentFile::key_of(std::uint32_t word) const {
  const std::uint32_t index = ring::namespace_in(word);
  if (main_ == nullptr || index == 0 || index == ring::kMostNamespaces - 1) return word;
  return ring::thread_word(main_->header().index_of_namespace(header().namespaces[index]),
                           ring::vtid_in(word));
}

pid_t SegmentFile::outer_tid(std::uint32_t key) const {
  if (ring::namespace_in(key) == 0) return static_cast<pid_t>(key);
  const std::lock_guard lock(outer_tids_mutex_);
  const auto known = outer_tids_.find(key);
  return known != outer_tids_.end() ? known->second : 0;
}

void SegmentFile::note_outer_tid(std::uint32_t key, pid_t tid) const {
  const std::lock_guard lock(outer_tids_mutex_);
  if (tid != 0) outer_tids_[key] = tid;
  if (tid == 0) outer_tids_.erase(key);
}

ring::View SegmentFile::view(std::uint32_t ring) const {
  const SegmentFile& part = part_of(ring);
  return part.layout_.view(part.base_, ring_in_part(ring, part.layout_));
}

int SegmentFile::cpu_of(std::uint32_t ring) const {
  const SegmentFile& part = part_of(ring);
  const std::uint32_t own = ring_in_part(ring, part.layout_);
  return own < part.cpus_.size() ? part.cpus_[own] : -1;
}

std::vector<std::uint32_t> SegmentFile::rings_in_use() const {
  std::vector<std::uint32_t> rings;
  const auto add = [&rings](const SegmentFile& part, std::uint32_t first, std::uint32_t number) {
    for (int index = 0; index < ring::kTiers; ++index) {
      const ring::Tier& tier = part.layout_.tiers[index];
      const std::uint32_t used = index == ring::kCpuTier
                                     ? tier.rings
                                     : std::min(part.header().used[index].load(), tier.rings);
      for (std::uint32_t i = 0; i < used; ++i) rings.push_back(first + tier.first_ring + i);
    }
    for (std::uint32_t i = part.layout_.first_kept_ring(); i < part.layout_.ring_count(); ++i)
      rings.push_back(kFirstKeptRing + number * ring::kKeptRings + i -
                      part.layout_.first_kept_ring());
  };
  add(*this, 0, 0);
  for (std::uint32_t i = 0; i < annex_count_; ++i) {
    if (annexes_[i]) add(*annexes_[i], kFirstAnnexRing + i * kMostAnnexRings, i + 1);
  }
  return rings;
}

std::string SegmentFile::read_tail() const {
  std::string tail(tail_room(), '\0');
  tail.resize(file_.read_at(layout_.size, tail.data(), tail.size()));
  return tail;
}

std::string SegmentFile::recording() const {
  const std::string text(header().recording, sizeof header().recording);
  return text.substr(0, text.find('\0'));
}

void SegmentFile::set_recording(const std::string& directory) const {
  directory.copy(header().recording, sizeof header().recording - 1);
}

bool SegmentFile::try_lock() const {
  return try_recorder_lock(file_);
}

bool SegmentFile::is_locked(int byte) const {
  struct flock lock = lock_on(byte);
  return ::fcntl(file_.fd(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool SegmentFile::has_programs() const {
  return std::ranges::any_of(
      parts(), [](const SegmentFile* part) { return part->is_locked(ring::kProgramLockByte); });
}

bool SegmentFile::is_spoiled() const {
  return was_spoiled_ ||
         (should_be_open_ && std::ranges::any_of(parts(), [](const SegmentFile* part) {
            return !part->is_open() ||
                   std::memcmp(&part->header().layout, &part->layout_, sizeof(ring::Layout)) != 0;
          }));
}

void SegmentFile::add_absence(const ring::Absences::Process& process) const {
  const std::lock_guard lock(absences_mutex_);
  absences_.latest[absences_.count++ % std::size(absences_.latest)] = process;
  header().absences = absences_;
}

ring::Absences SegmentFile::absences() const {
  const std::lock_guard lock(absences_mutex_);
  return absences_;
}

void SegmentFile::close() const {
  was_spoiled_ = is_spoiled();
  should_be_open_ = false;
  for (const SegmentFile* part : parts()) part->header().generation = layout_.token + 2;
  for (const std::uint32_t ring : rings_in_use()) view(ring).ring->wake_writers();
}

void SegmentFile::remove() const {
  // A segment that was moved into its recording has nothing beside it.
  if (last_component(path()).starts_with(ring::kSegmentPrefix)) {
    for (const std::string& beside : paths_beside(path())) ::unlink(beside.c_str());
  }
  ::unlink(path().c_str());
  for (const SegmentFile* part : parts()) {
    // The header stays: programs read from it that the recording has ended.
    const ring::Layout& layout = part->layout_;
    ::fallocate(part->file_.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(layout.descriptions_offset),
                static_cast<off_t>(layout.size + tail_room() - layout.descriptions_offset));
  }
}

}  // namespace weft
