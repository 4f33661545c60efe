// The check `hang`. A warp that waits at a barrier can't be asked where it is, so it says so
// beforehand, in its abi::WarpState. The agent reads those while the kernel runs.
//
// Code outside loops and barriers takes no time to speak of, so a warp writes only as it reaches a
// barrier or enters a loop. A loop with neither inside it costs nothing for each trip. The warp
// makes progress wherever it is not in a loop that may never end, and at the stores of such a loop.
#include <fmt/format.h>

#include "injector/checks/check_code.h"
#include "injector/checks/loop_ends.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using abi::WarpState;

/// What a warp says of itself at one point.
struct Notice {
  uint32_t site = 0;  ///< 0: it only makes progress.
  bool is_progress = false;
  bool is_working = false;
  std::optional<RegisterId> step;       ///< It is working only unless this is 0.
  const Instruction* before = nullptr;  ///< The wait or the store.
};

bool blocks(const Instruction& instruction) {
  if (instruction.opcode == "griddepcontrol") return instruction.has("wait");
  return is_one_of(instruction, {"bar", "barrier"}) && !instruction.has("arrive") &&
         !instruction.has("warp");
}

bool stores_result(const Instruction& instruction) {
  if (const std::optional<AsyncCopy> copy = async_copy(instruction))
    return copy->kind != AccessKind::kLoad;
  const std::optional<MemoryAccess> access = memory_access(instruction);
  if (!access || access->kind == AccessKind::kLoad || !access->value ||
      (access->space != Space::kGlobal && access->space != Space::kGeneric))
    return false;
  if (access->kind == AccessKind::kStore) return !is_strong_access(instruction);
  const Operand& value = instruction.operands[*access->value];
  const bool is_zero = value.kind == OperandKind::kInteger && value.value == 0;
  return !instruction.has("cas") && !instruction.has("exch") && !is_zero;
}

std::string name_of_wait(const Instruction& instruction) {
  if (instruction.opcode == "griddepcontrol") return "the end of the kernel before it";
  if (instruction.has("cluster")) return "the cluster's barrier";
  const size_t first = instruction.has("red") ? 1 : 0;
  const auto number = [&](size_t index) {
    const bool is_known = index < instruction.operands.size() - first &&
                          instruction.operands[index].kind == OperandKind::kInteger;
    return is_known ? instruction.operands[index].value : -1;
  };
  if (number(first) < 0) return "a barrier";
  if (number(first + 1) > 0)
    return fmt::format("barrier {}, which awaits {} threads", number(first), number(first + 1));
  return number(first) == 0 ? "the block's barrier" : fmt::format("barrier {}", number(first));
}

class NoticeFinder {
 public:
  NoticeFinder(CheckPlan& plan, size_t function)
      : plan_(plan), function_(function), view_(plan.slice.functions[function]) {}

  std::multimap<size_t, Notice> find() {
    const std::vector<Loop>& loops = view_.loops.loops();
    for (LoopId id = 0; id < loops.size(); ++id) add_loop(id);
    for (BlockId block = 0; block < view_.cfg.size(); ++block) add_block(block);
    for (LoopId id = loops.size(); id-- > 0;) {
      // After what is inside it, the warp must say again that it is in this loop.
      if (has_inner_notice_[id] && !always_waits(id))
        notices_.emplace(view_.start_of(loops[id].header), Notice{sites_[id], endless_[id] == 0});
      if (loops[id].parent) has_inner_notice_[*loops[id].parent] = true;
    }
    if (view_.loops.has_irreducible_flow())
      plan_.add_gap(function_, view_.start_of(0), "a loop of this function has several entries");
    return std::move(notices_);
  }

 private:
  uint32_t endless_around(std::optional<LoopId> loop) const { return loop ? endless_[*loop] : 0; }

  void add_loop(LoopId id) {
    const Loop& loop = view_.loops.loops()[id];
    const LoopEnd end = find_loop_end(view_, id);
    const uint32_t outer = endless_around(loop.parent);
    // Compilers give the back edge the source line of the `for` or the `while`.
    size_t place = view_.cfg.block(loop.latches.back()).end - 1;
    while (view_.instruction(place) == nullptr && place > 0) --place;
    const uint32_t site = plan_.add_site(function_, end.polls.empty() ? place : end.polls.front(),
                                         {.role = abi::CheckRole::Loop, .loop = outer});
    sites_.push_back(site);
    endless_.push_back(outer != 0 || end.is_counted ? outer : site);
    has_inner_notice_.push_back(false);
    for (const BlockId before : view_.cfg.block(loop.header).predecessors) {
      if (view_.loops.contains(id, before)) continue;
      const BasicBlock& block = view_.cfg.block(before);
      const size_t point = block.terminator.value_or(block.end);
      Notice notice{site, outer == 0, endless_[id] == 0};
      if (end.step && view_.symbols.is_visible(*end.step, point)) notice.step = end.step;
      notices_.emplace(point, notice);
    }
    if (loop.header == 0) notices_.emplace(0, Notice{site, true, endless_[id] == 0});
  }

  void add_block(BlockId block) {
    const std::optional<LoopId> loop = view_.loops.loop_of(block);
    const uint32_t endless = endless_around(loop);
    bool has_store = false;
    for (const auto& [at, instruction] : view_.instructions(view_.cfg.block(block))) {
      const bool is_poll = polls_mbarrier(instruction);
      if (is_poll || blocks(instruction)) {
        const uint32_t site =
            plan_.add_site(function_, at,
                           {.role = is_poll ? abi::CheckRole::Mbarrier : abi::CheckRole::Barrier,
                            .name = is_poll ? "an mbarrier" : name_of_wait(instruction),
                            .loop = endless});
        notices_.emplace(at,
                         Notice{.site = site, .is_progress = endless == 0, .before = &instruction});
        if (loop && !instruction.guard) waits_[*loop].push_back(block);
      } else if (endless != 0 && !has_store && stores_result(instruction)) {
        notices_.emplace(at, Notice{.is_progress = true, .before = &instruction});
        has_store = !instruction.guard;
      }
      if (loop && (is_poll || blocks(instruction) || view_.calls.contains(at)))
        has_inner_notice_[*loop] = true;
    }
  }

  bool always_waits(LoopId id) {
    return std::ranges::any_of(waits_[id], [&](BlockId block) {
      return std::ranges::all_of(view_.loops.loops()[id].latches, [&](BlockId latch) {
        return view_.loops.dominators().dominates(block, latch);
      });
    });
  }

  CheckPlan& plan_;
  const size_t function_;
  const FunctionView& view_;
  std::multimap<size_t, Notice> notices_;
  // By loop:
  std::vector<uint32_t> sites_;
  std::vector<uint32_t> endless_;  ///< The site of the outermost loop that may never end, or 0.
  std::vector<bool> has_inner_notice_;
  std::map<LoopId, std::vector<BlockId>> waits_;
};

class HangCode : public FunctionCheck {
 public:
  HangCode(const std::multimap<size_t, Notice>& notices, CheckCode& code)
      : notices_(notices), code_(code) {}

  void enter() override {
    if (code_.function != 0) return;
    const auto place = [&](const char* special, uint32_t count) {
      return code_.b32("and.b32", {code_.b32("mov.u32", {name(special)}), integer(count - 1)});
    };
    const Operand slot = code_.b32(
        "mad.lo.u32", {place("%smid", abi::kWatchedMultiprocessors), integer(abi::kWatchedWarps),
                       place("%warpid", abi::kWatchedWarps)});
    code_.add("mad.wide.u32", {state_, slot, integer(sizeof(WarpState)), code_.scratch()});
    const Operand thread = code_.thread_in_block();
    const Operand threads = code_.block_threads();
    const Operand later =
        code_.b32("sub.u32", {threads, code_.b32("and.b32", {thread, integer(-32)})});
    const Operand zero = number(0);
    store(offsetof(WarpState, site), {zero, zero, zero, zero});
    store(offsetof(WarpState, twin), {code_.fact(offsetof(abi::CheckFacts, twin), 4),
                                      code_.fact(offsetof(abi::CheckFacts, stack), 4)});
    store(offsetof(WarpState, launch),
          {code_.half(code_.launch(), 0), code_.block_in_grid(),
           code_.b32("mad.lo.u32",
                     {threads, integer(1 << 16), code_.b32("shr.u32", {thread, integer(5)})}),
           code_.b32("min.u32", {later, integer(32)})});
  }

  void before(size_t point) override {
    for (auto [entry, last] = notices_.equal_range(point); entry != last; ++entry)
      write(entry->second);
  }

  void end_thread() override {
    code_.add("red.global.add.s32",
              {address(state_.name, offsetof(WarpState, lanes)), integer(-1)});
  }

 private:
  Operand number(uint32_t value) { return code_.b32("mov.b32", {unsigned_integer(value)}); }

  void store(size_t offset, const CheckCode::Operands& words,
             const std::optional<Guard>& guard = {}) {
    const Operand place = address(state_.name, static_cast<int64_t>(offset));
    if (words.size() == 1) return code_.add_if(guard, "st.volatile.global.b32", {place, words[0]});
    code_.add_if(guard, fmt::format("st.volatile.global.v{}.b32", words.size()),
                 {place, vector_of(words)});
  }

  void write(const Notice& notice) {
    const std::optional<Guard> guard =
        notice.before != nullptr ? notice.before->guard : std::nullopt;
    const Operand clock = code_.b32("mov.u32", {name("%clock")});
    if (notice.site == 0) return store(offsetof(WarpState, progress), {clock}, guard);
    Operand site = number(notice.site | (notice.is_working ? abi::kIsWorking : 0));
    if (notice.is_working && notice.step) {
      const Register& step = code_.view.symbols.register_info(*notice.step);
      const Operand moves = code_.test(fmt::format("setp.ne.b{}", type_bits(step.variable->type)),
                                       {name(step.name), integer(0)});
      site = code_.b32("selp.b32", {site, integer(notice.site), moves});
    }
    store(offsetof(WarpState, site),
          notice.is_progress ? CheckCode::Operands{site, clock, clock, clock}
                             : CheckCode::Operands{site, clock},
          guard);
  }

  const std::multimap<size_t, Notice>& notices_;
  CheckCode& code_;
  const Operand state_ = code_.variable(CheckVariable::WarpState);
};

class HangCheck : public Check {
 public:
  explicit HangCheck(CheckPlan& plan) {
    for (size_t i = 0; i < plan.slice.functions.size(); ++i)
      notices_.push_back(NoticeFinder(plan, i).find());
  }

  bool has_code_in(size_t function) const override { return !notices_[function].empty(); }
  bool ends_threads() const override { return true; }
  std::unique_ptr<FunctionCheck> rewrite(CheckCode& code) const override {
    return std::make_unique<HangCode>(notices_[code.function], code);
  }

 private:
  std::vector<std::multimap<size_t, Notice>> notices_;  ///< By function, then by point.
};

}  // namespace

std::shared_ptr<const Check> plan_hang(CheckPlan& plan) {
  auto check = std::make_shared<HangCheck>(plan);
  return plan.has_sites() ? check : nullptr;
}

}  // namespace ptxprobe::injector
