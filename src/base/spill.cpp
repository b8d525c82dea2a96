#include "base/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/random.h"
#include "base/temporary.h"

namespace weft {
namespace {

File make_unlinked_file() {
  File file(
      fmt::format("{}/weft-spill-{:016x}", temporary_directory(), random_bits<std::uint64_t>()),
      O_RDWR | O_CREAT | O_EXCL, 0600);
  ::unlink(file.path().c_str());
  return file;
}

}  // namespace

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

void Spill::write_buffer() {
  wait_for_writer();
  written_ += buffer_.size();
  full_buffer_.swap(buffer_);
  buffer_.clear();
  writer_ = std::async([this] {
    if (!file_) file_ = make_unlinked_file();
    file_->write(full_buffer_);
  });
}

void Spill::wait_for_writer() try {
  if (writer_.valid()) writer_.get();
} catch (const SystemError& error) {
  fail("{}\nSet TMPDIR to a directory with room for a temporary file.", error.what());
}

std::span<std::uint8_t> Spill::finish() {
  if (written_ == 0) return buffer_;
  write_buffer();
  wait_for_writer();
  full_buffer_.clear();
  full_buffer_.shrink_to_fit();
  buffer_.shrink_to_fit();
  void* mapping = ::mmap(nullptr, written_, PROT_READ | PROT_WRITE, MAP_SHARED, file_->fd(), 0);
  if (mapping == MAP_FAILED) fail_errno("cannot map {}", file_->path());
  mapping_ = mapping;
  file_.reset();
  return {static_cast<std::uint8_t*>(mapping), written_};
}

}  // namespace weft
