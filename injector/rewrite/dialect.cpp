#include "injector/rewrite/dialect.h"

#include <algorithm>

#include "injector/analysis/slice.h"
#include "ptxparse/builder.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

constexpr uint32_t kOldParameterBytes = 4096;

bool is_lock_step(const Module& module) { return module.sm() < 70; }

/// Writes a function's statements again, without the instructions that came with sm_70.
class Downgrader {
 public:
  std::vector<Statement> run(std::vector<Statement> body) {
    for (Statement& statement : body) {
      auto* instruction = std::get_if<Instruction>(&statement);
      if (instruction == nullptr) {
        out_.push_back(std::move(statement));
      } else if (instruction->opcode == "match") {
        add_match(*instruction);
      } else if (instruction->opcode != "nanosleep") {
        add_with_fences(std::move(*instruction));
      }
    }
    return std::move(out_);
  }

 private:
  void add(std::string_view opcode, std::vector<Operand> operands = {}) {
    out_.emplace_back(make_instruction(opcode, std::move(operands)));
  }

  /// An ordered access becomes a volatile one, with a fence on the side that it orders.
  void add_with_fences(Instruction access) {
    const bool acquires = access.has("acquire");
    const bool releases = access.has("release");
    if (!acquires && !releases && !access.has("relaxed")) {
      out_.emplace_back(std::move(access));
      return;
    }
    Instruction fence = make_instruction(access.has("sys") ? "membar.sys" : "membar.gl");
    fence.guard = access.guard;
    std::vector<std::string>& modifiers = access.modifiers;
    std::erase_if(modifiers, [](const std::string& word) {
      return word == "acquire" || word == "release" || word == "relaxed" || word == "gpu" ||
             word == "sys";
    });
    if (memory_access(access)->kind != AccessKind::kAtomic)
      modifiers.insert(modifiers.begin(), "volatile");
    if (releases) out_.emplace_back(fence);
    out_.emplace_back(std::move(access));
    if (acquires) out_.emplace_back(fence);
  }

  /// `match.any.sync result, value, mask` becomes a loop over the distinct values.
  void add_match(const Instruction& match) {
    const std::string stem = std::string(kGeneratedPrefix) + "match";
    const auto declare = [&](std::string_view type, std::string_view role) {
      const std::string own = '%' + stem + std::string(role);
      out_.emplace_back(make_register(type, own));
      return name(own);
    };
    const Operand& mask = match.operands.at(2);
    const std::string again = stem + std::to_string(++loops_);
    out_.emplace_back(ScopeBegin{});
    const std::vector<Operand> halves = {declare("b32", "low"), declare("b32", "high")};
    const Operand rest = declare("b32", "rest");
    const Operand lane = declare("b32", "lane");
    const Operand word = declare("b32", "word");
    const Operand result = declare("b32", "result");
    const Operand holds = declare("pred", "holds");
    const size_t words = match.has("b64") ? 2 : 1;
    words == 2 ? add("mov.b64", {vector_of(halves), match.operands.at(1)})
               : add("mov.b32", {halves[0], match.operands.at(1)});
    add("mov.b32", {rest, mask});
    add("mov.b32", {result, integer(0)});
    out_.emplace_back(make_label(again));
    add("bfind.u32", {lane, rest});
    add("mov.pred", {holds, integer(1)});
    for (size_t i = 0; i < words; ++i) {
      add("shfl.sync.idx.b32", {word, halves[i], lane, integer(31), mask});
      add("setp.eq.and.b32", {holds, word, halves[i], holds});
    }
    add("vote.sync.ballot.b32", {word, holds, mask});
    add("selp.b32", {result, word, result, holds});
    add("xor.b32", {rest, rest, word});
    add("setp.ne.b32", {holds, rest, integer(0)});
    out_.emplace_back(guarded(holds.name, make_instruction("bra", {name(again)})));
    add("mov.b32", {match.operands.at(0), result});
    out_.emplace_back(ScopeEnd{});
  }

  std::vector<Statement> out_;
  uint32_t loops_ = 0;
};

}  // namespace

uint32_t max_parameter_bytes(const Module& module) {
  // Up to PTX 6.3 there may be a `shfl` or a `vote` without `.sync`, which later versions reject.
  const bool can_be_raised = !is_lock_step(module) && module.version > Version{6, 3};
  return can_be_raised ? kMaxParameterBytes : kOldParameterBytes;
}

void fit_target(Module& module, size_t first_item, uint32_t parameter_bytes) {
  const Version needed = parameter_bytes > kOldParameterBytes ? Version{8, 1} : Version{6, 3};
  module.version = std::max(module.version, needed);
  if (!is_lock_step(module)) return;
  if (module.sm() < 60) {  // For atomic adds of doubles.
    std::ranges::replace(module.targets, std::string(module.architecture()), std::string("sm_60"));
  }
  for (size_t i = first_item; i < module.items.size(); ++i) {
    if (auto* function = std::get_if<Function>(&module.items[i])) {
      function->body = Downgrader().run(std::move(function->body));
    }
  }
}

}  // namespace ptxprobe::injector
