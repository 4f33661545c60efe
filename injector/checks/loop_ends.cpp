#include "injector/checks/loop_ends.h"

#include "injector/analysis/async.h"
#include "injector/checks/check.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

class LoopReader {
 public:
  LoopReader(const FunctionView& view, LoopId id)
      : view_(view), id_(id), loop_(view.loops.loops()[id]) {
    for (const BlockId block : loop_.blocks) {
      for (const auto& [at, instruction] : view.instructions(view.cfg.block(block))) {
        for (const RegisterId written : uses(at).written) writers_[written].push_back(at);
      }
    }
  }

  LoopEnd read() const {
    LoopEnd end;
    for (const BlockId block : loop_.blocks) {
      const BasicBlock& own = view_.cfg.block(block);
      const auto is_outside = [&](BlockId next) { return !view_.loops.contains(id_, next); };
      if (!own.terminator || (!own.exits && std::ranges::none_of(own.successors, is_outside)))
        continue;
      const std::set<size_t> causes = causes_of(*own.terminator);
      std::ranges::copy_if(causes, std::back_inserter(end.polls),
                           [&](size_t at) { return polls(at); });
      if (!end.is_counted && runs_in_each_trip(*own.terminator))
        note_counter(causes, *own.terminator, end);
    }
    end.is_counted = end.is_counted && end.polls.empty();
    return end;
  }

 private:
  RegisterUses uses(size_t at) const { return {view_.symbols, *view_.instruction(at), at}; }

  std::vector<size_t> sources_of(size_t at) const {
    std::vector<size_t> sources;
    for (const RegisterId id : uses(at).read) {
      if (const auto found = writers_.find(id); found != writers_.end())
        sources.insert(sources.end(), found->second.begin(), found->second.end());
    }
    return sources;
  }

  /// The statements in the loop whose results reach this one.
  std::set<size_t> causes_of(size_t at) const {
    return reachable(sources_of(at), [&](size_t own) { return sources_of(own); });
  }

  bool runs_in_each_trip(size_t at) const {
    return std::ranges::all_of(loop_.latches, [&](BlockId latch) {
      return view_.loops.dominators().dominates(view_.cfg.block_of(at), latch);
    });
  }

  bool polls(size_t at) const {
    const Instruction& instruction = *view_.instruction(at);
    if (polls_mbarrier(instruction)) return true;
    const std::optional<MemoryAccess> access = memory_access(instruction);
    if (!access || !is_strong_access(instruction)) return false;
    const RegisterId base =
        view_.symbols.register_id(instruction.operands[access->address].name, at);
    if (!writers_.contains(base)) return true;
    // Its address may be computed anew in each trip, from the same values.
    const std::set<size_t> causes =
        reachable(writers_.at(base), [&](size_t own) { return sources_of(own); });
    return std::ranges::none_of(causes, [&](size_t own) { return causes_of(own).contains(own); });
  }

  bool is_plain_integer(size_t at) const {
    const Instruction& instruction = *view_.instruction(at);
    const bool is_on_predicates = instruction.has("pred");
    bool reads_clock = false;
    for_each_read(instruction, [&](const std::string& own) {
      reads_clock |= own.starts_with("%clock") || own.starts_with("%globaltimer");
    });
    if (reads_clock || last_type(instruction).starts_with('f')) return false;
    if (instruction.opcode == "ld") return instruction.has("param") || instruction.has("const");
    if (instruction.opcode == "cvt") return type_bits(first_type(instruction)) >= 32;
    return is_on_predicates ||
           is_one_of(instruction, {"mov", "add", "addc", "sub", "subc", "setp", "selp", "mul",
                                   "mad", "shl", "shr", "min", "max", "not", "neg"});
  }

  void note_counter(const std::set<size_t>& causes, size_t exit, LoopEnd& end) const {
    if (!view_.instruction(exit)->guard) return;
    bool has_step = false;
    std::optional<RegisterId> step;
    for (const size_t at : causes) {
      if (!is_plain_integer(at)) return;
      const Instruction& instruction = *view_.instruction(at);
      if (!causes_of(at).contains(at) || instruction.opcode == "mov") continue;
      if (!is_one_of(instruction, {"add", "addc", "sub", "subc", "mad"}) || instruction.guard ||
          !runs_in_each_trip(at))
        return;
      if (!is_one_of(instruction, {"add", "sub"}) || writes_carry(instruction)) {
        has_step = true;
        continue;
      }
      for (const RegisterId id : uses(at).read) {
        if (!writers_.contains(id)) step = id;
      }
      if (std::exchange(has_step, true)) step.reset();  // One of several steps may be 0.
    }
    end.is_counted = has_step;
    end.step = step;
  }

  const FunctionView& view_;
  const LoopId id_;
  const Loop& loop_;
  std::map<RegisterId, std::vector<size_t>> writers_;
};

}  // namespace

LoopEnd find_loop_end(const FunctionView& view, LoopId loop) {
  return LoopReader(view, loop).read();
}

}  // namespace ptxprobe::injector
