#include "symbols/stack_walk.h"

#include "symbols/detours.h"

namespace weft::symbols {
namespace {

constexpr std::size_t kMostFrames = 1024;
// For a whole walk. Lazy binding leaves a stale frame of unknown size behind, and ruling that out
// takes a search of its own over the rest of the stack.
constexpr int kMostCandidates = 512;
constexpr std::uint64_t kWord = 8;

class StackWalk {
 public:
  StackWalk(Code& code, CallChecker& calls, std::uint64_t sp, Bytes stack,
            std::vector<Location>& frames)
      : code_(code), calls_(calls), base_(sp), stack_(stack), frames_(frames) {}

  bool is_complete_from(const Registers& registers) {
    return walk({.registers = registers}, 0) == End::outermost && !has_gap_;
  }

 private:
  using Fit = CallChecker::Fit;
  using Word = std::optional<std::uint64_t>;

  enum class End : std::uint8_t { outermost, copy_ends, stuck };

  struct State {
    Registers registers;
    // If pc is a return address, an address in the function that returns to it.
    std::uint64_t callee = 0;
    bool is_by_frame_pointer = false;
    bool is_sp_exact = true;  // or else a lower bound

    std::uint64_t address() const { return registers.pc - (callee != 0 ? 1 : 0); }
  };

  Word word_at(std::uint64_t address) const {
    const std::uint64_t at = address - base_;
    if (stack_.size() < kWord || at > stack_.size() - kWord) return std::nullopt;
    return load<std::uint64_t>(&stack_[at]);
  }

  Word value_of(const Formula& formula, const Registers& registers, Word cfa) const {
    Word value;
    if (formula.base == Formula::Base::cfa) value = cfa;
    if (formula.base == Formula::Base::sp) value = registers.sp;
    if (formula.base == Formula::Base::fp) value = registers.fp;
    if (formula.base == Formula::Base::lr) value = registers.lr;
    if (!value) return value;
    if (!formula.loads) return *value + formula.offset;
    value = word_at(*value + formula.offset);
    return value ? Word(*value + formula.addend) : value;
  }

  Word cfa_of(const State& state, const Rule& rule) const {
    if (state.is_sp_exact || rule.cfa.base != Formula::Base::sp)
      return value_of(rule.cfa, state.registers, std::nullopt);
    // arm64's frame pointer points at the saved one, wherever in the frame that is.
    if (!state.registers.fp || !rule.fp.is_saved_in_frame()) return std::nullopt;
    return *state.registers.fp - rule.fp.offset;
  }

  // Makes `state` the caller's. False if the return address is out of reach.
  bool leave(State& state, const Rule& rule, std::uint64_t cfa) const {
    Registers& registers = state.registers;
    const Word pc = value_of(rule.pc, registers, cfa);
    if (!pc) return false;
    // An epilogue's rule still has a register on the stack once it is popped.
    const bool is_popped = rule.fp.is_saved_in_frame() && cfa + rule.fp.offset < base_;
    const Word fp = is_popped ? registers.fp : value_of(rule.fp, registers, cfa);
    state.callee = rule.kind == Rule::Kind::signal ? 0 : state.address();
    state.is_by_frame_pointer = !state.is_sp_exact;
    state.is_sp_exact = true;
    registers = {plain_address(*pc), cfa, fp, value_of(rule.lr, registers, cfa)};
    return true;
  }

  bool leave_by_record(State& state, std::uint64_t record) const {
    const Word fp = word_at(record), pc = word_at(record + kWord);
    if (!fp || !pc || record < state.registers.sp || record % kWord != 0) return false;
    state = {.registers = {plain_address(*pc), record + 2 * kWord, fp},
             .callee = state.address(),
             .is_by_frame_pointer = true,
             .is_sp_exact = !kIsArm64};
    return true;
  }

  // Where the state would be without --span-of, which it is moved to.
  std::optional<Code::Site> site_of(State& state) {
    std::optional<Code::Site> site = code_.site_at(state.address());
    if (site && is_return_stub(site->rule)) [[unlikely]] {
      if (!leave_return_stub(code_, site->rule, state.registers)) return std::nullopt;
      if (state.callee == 0) state.callee = CallChecker::kAnyFunction;
    } else if (!site || !site->is_jit || state.callee != 0 ||
               !leave_trampoline(code_, state.registers)) {
      return site;
    }
    return code_.site_at(state.address());
  }

  // `searched` is an address in the function whose caller is being tried, or 0.
  bool is_credible(const State& state, const Code::Site& site, std::uint64_t searched) {
    if (state.callee == 0 || site.is_jit || site.rule.kind == Rule::Kind::signal) return true;
    if (searched == 0 && !state.is_by_frame_pointer) return true;
    const Fit fit = calls_.fit(state.registers.pc, state.callee);
    if (searched == 0) return fit != Fit::no;
    // Stale frames lead to the searched function's own return address, which suits that better.
    return fit == Fit::exact ||
           (fit == Fit::possible && calls_.fit(state.registers.pc, searched) != Fit::exact);
  }

  End walk(State state, std::uint64_t searched) {
    while (frames_.size() < kMostFrames) {
      const std::optional<Code::Site> site = site_of(state);
      if (!site || !is_credible(state, *site, searched)) return End::stuck;
      const Rule& rule = site->rule;
      frames_.push_back(site->location);
      if (rule.kind == Rule::Kind::outermost) return End::outermost;
      if (rule.kind == Rule::Kind::none) {
        if (!state.registers.fp || !leave_by_record(state, *state.registers.fp)) return End::stuck;
        continue;
      }
      // Nothing calls the code that a handler returns to.
      if (rule.kind == Rule::Kind::signal && state.callee != 0) ++frames_.back().address;
      const Word cfa = cfa_of(state, rule);
      if (!cfa) return rule.pc.is_saved_in_frame() ? search_frame(state, rule) : End::stuck;
      const bool is_leaf = rule.pc.base == Formula::Base::lr;
      if (*cfa < state.registers.sp + (is_leaf ? 0 : 1)) return End::stuck;
      if (is_leaf && !state.registers.lr)
        return state.callee == 0 ? search_past_leaf(state, *cfa) : End::stuck;
      if (!leave(state, rule, *cfa)) return End::copy_ends;
    }
    return End::copy_ends;
  }

  // Keeps the frames only if they go to the end.
  bool leads_to_end(const State& state, std::uint64_t searched, bool may_be_cut = false) {
    const std::size_t known = frames_.size();
    end_ = walk(state, searched);
    if (end_ == End::outermost || (may_be_cut && end_ == End::copy_ends)) return true;
    frames_.resize(known);
    return false;
  }

  // For a frame whose size is in a register that is unknown.
  End search_frame(const State& state, const Rule& rule) {
    const std::uint64_t callee = state.address();
    const std::uint64_t least = state.registers.sp +
                                std::max<std::int64_t>(rule.pushed, -std::int64_t{rule.pc.offset}) +
                                calls_.reserved_at(callee);
    for (std::uint64_t cfa = least; candidates_ < kMostCandidates; cfa += kWord) {
      State caller = state;
      caller.is_sp_exact = true;
      if (!leave(caller, rule, cfa)) break;
      const std::optional<Code::Site> site = site_of(caller);
      if (!site) continue;
      ++candidates_;
      const bool is_exact = calls_.fit(caller.registers.pc, callee) == Fit::exact;
      const bool is_predicted = !kIsArm64 && cfa == least;
      const std::size_t known = frames_.size();
      if (!leads_to_end(caller, callee, is_exact && is_predicted)) continue;
      if (is_exact || is_predicted) return end_;
      // It may be the caller or be stale, so no candidate beyond it is certain either.
      frames_.resize(known);
      break;
    }
    return End::stuck;
  }

  // For an arm64 function whose return address is only in lr, which is unknown. The caller's frame
  // starts at `sp` and has the caller's own return address, whose call tells which function it is.
  End search_past_leaf(const State& state, std::uint64_t sp) {
    const std::size_t known = frames_.size();
    for (std::uint64_t record = sp; candidates_ < kMostCandidates; record += kWord) {
      State outer = state;
      if (!leave_by_record(outer, record)) break;
      if (!code_.site_at(outer.address())) continue;
      ++candidates_;
      std::vector<std::uint64_t> calls = calls_.calls_between(outer.registers.pc, state.address());
      std::erase_if(calls, [&](std::uint64_t call) {
        const Rule rule = code_.site_at(call - 1).value_or(Code::Site()).rule;
        return !rule.pc.is_saved_in_frame() ||
               (rule.cfa.base == Formula::Base::sp &&
                sp + rule.cfa.offset + rule.pc.offset != record + kWord);
      });
      // GCC puts the record at the very start of a frame, where nothing stale can be.
      if (calls.empty() && record != sp) continue;
      const auto site = calls.size() == 1 ? code_.site_at(calls[0] - 1) : std::nullopt;
      if (site) frames_.push_back(site->location);
      outer.callee = calls.empty() ? CallChecker::kAnyFunction : calls[0] - 1;
      if (leads_to_end(outer, state.address())) {
        has_gap_ = has_gap_ || !site;
        return end_;
      }
      frames_.resize(known);
    }
    return End::stuck;
  }

  Code& code_;
  CallChecker& calls_;
  const std::uint64_t base_;
  const Bytes stack_;
  std::vector<Location>& frames_;
  End end_ = End::stuck;  // of the last trial
  int candidates_ = 0;
  bool has_gap_ = false;
};

}  // namespace

void walk_stack(Code& code, CallChecker& calls, const Registers& registers, Bytes stack,
                Unwound& result) {
  result.frames.clear();
  result.is_complete =
      StackWalk(code, calls, registers.sp, stack, result.frames).is_complete_from(registers);
}

}  // namespace weft::symbols
