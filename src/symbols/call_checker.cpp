#include "symbols/call_checker.h"

#include "base/units.h"
#include "symbols/detours.h"

namespace weft::symbols {
namespace {

constexpr std::size_t kMostRemembered = 1 << 14;
constexpr std::uint64_t kLongestFunction = 64 * kKiB;
constexpr std::uint64_t kLongestPrologue = 64;
constexpr std::uint64_t kLongestCall = 7;
constexpr std::uint64_t kLongestStub = 16;

}  // namespace

CallChecker::Fit CallChecker::fit(std::uint64_t return_address, std::uint64_t callee) {
  if (calls_.values().size() + reserved_.values().size() + jumps_.size() > kMostRemembered)
    forget();
  const Call call = call_before(return_address);
  if (call.target == 0) return call.at_least;
  if (callee == kAnyFunction) return Fit::possible;
  const auto is_described = [&](std::uint64_t address) {
    const std::optional<Code::Site> site = code_.site_at(address);
    return site && site->rule.kind != Rule::Kind::none;
  };
  // Without unwind information, nothing says where a function starts.
  if (!is_described(callee)) return is_described(call.target) ? call.at_least : Fit::possible;
  const std::optional<Range> function = code_.function_at(callee);
  if (!function) return Fit::possible;
  if (function->contains(call.target)) return Fit::exact;
  const auto [known, is_new] = jumps_.try_emplace({call.target, function->start});
  if (is_new) known->second = fit_of_jumps(call.target, *function);
  return std::max(known->second, call.at_least);
}

CallChecker::Call CallChecker::call_before(std::uint64_t return_address) {
  return calls_.get(return_address, [&] {
    const std::uint64_t start = return_address - (kIsArm64 ? 4 : kLongestCall);
    const std::vector<std::uint8_t> code = bytes_of({start, return_address});
    if (code.empty()) return Call{Fit::unreadable};
    for (const Branch& branch : calls_ending(code, start)) {
      const Call call = resolve(branch);
      if (call.target != 0 || call.at_least != Fit::no) return call;
    }
    return Call();
  });
}

CallChecker::Call CallChecker::resolve(const Branch& call) {
  if (call.kind == Branch::Kind::computed) return {Fit::possible};
  std::optional<std::uint64_t> word = call.target;
  if (call.kind == Branch::Kind::direct) {
    if (!code_.site_at(call.target)) return {};
    word = word_of_stub(bytes_of({call.target, call.target + kLongestStub}), call.target);
    if (!word) return {Fit::no, call.target};
  }
  std::uint64_t target = 0;
  if (!code_.read(*word, &target, sizeof target)) return {Fit::possible};
  target = plain_address(target);
  // A stub's word is set once, but may not be yet. Any other may be a variable.
  const std::optional<Range> function = code_.function_at(target);
  const bool is_settled =
      call.kind == Branch::Kind::direct && function && function->start == target;
  return {is_settled ? Fit::no : Fit::possible, target};
}

// A tail call, or a jump to a function's cold part, leaves no frame.
CallChecker::Fit CallChecker::fit_of_jumps(std::uint64_t from, const Range& callee) {
  const std::optional<Range> function = code_.function_at(from);
  const std::vector<std::uint8_t> code =
      function ? bytes_of(*function) : std::vector<std::uint8_t>();
  if (code.empty()) return Fit::possible;
  Fit best = Fit::no;
  for (const Branch& jump : jumps_in(code, function->start)) {
    if (function->contains(jump.target)) continue;
    const Call call = resolve(jump);
    if (callee.contains(call.target)) return Fit::exact;
    const std::optional<Range> other = code_.function_at(call.target);
    if (call.at_least == Fit::possible || (other && other->start == call.target))
      best = Fit::possible;
  }
  return best;
}

std::vector<std::uint64_t> CallChecker::calls_between(std::uint64_t return_address,
                                                      std::uint64_t callee) {
  const std::optional<Range> function = code_.function_at(call_before(return_address).target);
  if (!function) return {};
  if (const auto known = between_.find({function->start, callee}); known != between_.end())
    return known->second;
  std::vector<std::uint64_t> calls;
  const std::vector<std::uint8_t> code = bytes_of(*function);
  for (std::size_t end = 1; end <= code.size(); ++end) {
    const std::uint64_t next = function->start + end;
    if ((!kIsArm64 || end % 4 == 0) &&
        !calls_ending(Bytes(code).first(end), function->start).empty() &&
        fit(next, callee) == Fit::exact) {
      calls.push_back(next);
    }
  }
  return between_[{function->start, callee}] = calls;
}

std::uint64_t CallChecker::reserved_at(std::uint64_t address) {
  return reserved_.get(address, [&]() -> std::uint64_t {
    const std::optional<Range> function = code_.function_at(address);
    if (!function) return 0;
    const std::uint64_t end = std::min(address, function->start + kLongestPrologue);
    return reserved_by_prologue(bytes_of({function->start, end}));
  });
}

void CallChecker::forget() {
  calls_.clear();
  reserved_.clear();
  jumps_.clear();
  between_.clear();
}

std::vector<std::uint8_t> CallChecker::bytes_of(Range range) {
  if (range.end - range.start > kLongestFunction) return {};
  std::vector<std::uint8_t> bytes(range.end - range.start);
  if (!code_.read(range.start, bytes.data(), bytes.size())) bytes.clear();
  undo_patch(code_, range.start, bytes);
  return bytes;
}

}  // namespace weft::symbols
