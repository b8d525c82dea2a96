#include "base/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/random.h"

namespace weft {

Spill::~Spill() {
  if (mapping_ != nullptr) ::munmap(mapping_, written_);
}

void Spill::append(Bytes bytes) {
  constexpr std::size_t kMostHeld = 4 << 20;
  if (buffer_.size() + bytes.size() > kMostHeld) write_buffer();
  buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
}

void Spill::release_pages() const {
  if (mapping_ != nullptr) ::madvise(mapping_, written_, MADV_DONTNEED);
}

void Spill::write_buffer() try {
  if (!file_) {
    const char* directory = std::getenv("TMPDIR");
    if (directory == nullptr || *directory == '\0') directory = "/tmp";
    file_.emplace(fmt::format("{}/weft-spill-{:016x}", directory, random_bits<std::uint64_t>()),
                  O_RDWR | O_CREAT | O_EXCL, 0600);
    ::unlink(file_->path().c_str());
  }
  file_->write(buffer_);
  written_ += buffer_.size();
  buffer_.clear();
} catch (const SystemError& error) {
  fail("{}\nSet TMPDIR to a directory with room for a temporary file.", error.what());
}

std::span<std::uint8_t> Spill::finish() {
  if (!file_) return buffer_;
  write_buffer();
  buffer_.shrink_to_fit();
  void* mapping = ::mmap(nullptr, written_, PROT_READ | PROT_WRITE, MAP_SHARED, file_->fd(), 0);
  if (mapping == MAP_FAILED) fail_errno("cannot map {}", file_->path());
  mapping_ = mapping;
  file_.reset();
  return {static_cast<std::uint8_t*>(mapping), written_};
}

}  // namespace weft
