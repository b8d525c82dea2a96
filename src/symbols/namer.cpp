#include "symbols/namer.h"

#include <poll.h>

#include <chrono>

#include "base/error.h"

namespace weft::symbols {
namespace {

// Descriptors in flight count against a limit that all the user's processes share.
constexpr std::size_t kMostSent = 16;
// One death may be another's doing.
constexpr int kMostDeaths = 2;

}  // namespace

void Namer::ask(Location location) {
  if (!outstanding_.try_emplace(location).second) return;
  waiting_[{Stage::symbols, location.module}].push_back(location.address);
  // While the child is busy, addresses gather into larger questions.
  if (!local_.sent.empty()) return;
  receive(local_);  // it may have died while idle
  send_waiting();
}

std::vector<Namer::Named> Namer::take(std::int64_t wait_ns) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  std::erase_if(dying_, [](const auto& process) { return process->end(); });
  while (!outstanding_.empty()) {
    receive(local_);
    receive(downloader_);
    send_waiting();
    const std::int64_t left = wait_ns - std::chrono::nanoseconds(Clock::now() - began).count();
    if (outstanding_.empty() || left <= 0) break;
    const auto watch = [](const Worker& worker) {
      return pollfd{worker.process ? worker.process->fd() : -1, POLLIN, 0};
    };
    pollfd watched[] = {watch(local_), watch(downloader_)};
    const timespec timeout{left / kSecond, left % kSecond};
    ::ppoll(watched, std::size(watched), &timeout, nullptr);
  }
  return std::exchange(finished_, {});
}

void Namer::give_up() {
  receive(local_);
  receive(downloader_);
  waiting_.clear();
  while (!outstanding_.empty()) finish(outstanding_.begin()->first);
}

void Namer::receive(Worker& worker) {
  if (!worker.process) return;
  try {
    while (std::optional<Answer> answer = worker.process->receive()) {
      if (worker.sent.empty() ||
          answer->frames.size() != worker.sent.front().question.addresses.size()) {
        fail("the naming process answers another question");
      }
      accept(worker.sent.front(), std::move(*answer));
      worker.sent.pop_front();
    }
  } catch (const Error&) {
    replace(worker);
  }
}

void Namer::accept(const Sent& sent, Answer answer) {
  const Question::Subject& subject = sent.question.subject;
  // A file that is intact now was so while the child read it.
  const bool is_true = !sent.file || modules_.at(subject.module).is_intact(sent.file->get());
  const auto next = static_cast<Stage>(static_cast<int>(subject.stage) + 1);
  for (std::size_t i = 0; i < answer.frames.size(); ++i) {
    const Location location{subject.module, sent.question.addresses[i]};
    const auto found = outstanding_.find(location);
    if (found == outstanding_.end()) continue;
    if (is_true) found->second = std::move(answer.frames[i]);
    if (answer.is_final || !is_true || subject.stage == Stage::download) {
      finish(location);
    } else {
      waiting_[{next, location.module}].push_back(location.address);
    }
  }
}

// The oldest question is the one that it died of.
void Namer::replace(Worker& worker) {
  if (!worker.process->end()) dying_.push_back(std::move(worker.process));
  worker.process.reset();
  for (const Sent& sent : worker.sent) {
    const Subject subject{sent.question.subject.stage, sent.question.subject.module};
    if (&sent == &worker.sent.front()) ++deaths_[subject];
    std::ranges::copy(sent.question.addresses, std::back_inserter(waiting_[subject]));
  }
  worker.sent.clear();
}

void Namer::send_waiting() {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    auto& [subject, addresses] = *next;
    Worker& worker = subject.first == Stage::download ? downloader_ : local_;
    while (!addresses.empty() && worker.sent.size() < kMostSent) {
      const std::size_t rest = addresses.size() - std::min(addresses.size(), kMostAddresses);
      const std::vector<std::uint64_t> some(addresses.data() + rest,
                                            addresses.data() + addresses.size());
      addresses.resize(rest);
      if (send(worker, subject, some)) continue;
      for (const std::uint64_t address : some) finish({subject.second, address});
    }
    next = addresses.empty() ? waiting_.erase(next) : std::next(next);
  }
}

// False if no better answer is to be had.
bool Namer::send(Worker& worker, Subject subject, const std::vector<std::uint64_t>& addresses) {
  const auto [stage, id] = subject;
  const auto deaths = deaths_.find(subject);
  if (id >= modules_.size() || (deaths != deaths_.end() && deaths->second >= kMostDeaths))
    return false;
  Module& module = modules_.at(id);
  const bool is_jit = module.kind == Module::Kind::jit;
  Sent sent{{{id, stage, is_jit, module.owner}, module.path, addresses}, modules_.file_of(module)};
  if (is_jit ? module.has_other_root && !module.root
             : !sent.file || !module.is_intact(sent.file->get())) {
    return false;
  }
  try {
    if (!worker.process) worker.process = std::make_unique<NamingProcess>();
  } catch (const Error&) {
    return false;
  }
  // If it cannot be sent, the child's end makes receive() send it again.
  if (!worker.process->send(sent.question, sent.file ? sent.file->get() : -1,
                            module.root ? module.root->get() : -1)) {
    worker.process->end();
  }
  worker.sent.push_back(std::move(sent));
  return true;
}

void Namer::finish(Location location) {
  auto node = outstanding_.extract(location);
  if (!node) return;
  std::vector<Frame>& frames = node.mapped();
  if (frames.empty()) frames.emplace_back();
  for (Frame& frame : frames) {
    if (frame.function.empty()) frame.function = fmt::format("{:#x}", location.address);
    if (location.module < modules_.size()) frame.module = modules_.at(location.module).name();
  }
  finished_.emplace_back(location, std::move(frames));
}

}  // namespace weft::symbols
