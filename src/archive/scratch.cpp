#include "archive/scratch.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/temporary.h"

namespace weft::archive {

Scratch::Scratch()
    : path_(std::filesystem::absolute(temporary_directory()).string() + "/weft-unpacked-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr)
    fail_errno("cannot make a directory in {}", temporary_directory());
  try {
    janitor_.emplace(
        std::vector<std::string>{"/bin/sh", "-c", R"(read -r _; command -p rm -rf -- "$0")", path_},
        ProcessOptions{.input = lifeline_.reader.get(),
                       .output = ProcessOptions::kDevNull,
                       .error = ProcessOptions::kDevNull,
                       .apart = ProcessOptions::Apart::own_session});
  } catch (const Error&) {
    ::rmdir(path_.c_str());
    throw;
  }
}

Scratch::~Scratch() {
  // A line, since a child that weft has forked may hold the pipe open.
  if (::write(lifeline_.writer.get(), "\n", 1) == 1 && janitor_) janitor_->wait();
}

}  // namespace weft::archive
