// What each instruction does to the numbers in its operands.
#include <bit>
#include <cmath>

#include "injector/checks/nan/float_flow.h"
#include "ptxparse/builder.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using abi::NumberFormat;
using StepKind = FlowStep::Kind;

struct Shape {
  FloatType type;
  uint32_t count = 1;
};

Shape shape_of(std::string_view name) {
  const uint32_t count = name.ends_with("x2") ? 2 : 1;
  if (count == 2) name.remove_suffix(2);
  if (name == "f32" || name == "tf32") return {{NumberFormat::F32, 4}, count};
  if (name == "bf16") return {{NumberFormat::F32, 2}, count};
  if (name == "f16" || name == "e5m2") return {{NumberFormat::F16, name == "f16" ? 2U : 1U}, count};
  if (name == "f64") return {{NumberFormat::F64, 8}};
  if (name == "e4m3") return {{NumberFormat::E4M3, 1}, count};
  if (!name.starts_with('s') && !name.starts_with('u')) return {};
  return {{name[0] == 's' ? NumberFormat::Signed : NumberFormat::Unsigned, type_bits(name) / 8}};
}

std::vector<Shape> shapes_of(const Instruction& instruction) {
  std::vector<Shape> shapes;
  for (const std::string& modifier : instruction.modifiers) {
    if (const Shape shape = shape_of(modifier); shape.type.bytes != 0) shapes.push_back(shape);
  }
  return shapes;
}

/// Whether the result is finite exactly if its one register input is.
bool keeps_finiteness(const Instruction& instruction, FloatType from, FloatType to) {
  if (instruction.has("sat") || instruction.has("satfinite") || instruction.has("relu"))
    return false;
  if (is_one_of(instruction, {"neg", "abs"})) return true;
  if (instruction.opcode == "cvt")
    return from.is_float() && (to.bytes > from.bytes || (to == from && !instruction.has("tf32")));
  if (!is_one_of(instruction, {"add", "sub", "mul"}) || to.bytes < 4) return false;
  return std::ranges::any_of(instruction.operands, [&](const Operand& operand) {
    if (operand.kind != OperandKind::kFloat) return false;
    const double size = std::abs(operand.as_double());
    return instruction.opcode == "mul" ? size > 1e-30 && size <= 1 : size < 1e30;
  });
}

class FlowReader {
 public:
  FlowReader(const CheckPlan& plan, size_t function, const Pointers& pointers)
      : plan_(plan), view_(plan.slice.functions[function]), pointers_(pointers) {
    flow_.registers.resize(FloatFlow::kFirstRegister, kNoRegister);
    for (RegisterId id = 0; id < view_.symbols.register_count(); ++id) {
      const Variable& declared = *view_.symbols.register_info(id).variable;
      const uint32_t bits = type_bits(declared.type);
      const bool holds_numbers = declared.vector_width == 1 && bits >= 16 && bits <= 64;
      flow_.first_nodes.push_back(holds_numbers ? flow_.registers.size() : kNoNode);
      if (holds_numbers) flow_.registers.insert(flow_.registers.end(), bits / 8, id);
    }
    flow_.sources.resize(flow_.registers.size());
    for (FlowNode memory = 0; memory < FloatFlow::kFirstRegister; ++memory) add_memory(memory);
    for (const Variable& param : view_.function.params)
      receive(name(param.name), FloatFlow::kCalls);
  }

  FloatFlow read() && {
    for (at_ = 0; at_ < view_.function.body.size(); ++at_) {
      if (const Instruction* instruction = view_.instruction(at_)) visit(*instruction);
    }
    return std::move(flow_);
  }

 private:
  void add_memory(FlowNode node) {
    flow_.sources[node].has_step = true;
    flow_.block_webs.insert(node);
  }

  /// Of a register that holds numbers; else 0.
  uint32_t bytes_of(const Operand& holder) const {
    const RegisterId id = holder.kind == OperandKind::kName
                              ? view_.symbols.register_id(holder.name, at_)
                              : kNoRegister;
    if (id == kNoRegister || flow_.first_nodes[id] == kNoNode) return 0;
    return type_bits(view_.symbols.register_info(id).variable->type) / 8;
  }

  FlowNode node_of(const Operand& holder, uint32_t byte) const {
    if (byte >= bytes_of(holder)) return kNoNode;
    return flow_.first_nodes[view_.symbols.register_id(holder.name, at_)] + byte;
  }

  static bool is_immediate(const Operand& holder) {
    return holder.kind == OperandKind::kInteger || holder.kind == OperandKind::kFloat;
  }

  /// A decimal float has 64 bits, whatever its instruction's type.
  static uint64_t bits_of(const Operand& immediate, uint32_t bytes) {
    const bool narrows =
        immediate.kind == OperandKind::kFloat && immediate.width == 64 && bytes == 4;
    return narrows ? std::bit_cast<uint32_t>(static_cast<float>(immediate.as_double()))
                   : immediate.bits();
  }

  Number number(const Operand& holder, uint32_t index, FloatType type) const {
    const uint32_t top = (index + 1) * type.bytes - 1;
    const Operand own =
        is_immediate(holder) ? unsigned_integer(bits_of(holder, type.bytes)) : holder;
    return {own, top, type, node_of(holder, top)};
  }

  void link(const Operand& from, uint32_t from_byte, const Operand& to, uint32_t to_byte) {
    const FlowNode target = node_of(to, to_byte);
    if (target == kNoNode) return;
    if (const FlowNode source = node_of(from, from_byte); source != kNoNode) {
      flow_.edges.emplace(at_, FloatFlow::Edge{source, target});
    } else if (is_immediate(from) && from_byte % 2 == 1 && from_byte < 8) {
      const auto top = static_cast<uint16_t>(bits_of(from, bytes_of(to)) >> (8 * from_byte - 8));
      if (is_non_finite(top, {NumberFormat::F16, 2}))
        flow_.sources[target].constants.emplace(top, at_);
    }
  }

  void link_all(const Operand& from, const Operand& to) {
    for (uint32_t byte = 0; byte < bytes_of(to); ++byte) link(from, byte, to, byte);
  }

  void for_each_node(const Operand& operand,
                     const std::function<void(const Number&)>& visit) const {
    for (const Operand& holder : holders_of(operand)) {
      for (uint32_t byte = 0; byte < bytes_of(holder); ++byte)
        visit({holder, byte, {}, node_of(holder, byte)});
    }
  }

  void receive(const Operand& target, FlowNode memory) {
    for_each_node(target, [&](const Number& own) {
      flow_.edges.emplace(at_, FloatFlow::Edge{memory, own.node});
    });
  }

  /// Adds a step for each byte that may be the top of a number. Types decide which of them stay.
  void add_untyped(StepKind kind, const Operand& value, uint32_t most_bytes,
                   FlowNode memory = kNoNode) {
    for_each_node(value, [&](const Number& own) {
      if (own.top >= most_bytes) return;
      flow_.steps.emplace(at_, kind == StepKind::Load ? FlowStep{kind, {}, own}
                                                      : FlowStep{kind, {own}, {.node = memory}});
    });
  }

  void visit(const Instruction& instruction) {
    const std::vector<Operand>& operands = instruction.operands;
    if (const std::optional<MemoryAccess> access = memory_access(instruction))
      return visit_access(instruction, *access);
    if (const std::optional<CallParts> call = call_parts(instruction)) {
      for (const Operand& argument : call->arguments)
        add_untyped(StepKind::Send, argument, 8, FloatFlow::kCalls);
      for (const Operand& result : call->returns) receive(result, FloatFlow::kCalls);
      return;
    }
    if (is_return(instruction)) {
      for (const Variable& result : view_.function.returns)
        add_untyped(StepKind::Send, name(result.name), 8, FloatFlow::kCalls);
    }
    if (const std::optional<AsyncCopy> copy = async_copy(instruction)) {
      if (copy->kind == AccessKind::kLoad && !flow_.sources[FloatFlow::kShared].load)
        flow_.sources[FloatFlow::kShared].load = at_;
      flow_.hides_values = true;
      return;
    }
    if (operands.size() < 2) return;
    if (is_matrix_multiply(instruction) || instruction.opcode == "tcgen05")
      return visit_product(instruction);
    if (is_one_of(instruction, {"shfl", "movmatrix", "redux"})) return visit_shuffle(instruction);
    if (is_one_of(instruction, {"tex", "tld4", "suld"}))
      return for_each_node(operands[0],
                           [&](const Number& own) { flow_.sources[own.node].load = at_; });
    if (instruction.opcode == "sust") return add_untyped(StepKind::Escape, operands[1], 8);
    if (is_one_of(instruction, {"selp", "slct"})) return visit_select(instruction);
    if (instruction.opcode == "mov") return visit_move(operands[0], operands[1]);
    const std::vector<Shape> shapes = shapes_of(instruction);
    if (!shapes.empty() && shapes.front().type.is_float())
      return visit_arithmetic(instruction, shapes);
    if (instruction.opcode == "setp" && !shapes.empty() && shapes.back().type.is_float()) {
      for (size_t i = 1; i < 3; ++i) note_type(number(operands[i], 0, shapes.back().type));
    } else if (instruction.opcode == "cvt" && shapes.size() == 2 && shapes.back().type.is_float()) {
      note_type(number(operands[0], 0, shapes.front().type));
    } else {
      visit_bits(instruction);
    }
  }

  void note_type(const Number& own) {
    if (own.node == kNoNode) return;
    if (own.type.is_float()) flow_.sources[own.node].type = own.type;
    for (uint32_t below = own.type.is_float() ? 1 : 0; below < own.type.bytes; ++below)
      flow_.plain_bytes.push_back(own.node - below);
  }

  void visit_move(const Operand& to, const Operand& from) {
    const std::vector<Operand> targets = holders_of(to);
    const std::vector<Operand> sources = holders_of(from);
    const uint32_t bytes = type_bits(last_type(*view_.instruction(at_))) / 8;
    const bool is_vector = targets.size() > 1 && sources.size() > 1;
    const uint32_t total = is_vector ? bytes * targets.size() : bytes;
    if (total < std::max(targets.size(), sources.size())) return;
    const uint32_t in_target = total / targets.size();
    const uint32_t in_source = total / sources.size();
    for (uint32_t byte = 0; byte < total; ++byte)
      link(sources[byte / in_source], byte % in_source, targets[byte / in_target],
           byte % in_target);
  }

  void visit_select(const Instruction& instruction) {
    const std::vector<Operand>& operands = instruction.operands;
    link_all(operands[1], operands[0]);
    link_all(operands[2], operands[0]);
    if (instruction.opcode != "selp") return;
    for_each_node(operands[0], [&](const Number& result) {
      const auto arm = [&](const Operand& holder) {
        const Operand own = is_immediate(holder)
                                ? unsigned_integer(bits_of(holder, bytes_of(operands[0])))
                                : holder;
        return Number{own, result.top, {}, node_of(holder, result.top)};
      };
      flow_.steps.emplace(at_,
                          FlowStep{StepKind::Select, {arm(operands[1]), arm(operands[2])}, result});
    });
  }

  /// Whether a bitwise instruction's result depends on that operand at the top bit of an exponent.
  static bool passes_exponent(const Instruction& instruction, size_t operand, uint32_t byte) {
    const std::vector<Operand>& operands = instruction.operands;
    const uint32_t table = instruction.opcode == "lop3"  ? operands.at(4).value
                           : instruction.opcode == "and" ? 0xC0
                           : instruction.opcode == "or"  ? 0xFC
                                                         : 0x3C;
    const size_t inputs = instruction.opcode == "lop3" ? 3 : 2;
    for (uint32_t row = 0; row < 8; ++row) {
      bool is_possible = true;
      for (size_t i = 0; i < inputs; ++i) {
        const Operand& own = operands[i + 1];
        is_possible &=
            !is_immediate(own) || (own.bits() >> (8 * byte + 6) & 1) == (row >> (2 - i) & 1);
      }
      if (is_possible && ((table >> row ^ table >> (row ^ 4 >> (operand - 1))) & 1) != 0)
        return true;
    }
    return false;
  }

  void visit_bits(const Instruction& instruction) {
    const std::vector<Operand>& operands = instruction.operands;
    const Operand& to = operands[0];
    const uint32_t bytes = bytes_of(to);
    const auto amount = static_cast<uint32_t>(operands.back().value);
    const bool is_fixed = operands.back().kind == OperandKind::kInteger;
    const bool moves_bytes = is_fixed && amount % 8 == 0;
    for (uint32_t byte = 0; byte < bytes; ++byte) {
      if (is_one_of(instruction, {"and", "or", "xor", "lop3"})) {
        for (size_t i = 1; i < std::min<size_t>(operands.size(), 4); ++i) {
          if (!is_immediate(operands[i]) && passes_exponent(instruction, i, byte))
            link(operands[i], byte, to, byte);
        }
      } else if (instruction.opcode == "cvt" && !shape_of(last_type(instruction)).type.is_float()) {
        if (8 * byte <
            std::min(type_bits(first_type(instruction)), type_bits(last_type(instruction))))
          link(operands[1], byte, to, byte);
      } else if (instruction.opcode == "shl" && moves_bytes && byte >= amount / 8) {
        link(operands[1], byte - amount / 8, to, byte);
      } else if (instruction.opcode == "shr" && moves_bytes) {
        link(operands[1], byte + amount / 8, to, byte);
      } else if (instruction.opcode == "shf" && moves_bytes && amount <= 32) {
        const uint32_t from = instruction.has("l") ? byte + 4 - amount / 8 : byte + amount / 8;
        link(operands[1 + from / 4], from % 4, to, byte);
      } else if (instruction.opcode == "prmt" && is_fixed && instruction.modifiers.size() == 1) {
        const uint32_t from = amount >> 4 * byte & 15;
        if (from < 8) link(operands[1 + from / 4], from % 4, to, byte);
      } else if (instruction.opcode == "mul" && instruction.has("lo") && is_fixed &&
                 amount == 1U << 16 && byte >= 2) {
        link(operands[1], byte - 2, to, byte);
      }
    }
  }

  void visit_arithmetic(const Instruction& instruction, const std::vector<Shape>& shapes) {
    const bool can_make =
        is_one_of(instruction, {"add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt",
                                "ex2", "lg2", "sin", "cos", "cvt"});
    if (!can_make && !is_one_of(instruction, {"min", "max", "tanh", "neg", "abs", "copysign"}))
      return;
    const std::vector<Operand>& operands = instruction.operands;
    const Shape to = shapes.front();
    const Shape from = shapes.back();
    if (!from.type.is_float()) note_type(number(operands[1], 0, from.type));
    // Only a narrow float can be too small for an integer.
    if (!from.type.is_float() && to.type.format != NumberFormat::F16) return;
    for (uint32_t element = 0; element < to.count; ++element) {
      FlowStep step{
          can_make ? StepKind::Make : StepKind::Pass, {}, number(operands[0], element, to.type)};
      if (step.result.node == kNoNode) return;
      if (from.count < to.count) {  // The first input gives the high half.
        step.inputs = {number(operands.at(2 - element), 0, from.type)};
      } else {
        for (size_t i = instruction.opcode == "copysign" ? 2 : 1;
             i < std::min<size_t>(operands.size(), 4); ++i) {
          const bool is_mixed =
              instruction.opcode != "cvt" && bytes_of(operands[i]) == to.type.bytes * to.count;
          step.inputs.push_back(number(operands[i], element, is_mixed ? to.type : from.type));
        }
      }
      note_type(step.result);
      std::ranges::for_each(step.inputs, [&](const Number& input) { note_type(input); });
      const auto input =
          std::ranges::find_if(step.inputs, [](const Number& own) { return own.node != kNoNode; });
      if (input != step.inputs.end() && keeps_finiteness(instruction, from.type, to.type)) {
        flow_.edges.emplace(
            at_, FloatFlow::Edge{input->node, step.result.node, false, from.type != to.type});
      } else {
        flow_.sources[step.result.node].has_step = true;
        flow_.steps.emplace(at_, std::move(step));
      }
    }
  }

  /// A tensor core mixes the numbers of all lanes, as shared memory does.
  void visit_product(const Instruction& instruction) {
    const std::vector<Shape> shapes = shapes_of(instruction);
    const bool loads_result = instruction.opcode == "tcgen05";
    if (loads_result ? !instruction.has("ld") : shapes.empty() || !shapes.front().type.is_float())
      return;
    const FloatType type = loads_result ? FloatType() : shapes.front().type;
    receive(instruction.operands[0], FloatFlow::kShared);
    for_each_node(instruction.operands[0], [&](Number own) {
      flow_.sources[own.node].product = at_;
      own.type = type;
      if (type.bytes != 0 && (own.top + 1) % type.bytes == 0) note_type(own);
    });
    for (size_t i = instruction.opcode == "wgmma" ? 0 : 1; i < 4 && i < instruction.operands.size();
         ++i) {
      if (loads_result || instruction.operands[i].kind != OperandKind::kVector) continue;
      FloatType own_type =
          shapes.size() > 2 ? shapes[std::min(i, shapes.size() - 1)].type : shapes.back().type;
      if (shapes.size() == 2 && i < 3) own_type = {NumberFormat::F16, 2};
      for_each_node(instruction.operands[i], [&](Number own) {
        if (!own_type.is_float() || (own.top + 1) % own_type.bytes != 0) return;
        own.type = own_type;
        note_type(own);
        flow_.steps.emplace(at_, FlowStep{StepKind::Send, {own}, {.node = FloatFlow::kShared}});
      });
    }
  }

  void visit_shuffle(const Instruction& instruction) {
    const Operand to = holders_of(instruction.operands[0]).front();
    for (uint32_t byte = 1; byte < bytes_of(to); byte += 2) {
      const FlowNode source = node_of(instruction.operands[1], byte);
      if (source == kNoNode) continue;
      const FlowNode memory = flow_.sources.size();
      flow_.sources.emplace_back();
      flow_.registers.push_back(kNoRegister);
      add_memory(memory);
      flow_.edges.emplace(at_, FloatFlow::Edge{source, memory, true});
      flow_.edges.emplace(at_, FloatFlow::Edge{memory, node_of(to, byte)});
      flow_.steps.emplace(at_, FlowStep{StepKind::Send,
                                        {{instruction.operands[1], byte, {}, source}},
                                        {.node = memory}});
    }
  }

  void visit_access(const Instruction& instruction, const MemoryAccess& access) {
    const Roots roots = pointers_.of_address(at_, access.address);
    const Root* root = roots.only();
    Space space = access.space;
    if (space == Space::kGeneric && root != nullptr && root->variable != nullptr)
      space = root->variable->space;
    const Symbol base = view_.symbols.resolve(instruction.operands[access.address].name, at_);
    const bool is_argument =
        space == Space::kParam && view_.function.is_kernel && base.kind != SymbolKind::kVariable;
    const FlowNode memory = space == Space::kShared  ? FloatFlow::kShared
                            : space == Space::kLocal ? FloatFlow::kLocal
                            : space == Space::kParam ? FloatFlow::kCalls
                                                     : kNoNode;
    const uint32_t bytes = access.bytes / std::max(access.count, 1U);
    // What is in shared memory leaves unseen if a bulk copy stores it.
    const bool escapes = memory == kNoNode || (memory == FloatFlow::kShared && stores_in_bulk_);
    if (access.value) {
      const Operand& value = instruction.operands[*access.value];
      const Shape shape = shape_of(access.type);
      if (access.kind == AccessKind::kAtomic && instruction.has("add") && shape.type.is_float())
        add_sums(value, shape, memory);
      if (memory != kNoNode) add_untyped(StepKind::Send, value, bytes, memory);
      if (escapes) add_untyped(StepKind::Escape, value, bytes);
    }
    if (!access.destination) return;
    const Operand& target = instruction.operands[*access.destination];
    if (memory != kNoNode && !is_argument) return receive(target, memory);
    if (space == Space::kGeneric && root == nullptr) receive(target, FloatFlow::kShared);
    for_each_node(target, [&](const Number& own) {
      if (own.top < bytes)
        (is_argument ? flow_.sources[own.node].argument : flow_.sources[own.node].load) = at_;
    });
    if (!is_argument && space != Space::kConst) add_untyped(StepKind::Load, target, bytes);
  }

  void add_sums(const Operand& value, Shape shape, FlowNode memory) {
    for (const Operand& holder : holders_of(value)) {
      for (uint32_t element = 0; element < shape.count; ++element) {
        const Number own = number(holder, element, shape.type);
        note_type(own);
        flow_.steps.emplace(at_, FlowStep{StepKind::Atomic, {own}, {.node = memory}});
      }
    }
  }

  const CheckPlan& plan_;
  const FunctionView& view_;
  const Pointers& pointers_;
  const bool stores_in_bulk_ = plan_.slice.has([](const Instruction& instruction) {
    const std::optional<AsyncCopy> copy = async_copy(instruction);
    return copy && copy->kind != AccessKind::kLoad;
  });
  FloatFlow flow_;
  size_t at_ = 0;
};

}  // namespace

uint32_t FloatType::exponent_mask() const {
  constexpr std::array<uint32_t, 4> kMasks = {0x7f800000, 0x7c000000, 0x7ff00000, 0x7f000000};
  return kMasks.at(static_cast<size_t>(format));
}

std::vector<Operand> holders_of(const Operand& operand) {
  if (operand.kind != OperandKind::kVector && operand.kind != OperandKind::kPair) return {operand};
  return {operand.elements.begin(), operand.elements.end()};
}

FloatFlow read_float_flow(const CheckPlan& plan, size_t function, const Pointers& pointers) {
  return FlowReader(plan, function, pointers).read();
}

}  // namespace ptxprobe::injector
