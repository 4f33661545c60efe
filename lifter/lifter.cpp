#include "lifter/lifter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lifter/check.h"
#include "lifter/divisions.h"
#include "lifter/step.h"

namespace ptxprobe::lifter {
namespace {

using ptxparse::CubinKernel;
using ptxparse::Position;

void check_kernel(const CubinKernel& kernel) {
  const uint32_t sm = kernel.architecture.sm;
  if (std::ranges::count(kLiftedArchitectures, sm) == 0)
    throw Unliftable(fmt::format("machine code for {} is not lifted", kernel.architecture.name()));
  if (kernel.code.size() > kMaxNodes * kInstructionBytes)
    throw Unliftable(fmt::format("it has over {} instructions", kMaxNodes));
  if (kernel.has_code_relocations) throw Unliftable("it was linked from relocatable code");
  if (!kernel.unknown_attributes.empty()) {
    throw Unliftable(
        fmt::format("it has the unknown attribute {:#x}", kernel.unknown_attributes[0]));
  }
}

/// One line for each kind of obstacle.
class Obstacles {
 public:
  void add(const Instruction& instruction, std::string text) {
    if (opcodes_.insert(instruction.opcode).second) lines_.push_back(std::move(text));
  }
  void throw_if_any() const {
    if (!lines_.empty()) throw Unliftable(fmt::format("{}", fmt::join(lines_, "\n")));
  }

 private:
  std::set<std::string> opcodes_;
  std::vector<std::string> lines_;
};

template <class Visit>
void for_each_reachable(const Program& program, const Visit& visit) {
  for (const BlockId block : program.order()) {
    for (NodeId id = program.blocks()[block].begin; id < program.blocks()[block].end; ++id)
      visit(id);
  }
}

/// The lifted stack has the size that the cubin states, so the code must not take more.
bool moves_stack_by_a_variable(const Step& step) {
  const Instruction& instruction = step.instruction();
  if (std::ranges::count(written_registers(instruction), kStackPointer) == 0) return false;
  return std::ranges::any_of(instruction.operands, [&](const Operand& operand) {
    return operand.kind == Operand::Kind::Register && operand.reg != kStackPointer &&
           !step.origin(operand).constant;
  });
}

void lift_node(Lifting& lifting, NodeId id, const Expansions& restored) {
  const Node& node = lifting.program.node(id);
  lifting.out.move_to(id, Slot::Own);
  if (id == lifting.program.blocks()[node.block].begin) lifting.forget_lanes();
  Step step(lifting, id);
  if (node.instruction->guard.is_false() || node.is_taken == false) return;
  if (moves_stack_by_a_variable(step)) throw Unliftable("takes stack of a size that is not known");
  if (node.is_taken) {
    lifting.out.add(
        {ptxparse::make_instruction("bra", {ptxparse::name(label_of(node.targets[0]))}), true});
  } else if (const auto whole = restored.by_last_step.find(id);
             whole != restored.by_last_step.end()) {
    const auto& [opcode, inputs] = whole->second;
    PtxList sources;
    for (const auto& [reader, operand] : inputs) {
      sources.push_back(opcode.ends_with("f64") ? step.earlier(reader).f64(operand)
                                                : step.earlier(reader).f32(operand));
    }
    step.set(0, opcode, std::move(sources));
  } else {
    show_integer_division(step);
    node.instruction->form->lift(step);
    if (restored.earlier_steps.contains(id)) lifting.out.hide_node();
  }
}

void lift_nodes(Lifting& lifting, const Expansions& restored) {
  for (const Node& node : lifting.program.nodes())
    lifting.mnemonics.insert(node.instruction->mnemonic());
  for_each_reachable(lifting.program, [&](NodeId id) {
    try {
      lift_node(lifting, id, restored);
    } catch (const Unliftable& error) {
      throw Unliftable(
          fmt::format("{} {}", lifting.program.instruction(id).describe(), error.what()));
    }
  });
  lifting.registers.finish();
}

/// Writes `.loc` directives, and then what they refer to.
class SourceLines {
 public:
  explicit SourceLines(const CubinKernel& kernel) : kernel_(kernel) {}

  void add_locs(uint32_t offset, std::vector<ptxparse::Statement>& body) {
    const auto after = kernel_.lines.upper_bound(offset);
    if (after == kernel_.lines.begin() || std::prev(after)->second == current_) return;
    current_ = std::prev(after)->second;
    for (size_t i = 0; i < current_.size(); ++i) {
      files_.insert(current_[i].file);
      body.emplace_back(i == 0 ? ptxparse::Loc{current_[i]}
                               : ptxparse::Loc{current_[i], kInlinedName, 0, current_[i - 1]});
    }
  }

  void add_items(std::vector<ptxparse::Item>& items) const {
    for (const uint32_t file : files_)
      items.emplace_back(ptxparse::FileDirective{file, kernel_.files.at(file)});
    if (!files_.empty())
      items.emplace_back(ptxparse::Section{".debug_str", {{kInlinedName}, {"", 8, {{}}}}});
  }

 private:
  /// ptxas requires a name with each `inlined_at`. Nothing reads it, so all share an empty one.
  static constexpr const char* kInlinedName = "$L__lifted_inlined";

  const CubinKernel& kernel_;
  CubinKernel::Frames current_;
  std::set<uint32_t> files_;
};

ptxparse::Module write_module(Lifting& lifting) {
  const Program& program = lifting.program;
  std::vector<PtxBuffer::Entry> entries = lifting.out.finish(program);
  std::set<NodeId> targets;
  for_each_reachable(program, [&](NodeId id) {
    targets.insert(program.node(id).targets.begin(), program.node(id).targets.end());
  });

  auto [function, items] = lifting.data.finish();
  // `setmaxnreg` counts from what the kernel starts with.
  if (lifting.has("USETMAXREG"))
    function.directives.push_back({"maxnreg", {lifting.kernel.registers}});
  function.body.emplace_back(ptxparse::Pragma{{"nounroll"}});  // ptxas has done that once.
  SourceLines lines(lifting.kernel);
  Obstacles obstacles;
  for (PtxBuffer::Entry& entry : entries) {
    const Instruction& machine = program.instruction(entry.node);
    if (!entry.failure.empty()) obstacles.add(machine, entry.failure);
    if (targets.erase(entry.node) != 0)
      function.body.emplace_back(ptxparse::make_label(label_of(entry.node)));
    if (auto* instruction = std::get_if<ptxparse::Instruction>(&entry.statement)) {
      lines.add_locs(machine.offset, function.body);
      instruction->position.line = machine.offset / kInstructionBytes + 1;
      if (entry.is_main && instruction->position.column == Position::kHelper)
        instruction->position.column = Position::kMain;
    }
    function.body.push_back(std::move(entry.statement));
  }
  obstacles.throw_if_any();
  items.emplace_back(std::move(function));
  lines.add_items(items);
  return {.version = lifting.kernel.architecture.sm < 100 ? ptxparse::Version{8, 4}
                                                          : ptxparse::Version{8, 8},
          .targets = {lifting.kernel.architecture.name()},
          .address_size = 64,
          .items = std::move(items)};
}

/// ptxas 13.0 makes one instruction of `mul.wide` and `add`, but up to four of `mad.wide`.
void add_in_two_steps(const ptxparse::Instruction& mad, std::vector<ptxparse::Statement>& body) {
  const ptxparse::Operand product = ptxparse::name("%product");
  ptxparse::Instruction multiply = mad;
  multiply.opcode = "mul";
  multiply.guard.reset();
  multiply.operands = {product, mad.operands[1], mad.operands[2]};
  ptxparse::Instruction add = mad;
  add.opcode = "add";
  add.modifiers = {"s64"};
  add.operands = {mad.operands[0], mad.operands[3], product};
  body.insert(body.end(), {ptxparse::ScopeBegin{}, ptxparse::make_register("b64", product.name),
                           multiply, add, ptxparse::ScopeEnd{}});
}

}  // namespace

LiftedKernel lift(const CubinKernel& kernel, const std::function<std::string()>& list) {
  check_kernel(kernel);
  const std::string text = list();
  std::string_view listing = text;
  return lift(kernel, take_instructions(listing, kernel.code, 0));
}

LiftedKernel lift(const CubinKernel& kernel, std::vector<Instruction> instructions) {
  check_kernel(kernel);
  LiftedKernel lifted{.instructions = std::move(instructions)};
  for (Instruction& instruction : lifted.instructions)
    match_form(instruction, kernel.architecture.sm);
  Program program(kernel, lifted.instructions);
  const Expansions restored = restore_operations(program);

  Obstacles obstacles;
  for_each_reachable(program, [&](NodeId id) {
    const Instruction& instruction = program.instruction(id);
    if (instruction.form == nullptr)
      obstacles.add(instruction, instruction.describe() + " has no rule");
  });
  obstacles.throw_if_any();

  const Values values(program);
  WideValues wide;
  {
    Lifting first(kernel, program, values, wide);
    lift_nodes(first, restored);
    wide = first.registers.wide_values_seen();
  }
  Lifting second(kernel, program, values, wide);
  lift_nodes(second, restored);
  lifted.module = write_module(second);
  check_operations(*lifted.module.find_function(kernel.name), lifted.instructions);
  return lifted;
}

void prepare_for_ptxas(ptxparse::Module& module) {
  for (ptxparse::Item& item : module.items) {
    auto* function = std::get_if<ptxparse::Function>(&item);
    if (function == nullptr) continue;
    for (ptxparse::Statement& statement : std::exchange(function->body, {})) {
      auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
      if (instruction != nullptr && instruction->position.column == Position::kSpeculable)
        instruction->guard.reset();
      if (instruction != nullptr && instruction->opcode == "mad" && instruction->has("wide") &&
          instruction->position.line != 0) {
        add_in_two_steps(*instruction, function->body);
      } else {
        function->body.push_back(std::move(statement));
      }
    }
  }
}

ptxparse::Module annotated(const LiftedKernel& lifted) {
  ptxparse::Module module = lifted.module;
  prepare_for_ptxas(module);
  for (ptxparse::Item& item : module.items) {
    auto* function = std::get_if<ptxparse::Function>(&item);
    if (function == nullptr) continue;
    uint32_t line = 0;
    for (ptxparse::Statement& statement : std::exchange(function->body, {})) {
      const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
      if (instruction != nullptr &&
          std::exchange(line, instruction->position.line) != instruction->position.line) {
        const Instruction& machine = lifted.instructions[line - 1];
        function->body.emplace_back(
            ptxparse::UnknownDirective{fmt::format("// {:#x}: {}", machine.offset, machine.text)});
      }
      if (instruction == nullptr || instruction->position.column != Position::kPlaceholder)
        function->body.push_back(std::move(statement));
    }
  }
  return module;
}

}  // namespace ptxprobe::lifter
