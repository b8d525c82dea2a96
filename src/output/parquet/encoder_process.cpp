#include "output/parquet/encoder_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "output/parquet/messages.h"

namespace weft::parquet {
namespace {

Process start_encoder(const Fd& input, const Fd& messages) {
  // If it were ignored, the exit status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  return {{find_encoder(), kProtocol}, {.input = input.get(), .error = messages.get()}};
}

}  // namespace

std::string find_encoder() {
  std::error_code error;
  const std::filesystem::path own = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error)
    throw SystemError(error.value(),
                      fmt::format("cannot look for {}: cannot read /proc/self/exe", kEncoderName));
  std::string path = own.parent_path() / kEncoderName;
  if (path_exists(path)) return path;
  fail(
      "this weft was built without Parquet: there is no {}\n"
      "It needs Apache Arrow's Parquet library. Install that, and build weft again "
      "in its sources:\n"
      "  micromamba create -y -p ~/.cache/weft/parquet -c conda-forge 'libparquet>=19'\n"
      "  cmake --preset release && cmake --build --preset release\n"
      "  sudo cmake --install build/release    # if you run an installed weft\n"
      "conda or mamba will do for micromamba. For an Arrow in another place, give cmake\n"
      "-DWEFT_ARROW=PREFIX.",
      path);
}

EncoderProcess::EncoderProcess(std::string output)
    : output_(std::move(output)), process_(start_encoder(input_.reader, messages_.writer)) {
  ::fcntl(input_.writer.get(), F_SETPIPE_SZ, 1 << 20);  // only for speed
  input_.reader = Fd();
  messages_.writer = Fd();
}

EncoderProcess::~EncoderProcess() {
  process_.send_signal(SIGKILL);
  process_.wait();
}

void EncoderProcess::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::write(input_.writer.get(), bytes.data(), bytes.size());
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (errno != EINTR) {
      finish();
      fail("cannot write {}: {} ended early", output_, kEncoderName);
    }
  }
}

void EncoderProcess::finish() {
  input_.writer = Fd();
  std::string said;
  char block[4096];
  for (ssize_t size = 0; (size = ::read(messages_.reader.get(), block, sizeof block)) != 0;) {
    if (size > 0) said.append(block, size);
    if (size < 0 && errno != EINTR) break;
  }
  const auto [status, signal] = process_.wait();
  if (status == 0) return;
  if (signal != 0) said = fmt::format("{}: {}", kEncoderName, ::strsignal(signal));
  constexpr int kLoaderFailed = 127;
  const bool lacks_arrow = status == kLoaderFailed;
  fail("cannot write {}: {}\n{}", output_, trim(said),
       lacks_arrow ? "Install Apache Arrow where it was when weft was built, or build weft again."
                   : "Nothing in it was changed.");
}

}  // namespace weft::parquet
