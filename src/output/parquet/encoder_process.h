#pragma once

#include <string>
#include <string_view>

#include "base/process.h"

namespace weft::parquet {

// The path of weft-parquet. If it was not built, throws an Error that says how to get it.
std::string find_encoder();

// A running weft-parquet. Its failures are thrown as Errors that name `output`.
class EncoderProcess {
 public:
  explicit EncoderProcess(std::string output);
  EncoderProcess(const EncoderProcess&) = delete;
  EncoderProcess& operator=(const EncoderProcess&) = delete;
  // Kills it, unless it has finished.
  ~EncoderProcess();

  void send(std::string_view bytes);
  // Returns when all that was sent is in the files.
  void finish();

 private:
  std::string output_;
  Pipe input_;
  Pipe messages_;
  Process process_;
};

}  // namespace weft::parquet
