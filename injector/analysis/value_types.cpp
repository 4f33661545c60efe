// The type on a load, a store or a move says little: compilers move a pair of bf16 as `.b32`,
// `.u32` or even `.f32`. So the types of the instructions that compute are propagated forwards from
// their results and backwards from their inputs, through moves, packing, selects, shuffles, and
// shared and local memory.
#include "injector/analysis/value_types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <map>
#include <numeric>
#include <set>

#include "ptxparse/builder.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::Element;

/// What an instruction's modifiers say about one operand.
struct StatedType {
  std::string type;           ///< Empty if they say nothing.
  std::string_view fallback;  ///< The other type of a mixed-precision instruction.
  bool is_packed = false;     ///< Each register holds as many as fit.
  bool takes_wider = false;   ///< A wider register holds it in its low bits.
};

/// Floats of 8 bits or fewer, such as e4m3. Probes read them as untyped bytes.
bool is_tiny_float(std::string_view type) {
  if (type.starts_with("ue")) type.remove_prefix(1);
  return type.size() >= 4 && type[0] == 'e' && std::isdigit(type[1]) != 0;
}

/// The type and count of the numbers in one register.
struct Layout {
  Element element{};
  uint32_t count = 1;

  uint32_t bits() const { return probes::bit_width(element) * count; }
};

std::optional<Layout> layout_of(std::string_view type) {
  const uint32_t count = type.ends_with("x4") ? 4 : type.ends_with("x2") ? 2 : 1;
  if (is_tiny_float(type) || type == "s4" || type == "u4" || type == "b1")
    return Layout{Element::B8, count};
  if (type == "b128") return Layout{Element::B64, 2};
  if (type == "tf32") return Layout{Element::F32};
  const std::optional<Element> element =
      element_named(count == 1 ? type : type.substr(0, type.size() - 2));
  return element ? std::optional(Layout{*element, count}) : std::nullopt;
}

StatedType stated_type_of(const Instruction& instruction, size_t index) {
  std::vector<std::string_view> types;
  for (const std::string& modifier : instruction.modifiers) {
    if (layout_of(modifier)) types.emplace_back(modifier);
  }
  if (types.empty()) return {};
  const std::string& opcode = instruction.opcode;
  if (opcode == "mma" || (opcode == "wmma" && instruction.has("mma"))) {
    if (types.size() == 2) types.insert(types.begin() + 1, 2, "f16");
    return {.type = std::string(index < std::min<size_t>(types.size(), 4) ? types[index] : "b32"),
            .is_packed = true};
  }
  const bool takes_first = index == 0 || (opcode == "slct" && index < 3);
  StatedType typing{
      .type = std::string(takes_first ? types.front() : types.back()),
      .fallback = types.front(),
      .is_packed = opcode == "wmma",
      .takes_wider = opcode == "ld" || opcode == "ldu" || opcode == "st" || opcode == "cvt"};
  if (instruction.has("wide") && (index == 0 || index == 3)) {
    typing.type = typing.type[0] + std::to_string(2 * type_bits(typing.type));
  }
  return typing;
}

bool only_moves_data(const Instruction& instruction) {
  static constexpr auto kOpcodes = std::to_array<std::string_view>(
      {"mov", "selp", "slct", "shfl", "movmatrix", "ld", "ldu", "st", "ldmatrix", "stmatrix"});
  return std::ranges::count(kOpcodes, instruction.opcode) != 0 ||
         (instruction.opcode == "multimem" && instruction.has("st")) ||
         (instruction.opcode == "atom" && (instruction.has("exch") || instruction.has("cas")));
}

/// What is known about a value: a bit for each NumberKind, and the flags below.
using Evidence = uint16_t;

constexpr Evidence bit(NumberKind kind) { return 1U << static_cast<unsigned>(kind); }

constexpr Evidence kUnseen = bit(NumberKind::Unknown);  // Loaded, passed in, or a constant's bits.
constexpr Evidence kInteger = bit(NumberKind::Integer);
constexpr Evidence kFloats = bit(NumberKind::TinyFloat) | bit(NumberKind::F16) |
                             bit(NumberKind::BF16) | bit(NumberKind::F32) | bit(NumberKind::F64);
constexpr Evidence kFloatBits = 1U << 8;  // Made by integer operations on a float's bits.
// The type of a declaration or a move, which counts only if nothing computes with the value.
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

/// Floats outweigh integers: bit tricks use a float as an integer, but never the reverse.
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

/// Whether it puts half of a word on top of 16 zeros, which is how machine code widens a bf16.
bool widens_half(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (!instruction.has("b32") || operands.size() != 3 || operands[2].kind != OperandKind::kInteger)
    return false;
  const auto number = static_cast<uint32_t>(operands[2].value);
  return (instruction.opcode == "shl" && number == 16) ||
         (instruction.opcode == "and" && number == 0xFFFF0000);
}

/// Whether it only moves halves of words about, or clears them.
bool moves_halves(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  if (operands.size() < 3 || operands.back().kind != OperandKind::kInteger ||
      type_bits(last_type(instruction)) != 32)
    return false;
  const int64_t last = operands.back().value;
  if (instruction.opcode == "prmt") {  // The other half of the result is a zero's bytes.
    const bool has_zero = operands[2].kind == OperandKind::kInteger && operands[2].value == 0;
    return has_zero && (last == 0x7732 || last == 0x7710);
  }
  return (instruction.opcode == "shr" && instruction.has("u32") && last == 16) ||
         (instruction.opcode == "and" && last == 0xFFFF);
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
    for (const auto& [half, word] : widenings_) {
      if ((nodes_[word].used & bit(NumberKind::F32)) != 0)
        nodes_[half].used |= bit(NumberKind::BF16);
    }
    spread(&Node::used, &Node::sources);
    // A loaded value has the type that it is used as, or else that of what was stored.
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
    // The remaining operands of these select a lane, a byte or an alternative.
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
    if (sources.registers.size() != 1 || results.registers.size() != 1) return;
    if (widens_half(instruction))
      widenings_.emplace_back(sources.registers[0], results.registers[0]);
    if (moves_halves(instruction))
      nodes_[results.registers[0]].sources.push_back({sources.registers[0]});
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
      // Integer operations turn a float into plain bits, and tell nothing about their input.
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

  const FunctionView& view_;
  /// Triton reuses one shared buffer for all types, so each new run of stores starts afresh.
  const bool is_triton_ = has_instruction(view_.function, [](const Instruction& instruction) {
    return std::ranges::count(instruction.operands, "global_smem", &Operand::name) != 0;
  });
  std::vector<Node> nodes_;                                      ///< The registers first.
  std::vector<std::pair<size_t, std::optional<size_t>>> loads_;  ///< A result, and its memory.
  std::vector<std::pair<size_t, size_t>> widenings_;             ///< A source and a result.
  std::map<Space, size_t> memories_;
  bool last_shared_was_store_ = false;
  size_t at_ = 0;
};

/// Of an operand that is a register of `bits`.
std::optional<Layout> layout_in_register(const StatedType& typing, uint32_t bits) {
  if (bits == 1) return Layout{Element::B8};
  if (const std::optional<Layout> own = layout_of(typing.type); own && own->bits() <= bits) {
    if (typing.is_packed) return Layout{own->element, bits / probes::bit_width(own->element)};
    if (typing.takes_wider || own->bits() == bits) return own;
  }
  if (const auto other = layout_of(typing.fallback); other && other->bits() == bits) return other;
  const bool is_integer = typing.type.starts_with('u') || typing.type.starts_with('s');
  return layout_of((is_integer && bits <= 64 ? typing.type[0] : 'b') + std::to_string(bits));
}

/// Of an operand that is an immediate, a special register or a symbol.
std::optional<Layout> layout_of_constant(const Instruction& instruction, const StatedType& typing,
                                         const Operand& operand) {
  const std::optional<Layout> own = layout_of(typing.type);
  if (operand.kind == OperandKind::kFloat) {
    const uint32_t bits = own && own->bits() >= 32 ? own->bits() : operand.width;
    return Layout{bits == 32 ? Element::F32 : Element::F64};
  }
  if (operand.kind == OperandKind::kInteger) {
    return own && own->bits() <= 64 ? own : Layout{Element::S64};
  }
  // A special register or a symbol, which a `mov` of the same size can fetch.
  const bool is_moved =
      instruction.opcode == "mov" || instruction.opcode == "cvt" || memory_access(instruction);
  const bool is_whole_vector = instruction.has("v2") || instruction.has("v4");
  return operand.kind == OperandKind::kName && is_moved && !is_whole_vector ? own : std::nullopt;
}

bool is_untyped(Element element) { return element <= Element::B64; }
bool is_float(Element element) { return element >= Element::F16; }

/// The layout of `bits` bits as floats of that kind, if a whole number of them fits.
std::optional<Layout> floats_in(uint32_t bits, NumberKind kind) {
  std::optional<Element> element;
  if (kind == NumberKind::F16) element = Element::F16;
  // Half of an f32 is a bf16: compilers convert between them by shifting.
  if (kind == NumberKind::BF16 || (kind == NumberKind::F32 && bits == 16)) element = Element::BF16;
  if (kind == NumberKind::F32 && bits != 16) element = Element::F32;
  if (kind == NumberKind::F64) element = Element::F64;
  if (!element || bits < probes::bit_width(*element) || bits > 64) return std::nullopt;
  return Layout{*element, bits / probes::bit_width(*element)};
}

/// Adds the numbers in `holder`: as `stated`, or as the inferred `kind` if they `may_differ`.
void add_elements(const Operand& holder, Layout stated, bool may_differ, NumberKind kind,
                  OperandElements& elements) {
  const std::optional<Layout> inferred = may_differ ? floats_in(stated.bits(), kind) : std::nullopt;
  const Layout layout = inferred.value_or(stated);
  const bool is_unknown = may_differ && !is_float(layout.element) && kind != NumberKind::Integer;
  for (uint32_t i = 0; i < layout.count; ++i) {
    elements.push_back({holder, layout.element, i, is_unknown});
  }
}

/// Adds the scalar registers, immediates and symbols that make up the operand.
void add_holders(const SymbolTable& symbols, const Operand& operand, size_t statement,
                 std::vector<Operand>& holders) {
  if (operand.kind == OperandKind::kVector || operand.kind == OperandKind::kPair) {
    for (const Operand& part : operand.elements) {
      if (part.kind != OperandKind::kSink || operand.kind == OperandKind::kVector) {
        add_holders(symbols, part, statement, holders);
      }
    }
    return;
  }
  const Symbol symbol = symbols.resolve(operand.name, statement);
  const bool is_register =
      operand.kind == OperandKind::kName && symbol.kind == SymbolKind::kRegister;
  if (is_register &&
      symbol.variable->vector_width == 1) {  // This drops a video instruction's selector.
    holders.push_back(operand.negated ? negated(operand.name) : name(operand.name));
  } else if (!is_register || !operand.component.empty()) {
    holders.push_back(operand);
  } else {
    for (uint32_t i = 0; i < std::min<uint32_t>(symbol.variable->vector_width, 4); ++i) {
      holders.push_back(name(operand.name + '.' + "xyzw"[i]));
    }
  }
}

/// A holder of unknown kind takes that of the others, if they agree.
std::vector<NumberKind> kinds_of(const SymbolTable& symbols, const std::vector<Operand>& holders,
                                 size_t statement, const std::vector<NumberKind>& by_register) {
  std::vector<NumberKind> kinds;
  std::set<NumberKind> known;
  for (const Operand& holder : holders) {
    const RegisterId id = symbols.register_id(holder.name, statement);
    NumberKind kind = id == kNoRegister ? NumberKind::Unknown : by_register[id];
    if (holder.kind == OperandKind::kFloat)
      kind = holder.width == 32 ? NumberKind::F32 : NumberKind::F64;
    if (kinds.emplace_back(kind) != NumberKind::Unknown) known.insert(kind);
  }
  if (known.size() == 1) std::ranges::replace(kinds, NumberKind::Unknown, *known.begin());
  for (size_t i = 0; i < holders.size(); ++i) {
    const bool is_zero = holders[i].kind == OperandKind::kInteger && holders[i].value == 0;
    if (is_zero && kinds[i] == NumberKind::Unknown) kinds[i] = NumberKind::Integer;
  }
  return kinds;
}

}  // namespace

ValueTypes::ValueTypes(const FunctionView& view) : view_(view), kinds_(Inference(view).run()) {}

OperandElements ValueTypes::of_operand(size_t statement, size_t index) const {
  const Instruction& instruction = *view_.instruction(statement);
  const StatedType typing = stated_type_of(instruction, index);
  std::vector<Operand> holders;
  add_holders(view_.symbols, instruction.operands[index], statement, holders);
  const std::vector<NumberKind> kinds = kinds_of(view_.symbols, holders, statement, kinds_);
  const bool is_moved = only_moves_data(instruction);

  OperandElements elements;
  for (size_t i = 0; i < holders.size(); ++i) {
    const Symbol symbol = view_.symbols.resolve(holders[i].name, statement);
    const bool is_register =
        holders[i].kind == OperandKind::kName && symbol.kind == SymbolKind::kRegister;
    const std::optional<Layout> layout =
        is_register ? layout_in_register(typing, type_bits(symbol.variable->type))
                    : layout_of_constant(instruction, typing, holders[i]);
    if (!layout) return {};
    const bool is_predicate = is_register && symbol.variable->type == "pred";
    const bool may_differ = !is_predicate && (is_moved || is_untyped(layout->element));
    add_elements(holders[i], *layout, may_differ, kinds[i], elements);
  }
  return elements;
}

OperandElements ValueTypes::of_register(RegisterId id, size_t statement,
                                        std::string_view type) const {
  const Register& info = view_.symbols.register_info(id);
  const StatedType typing{.type = std::string(type.empty() ? info.variable->type : type),
                          .is_packed = true};
  const std::optional<Layout> layout = layout_in_register(typing, type_bits(info.variable->type));
  if (!layout) return {};
  std::vector<Operand> holders;
  add_holders(view_.symbols, name(info.name), statement, holders);
  OperandElements elements;
  for (const Operand& holder : holders) {
    add_elements(holder, *layout, is_untyped(layout->element), kinds_[id], elements);
  }
  return elements;
}

std::optional<Element> element_named(std::string_view type) {
  for (int i = 0; i <= static_cast<int>(Element::F64); ++i) {
    if (probes::to_string(static_cast<Element>(i)) == type) return static_cast<Element>(i);
  }
  return std::nullopt;
}

}  // namespace ptxprobe::injector
