#include "injector/plan/sites.h"

#include <fmt/core.h>

#include <algorithm>

#include "injector/kernel_names.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::AttachPoint;

AttachPoint return_point(const FunctionView& view) {
  return view.function.is_kernel ? AttachPoint::KernelExit : AttachPoint::FunctionExit;
}

/// The first `st.param` of a call's arguments. Their probes and the call's go there, so that they
/// run before the callee's.
size_t start_of_call(const FunctionView& view, size_t call) {
  size_t start = call;
  for (size_t at = call; at-- > 0;) {
    const Statement& statement = view.function.body[at];
    if (const Instruction* instruction = view.instruction(at)) {
      if (instruction->opcode != "st" || !instruction->has("param")) break;
      start = at;
    } else if (std::holds_alternative<Label>(statement) ||
               std::holds_alternative<ScopeBegin>(statement) ||
               std::holds_alternative<ScopeEnd>(statement)) {
      break;
    }
  }
  return start;
}

bool can_leave(const FunctionView& view, BlockId id, LoopId loop) {
  const BasicBlock& block = view.cfg.block(id);
  if (!block.terminator || is_trap(*view.instruction(*block.terminator))) return false;
  return block.exits || std::ranges::any_of(block.successors, [&](BlockId next) {
           return !view.loops.contains(loop, next);
         });
}

}  // namespace

KernelSites::KernelSites(const Slice& slice, std::function<MachineAccesses()> machine_accesses,
                         std::span<const std::string> machine_opcodes)
    : slice_(slice),
      machine_opcodes_(machine_opcodes),
      find_machine_accesses_(std::move(machine_accesses)) {
  for (const FunctionView& view : slice.functions) {
    functions_.push_back({kernel_names(view.function.name), SpinLoops(view),
                          std::vector<uint32_t>(view.cfg.size())});
    const size_t function = functions_.size() - 1;
    const auto entry =
        view.function.is_kernel ? AttachPoint::KernelEntry : AttachPoint::FunctionEntry;
    add(entry, function, 0, 0).loop.reset();
    for (BlockId block = 0; block < view.cfg.size(); ++block) add_block(function, block);
    const auto last = static_cast<BlockId>(view.cfg.size() - 1);
    if (view.cfg.block(last).falls_off_end && view.cfg.is_reachable(last)) {
      add(return_point(view), function, last, view.function.body.size()).loop.reset();
    }
  }
}

CodeSite& KernelSites::add(AttachPoint point, size_t function, BlockId block, size_t statement) {
  return sites_.emplace_back(CodeSite{.point = point,
                                      .id = static_cast<uint32_t>(sites_.size()),
                                      .function = function,
                                      .block = block,
                                      .statement = statement,
                                      .origin = statement,
                                      .loop = spin_loops(function).work_loop(block)});
}

void KernelSites::add_block(size_t function, BlockId id) {
  const FunctionView& view = slice_.functions[function];
  const BasicBlock& block = view.cfg.block(id);
  const size_t start = view.start_of(id);
  if (start < block.end) {
    add(AttachPoint::Block, function, id, start).instruction = view.instruction(start);
  }
  std::optional<LoopId> loop = spin_loops(function).work_loop(id);
  const auto add_loop_site = [&](AttachPoint point, size_t statement) {
    CodeSite& site = add(point, function, id, statement);
    site.loop = loop;
    // Compilers give the back edge the source line of the `for` or the `while`.
    site.origin = view.cfg.block(view.loops.loops()[*loop].blocks.back()).end - 1;
  };
  if (loop && view.loops.loops()[*loop].header == id) add_loop_site(AttachPoint::Loop, start);
  for (const auto& [at, instruction] : view.instructions(block)) add_instruction(function, id, at);
  for (; loop && can_leave(view, id, *loop); loop = view.loops.loops()[*loop].parent) {
    add_loop_site(AttachPoint::LoopExit, *block.terminator);
  }
}

void KernelSites::add_instruction(size_t function, BlockId block, size_t at) {
  const FunctionView& view = slice_.functions[function];
  const Instruction& instruction = *view.instruction(at);
  if (is_lifted() && instruction.position.column == Position::kHelper) return;
  ++functions_[function].block_sizes[block];
  CodeSite& site = add(AttachPoint::Instruction, function, block, at);
  site.instruction = &instruction;
  if (is_exit(instruction)) {
    site.point = AttachPoint::KernelExit;
  } else if (is_return(instruction)) {
    site.point = return_point(view);
  } else if (is_indirect_branch(instruction) || (is_branch(instruction) && instruction.guard)) {
    if (!spin_loops(function).contains(block)) site.point = AttachPoint::Branch;
  } else if (is_call(instruction)) {
    site.point = AttachPoint::Call;
    const size_t start = start_of_call(view, at);
    for (auto part = sites_.rbegin(); part->is_instruction() && part->origin >= start; ++part) {
      part->statement = start;
    }
  } else if (is_wait(instruction)) {
    site.point = AttachPoint::Barrier;
  } else if (is_matrix_multiply(instruction)) {
    site.point = AttachPoint::Mma;
  } else if (const auto copy = async_copy(instruction)) {
    site.point = AttachPoint::Copy;
    site.copy = std::make_shared<AsyncCopy>(*copy);
    site.space = copy->space;
  } else if (const auto access = memory_access(instruction)) {
    // A generic access to a named variable goes to that variable's space.
    const Variable* base =
        slice_.find_variable(view, instruction.operands[access->address].name, at);
    const bool is_named = base != nullptr && base->space != Space::kReg;
    const Space space = access->space == Space::kGeneric && is_named ? base->space : access->space;
    if (space == Space::kParam) return;
    site.point = access->kind == AccessKind::kLoad    ? AttachPoint::Load
                 : access->kind == AccessKind::kStore ? AttachPoint::Store
                                                      : AttachPoint::Atomic;
    site.access = std::make_shared<MemoryAccess>(*access);
    site.space = space;
  }
}

const ValueTypes& KernelSites::value_types(const CodeSite& site) const {
  std::unique_ptr<ValueTypes>& types = functions_[site.function].value_types;
  if (!types) types = std::make_unique<ValueTypes>(view(site));
  return *types;
}

const ControlEquivalence& KernelSites::equivalence(size_t function) const {
  auto& found = functions_[function].equivalence;
  if (!found) found = std::make_unique<ControlEquivalence>(slice_.functions[function]);
  return *found;
}

bool KernelSites::has_all_lanes(const CodeSite& site) const {
  // Other sites' code may run in some lanes only, or in the next block.
  if (!site.is_instruction() || site.ends_thread()) return false;
  const ControlEquivalence& flow = equivalence(site.function);
  if (flow[site.origin].has_all_lanes && !flow.has_call(site.block)) return true;
  return view(site).function.directive("reqntid") != nullptr &&
         uniformity(site.function).has_all_lanes(site.block);
}

bool KernelSites::is_converged(const CodeSite& site) const {
  return site.is_instruction() && !site.ends_thread() &&
         uniformity(site.function).is_converged(site.origin);
}

const Uniformity& KernelSites::uniformity(size_t function) const {
  auto& found = functions_[function].uniformity;
  if (!found) found = std::make_unique<Uniformity>(slice_.functions[function]);
  return *found;
}

const WgmmaRegisters& KernelSites::wgmma_registers(const CodeSite& site) const {
  std::unique_ptr<WgmmaRegisters>& registers = functions_[site.function].wgmma_registers;
  if (!registers) registers = std::make_unique<WgmmaRegisters>(view(site));
  return *registers;
}

MachineAccess KernelSites::machine_access(const CodeSite& site) const {
  if (!machine_accesses_) {
    machine_accesses_ = find_machine_accesses_ ? find_machine_accesses_() : MachineAccesses();
  }
  const auto found = machine_accesses_->find(site.instruction);
  return found != machine_accesses_->end() ? found->second
                                           : MachineAccess{.bytes = site.access->bytes};
}

const std::string& KernelSites::variant() const {
  if (variant_.empty()) {
    uint32_t hash = 2166136261U;  // FNV-1a, which is the same on every machine.
    for (const unsigned char byte : print(slice_.kernel())) hash = (hash ^ byte) * 16777619U;
    variant_ = fmt::format("{:08x}", hash);
  }
  return variant_;
}

}  // namespace ptxprobe::injector
