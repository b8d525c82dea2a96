#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "symbols/location.h"
#include "symbols/process_view.h"

// What passes between a Namer and its naming process. Both are the same program, so structures go
// as they are. Each question gets one answer, in order.
namespace weft::symbols {

// Each takes longer than the one before, and may improve on its answer.
enum class Stage : std::uint8_t { symbols, debug_information, download };

inline constexpr std::size_t kMostAddresses = 256;

struct Question {
  struct Subject {
    std::uint32_t module;
    Stage stage;
    bool is_jit;
    ProcessView::Owner owner;
  };

  Subject subject{};
  std::string path;
  std::vector<std::uint64_t> addresses;
};

struct Answer {
  bool is_final = true;                    // no later stage would know more
  std::vector<std::vector<Frame>> frames;  // for each address; an unknown function is empty
};

struct ReceivedQuestion {
  Question question;
  Fd file, root;
};

// Over a SOCK_SEQPACKET socket. `file` and `root` are descriptors, or -1. Never blocks.
bool send_question(int socket, const Question& question, int file, int root);
// Nothing once the other end is closed.
std::optional<ReceivedQuestion> receive_question(int socket);

std::string encode(const Answer& answer);
// Removes an answer from the start of `bytes`, if all of it is there. Throws an Error if it is bad.
std::optional<Answer> take_answer(std::string& bytes);

}  // namespace weft::symbols
