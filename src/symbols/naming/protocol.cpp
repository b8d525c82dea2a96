#include "symbols/naming/protocol.h"

#include <sys/socket.h>
#include <unistd.h>

#include <climits>

#include "base/error.h"
#include "base/units.h"

namespace weft::symbols {
namespace {

constexpr std::size_t kLongestText = 1024;
constexpr std::size_t kMostInlined = 255;
constexpr std::size_t kLongestAnswer =
    kMostAddresses * kMostInlined * (2 * kLongestText + 8) + kKiB;

struct Packet {
  Question::Subject subject;
  bool has_file, has_root;
  std::uint32_t count;
  std::uint64_t addresses[kMostAddresses];
  char path[PATH_MAX];
};

template <class Integer>
void append_number(std::string& bytes, std::size_t number) {
  bytes.resize(bytes.size() + sizeof(Integer));
  store(&bytes[bytes.size() - sizeof(Integer)], static_cast<Integer>(number));
}

}  // namespace

bool send_question(int socket, const Question& question, int file, int root) {
  Packet packet;
  std::memset(static_cast<void*>(&packet), 0, sizeof packet);
  packet.subject = question.subject;
  packet.has_file = file >= 0;
  packet.has_root = root >= 0;
  packet.count = static_cast<std::uint32_t>(question.addresses.size());
  std::ranges::copy(question.addresses, packet.addresses);
  const std::size_t length = question.path.copy(packet.path, sizeof packet.path - 1);
  iovec content{&packet, offsetof(Packet, path) + length};
  msghdr message{.msg_iov = &content, .msg_iovlen = 1};

  std::vector<int> files{file, root};
  std::erase(files, -1);
  const std::size_t size = files.size() * sizeof(int);
  alignas(cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = {};
  if (size != 0) {
    message.msg_control = control;
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(size);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), files.data(), size);
  }
  return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

std::optional<ReceivedQuestion> receive_question(int socket) {
  Packet packet{};
  iovec content{&packet, sizeof packet};
  alignas(cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = {};
  msghdr message{.msg_iov = &content,
                 .msg_iovlen = 1,
                 .msg_control = control,
                 .msg_controllen = sizeof control};
  if (TEMP_FAILURE_RETRY(::recvmsg(socket, &message, 0)) <= 0 || message.msg_flags != 0 ||
      packet.count > kMostAddresses) {
    return std::nullopt;
  }
  ReceivedQuestion received{
      {packet.subject, packet.path, {packet.addresses, packet.addresses + packet.count}}};
  const unsigned char* files = CMSG_DATA(reinterpret_cast<cmsghdr*>(control));
  if (packet.has_file) received.file = Fd(load<int>(files));
  if (packet.has_root) received.root = Fd(load<int>(files + (packet.has_file ? sizeof(int) : 0)));
  return received;
}

std::string encode(const Answer& answer) {
  std::string bytes(sizeof(std::uint32_t), '\0');
  append_number<std::uint8_t>(bytes, answer.is_final ? 1 : 0);
  for (std::span<const Frame> frames : answer.frames) {
    frames = frames.last(std::min(frames.size(), kMostInlined));
    append_number<std::uint8_t>(bytes, frames.size());
    for (const Frame& frame : frames) {
      for (const std::string* text : {&frame.function, &frame.file})
        bytes.append(text->c_str(), ::strnlen(text->c_str(), kLongestText)).push_back('\0');
      append_number<std::uint32_t>(bytes, frame.line);
    }
  }
  store(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
  return bytes;
}

std::optional<Answer> take_answer(std::string& bytes) {
  if (bytes.size() < sizeof(std::uint32_t)) return std::nullopt;
  const auto size = load<std::uint32_t>(bytes.data());
  if (size > kLongestAnswer) fail("the naming process's answer is too long");
  if (bytes.size() < size) return std::nullopt;
  ByteReader reader(bytes_of(bytes).first(size), std::endian::native,
                    "the naming process's answer");
  reader.take(sizeof size);
  Answer answer{.is_final = reader.read<std::uint8_t>() != 0};
  while (reader.remaining() != 0) {
    for (Frame& frame : answer.frames.emplace_back(reader.read<std::uint8_t>())) {
      frame.function = reader.c_string();
      frame.file = reader.c_string();
      frame.line = reader.read<std::uint32_t>();
    }
  }
  bytes.erase(0, size);
  return answer;
}

}  // namespace weft::symbols
