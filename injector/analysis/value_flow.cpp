#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>

#include "injector/analysis/value_types.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// A bit for each NumberKind, and the bits below.
using Evidence = uint16_t;

constexpr Evidence bit(NumberKind kind) { return 1U << static_cast<unsigned>(kind); }

constexpr Evidence kUnseen = bit(NumberKind::Unknown);  // Loaded, passed in, or a constant's bits.
constexpr Evidence kInteger = bit(NumberKind::Integer);
constexpr Evidence kFloats = bit(NumberKind::TinyFloat) | bit(NumberKind::F16) |
                             bit(NumberKind::BF16) | bit(NumberKind::F32) | bit(NumberKind::F64);
constexpr Evidence kFloatBits = 1U << 8;  // Integer operations on a float's bits made it.
// A declaration or a move calls it that, which counts if nothing computes with it.
constexpr Evidence kCalledF32 = 1U << 9;
constexpr Evidence kCalledF64 = 1U << 10;

Evidence evidence_of(std::string_view type) {
  if (is_tiny_float(type)) return bit(NumberKind::TinyFloat);
  if (type.starts_with("f16")) return bit(NumberKind::F16);
  if (type.starts_with("bf16")) return bit(NumberKind::BF16);
  if (type.starts_with("f32") || type == "tf32") return bit(NumberKind::F32);
  if (type == "f64") return bit(NumberKind::F64);
  return type.starts_with('u') || type.starts_with('s') ? kInteger : 0;
}

Evidence label_of(std::string_view type) {
  if (type == "f32" || type == "f64") return type == "f32" ? kCalledF32 : kCalledF64;
  return type.starts_with('s') ? kInteger : evidence_of(type) & kFloats;
}

/// Unknown if there are none or several.
NumberKind only_kind(Evidence evidence) {
  return std::has_single_bit(evidence) ? static_cast<NumberKind>(std::countr_zero(evidence))
                                       : NumberKind::Unknown;
}

/// Code that takes a float apart also uses it as an integer, but no integer is used as a float.
Evidence strongest(Evidence used) {
  return (used & kFloats) != 0 ? used & kFloats : used & kInteger;
}

NumberKind conclude(Evidence made, Evidence used) {
  if ((made & kFloatBits) != 0) return only_kind(used & kFloats);
  if ((made & (kFloats | kInteger)) != 0) {
    const NumberKind kind = only_kind(made & (kFloats | kInteger));
    return kind != NumberKind::Unknown ? kind : only_kind(used & kFloats);
  }
  if (strongest(used) != 0) return only_kind(strongest(used));
  const Evidence labels = (made | used) & (kCalledF32 | kCalledF64);
  if (labels == kCalledF32) return NumberKind::F32;
  if (labels == kCalledF64) return NumberKind::F64;
  return made == 0 ? NumberKind::Integer : NumberKind::Unknown;  // Zero is zero in any type.
}

/// Shifts, masks and changes of width, with which compilers also pack and unpack floats.
bool rearranges_bits(const Instruction& instruction) {
  static constexpr auto kOpcodes = std::to_array<std::string_view>(
      {"and", "or", "xor", "not", "lop3", "shl", "shr", "shf", "bfe", "bfi", "prmt"});
  if (instruction.opcode == "cvt") {
    return first_type(instruction).starts_with('u') && last_type(instruction).starts_with('u');
  }
  return std::ranges::count(kOpcodes, instruction.opcode) != 0;
}

/// A `prmt` that picks whole 16-bit halves.
bool picks_halves(const Instruction& instruction) {
  if (instruction.opcode != "prmt" || instruction.modifiers.size() != 1 ||
      instruction.operands.size() != 4 || instruction.operands[3].kind != OperandKind::kInteger) {
    return false;
  }
  const int64_t selector = instruction.operands[3].value;
  return (selector & 0x9999) == 0x1010 && (selector >> 4 & 0x0606) == (selector & 0x0606);
}

class Inference {
 public:
  explicit Inference(const FunctionView& view)
      : view_(view), nodes_(view.symbols.register_count()) {
    for (RegisterId id = 0; id < nodes_.size(); ++id) {
      nodes_[id].made = label_of(view.symbols.register_info(id).variable->type) & ~kInteger;
    }
    for (at_ = 0; at_ < view.function.body.size(); ++at_) {
      if (const Instruction* instruction = view.instruction(at_)) visit(*instruction);
    }
  }

  std::vector<NumberKind> run() {
    spread(&Node::used, &Node::sources);
    // What a loaded value is used as holds for its copies, and outweighs what was stored there.
    for (const auto& [id, memory] : loads_) {
      const Evidence used = strongest(nodes_[id].used);
      nodes_[id].made |= used != 0 ? used : kUnseen;
      if (used == 0 && memory) nodes_[*memory].results.push_back({id});
    }
    spread(&Node::made, &Node::results);

    std::vector<NumberKind> kinds(view_.symbols.register_count());
    for (RegisterId id = 0; id < kinds.size(); ++id) {
      kinds[id] = conclude(nodes_[id].made, nodes_[id].used);
    }
    return kinds;
  }

 private:
  struct Flow {
    size_t node = 0;
    bool keeps_floats = true;
  };
  /// A register, or what has been stored in shared or local memory.
  struct Node {
    Evidence made = 0;
    Evidence used = 0;
    std::vector<Flow> sources;
    std::vector<Flow> results;
  };
  struct Values {
    std::vector<size_t> registers;
    Evidence constants = 0;
  };

  void add_values(const Operand& operand, Values& values) const {
    if (operand.kind == OperandKind::kVector || operand.kind == OperandKind::kPair ||
        operand.kind == OperandKind::kList) {
      for (const Operand& part : operand.elements) add_values(part, values);
    } else if (operand.kind == OperandKind::kFloat) {
      values.constants |= operand.width == 32 ? kCalledF32 : kCalledF64;
    } else if (operand.kind == OperandKind::kInteger) {
      if (operand.value != 0) values.constants |= kUnseen;
    } else if (operand.kind == OperandKind::kName) {
      const Symbol symbol = view_.symbols.resolve(operand.name, at_);
      if (symbol.id == kNoRegister) {
        values.constants |= kInteger;  // A special register, or an address.
      } else if (symbol.variable->type != "pred") {
        values.registers.push_back(symbol.id);
      }
    }
  }

  void connect(const Values& sources, const Values& results, bool keeps_floats) {
    // Through one more node, so that wide instructions take few edges.
    const size_t middle = nodes_.size();
    nodes_.push_back({.made = sources.constants});
    for (const size_t source : sources.registers) link(source, middle, keeps_floats);
    for (const size_t result : results.registers) link(middle, result, true);
  }

  void link(size_t from, size_t to, bool keeps_floats) {
    nodes_[from].results.push_back({to, keeps_floats});
    nodes_[to].sources.push_back({from, keeps_floats});
  }

  void visit(const Instruction& instruction) {
    const bool moves = only_moves_data(instruction) || picks_halves(instruction);
    const bool rearranges = !moves && rearranges_bits(instruction);
    // The rest of their operands choose a lane, a byte or a side.
    const size_t data_operands = instruction.opcode == "shfl" ? 2
                                 : instruction.opcode == "slct" || instruction.opcode == "prmt"
                                     ? 3
                                     : instruction.operands.size();
    Values sources;
    Values results;
    bool is_on_integers = !moves;
    for (size_t i = 0; i < std::min(data_operands, instruction.operands.size()); ++i) {
      const OperandUse use = operand_use(instruction, i);
      const std::string type = stated_type_of(instruction, i).type;
      const Evidence stated = moves ? label_of(type) : rearranges ? 0 : evidence_of(type);
      is_on_integers = is_on_integers && (stated & kFloats) == 0;
      Values& side = use.written ? results : sources;
      const size_t first = side.registers.size();
      add_values(instruction.operands[i], side);
      for (size_t j = first; j < side.registers.size(); ++j) {
        Node& node = nodes_[side.registers[j]];
        if (use.read) node.used |= stated;
        if (use.written) node.made |= stated != 0 || moves || rearranges ? stated : kUnseen;
      }
    }
    if (const std::optional<MemoryAccess> access = memory_access(instruction)) {
      visit_access(instruction, *access, sources, results);
    } else if (moves || is_on_integers) {
      connect(sources, results, moves);
    }
  }

  void visit_access(const Instruction& instruction, const MemoryAccess& access,
                    const Values& sources, const Values& results) {
    const RegisterId base =
        view_.symbols.register_id(instruction.operands[access.address].name, at_);
    if (base != kNoRegister) nodes_[base].used |= kInteger;
    const std::optional<size_t> memory = memory_node(access);
    if (memory && access.kind == AccessKind::kStore) {
      nodes_[*memory].made |= sources.constants;
      for (const size_t source : sources.registers) nodes_[source].results.push_back({*memory});
    }
    for (const size_t result : results.registers) loads_.emplace_back(result, memory);
  }

  std::optional<size_t> memory_node(const MemoryAccess& access) {
    if (access.space != Space::kShared && access.space != Space::kLocal) return std::nullopt;
    const bool is_store = access.kind == AccessKind::kStore;
    if (access.space == Space::kShared && !std::exchange(last_shared_was_store_, is_store) &&
        is_store && is_triton_) {
      memories_.erase(access.space);
    }
    const auto [entry, is_new] = memories_.try_emplace(access.space, nodes_.size());
    if (is_new) nodes_.emplace_back();
    return entry->second;
  }

  void spread(Evidence Node::* evidence, std::vector<Flow> Node::* edges) {
    const bool is_forwards = evidence == &Node::made;
    std::vector<size_t> work(nodes_.size());
    std::iota(work.begin(), work.end(), 0);
    while (!work.empty()) {
      const Node& node = nodes_[work.back()];
      work.pop_back();
      const Evidence own = node.*evidence;
      // Integer operations turn a float into mere bits, and say nothing of what their input was.
      const bool was_float = (own & (kFloats | kFloatBits | kCalledF32 | kCalledF64)) != 0;
      const Evidence changed =
          is_forwards ? (own & (kInteger | kUnseen)) | (was_float ? kFloatBits : 0) : 0;
      for (const Flow& edge : node.*edges) {
        Evidence& theirs = nodes_[edge.node].*evidence;
        const Evidence passed = edge.keeps_floats ? own : changed;
        if ((passed & ~theirs) == 0) continue;
        theirs |= passed;
        work.push_back(edge.node);
      }
    }
  }

  static bool names_triton_scratch(const Instruction& instruction) {
    return std::ranges::count(instruction.operands, "global_smem", &Operand::name) != 0;
  }

  const FunctionView& view_;
  /// Triton passes values of every type through one buffer, and loads each before it stores the
  /// next.
  const bool is_triton_ = has_instruction(view_.function, names_triton_scratch);
  std::vector<Node> nodes_;                                      ///< The registers first.
  std::vector<std::pair<size_t, std::optional<size_t>>> loads_;  ///< A result, and its memory.
  std::map<Space, size_t> memories_;
  bool last_shared_was_store_ = false;
  size_t at_ = 0;
};

}  // namespace

bool only_moves_data(const Instruction& instruction) {
  static constexpr auto kOpcodes = std::to_array<std::string_view>(
      {"mov", "selp", "slct", "shfl", "movmatrix", "ld", "ldu", "st", "ldmatrix", "stmatrix"});
  return std::ranges::count(kOpcodes, instruction.opcode) != 0 ||
         (instruction.opcode == "multimem" && instruction.has("st")) ||
         (instruction.opcode == "atom" && (instruction.has("exch") || instruction.has("cas")));
}

std::vector<NumberKind> infer_number_kinds(const FunctionView& view) {
  return Inference(view).run();
}

}  // namespace ptxprobe::injector
