#include "tests/standin/interpreter/instruction_decoder.h"

#include <algorithm>
#include <span>

#include "tests/standin/interpreter/alu.h"
#include "tests/standin/interpreter/fault.h"

namespace ptxprobe::standin {
namespace {

using Form = Operand::Form;
using ptxparse::OperandKind;
using SourceOperands = std::span<const ptxparse::Operand>;

constexpr Type kU32 = {Kind::kUnsigned, 32};
constexpr Type kPredicate = {Kind::kPredicate, 1};

// Every other opcode is either computed lane by lane or unknown.
constexpr std::pair<std::string_view, Op> kOps[] = {{"addc", Op::kCarry},
                                                    {"subc", Op::kCarry},
                                                    {"madc", Op::kCarry},
                                                    {"setp", Op::kSetPredicate},
                                                    {"cvta", Op::kConvertAddress},
                                                    {"isspacep", Op::kIsSpace},
                                                    {"activemask", Op::kActiveMask},
                                                    {"ld", Op::kLoad},
                                                    {"ldu", Op::kLoad},
                                                    {"st", Op::kStore},
                                                    {"atom", Op::kAtomic},
                                                    {"red", Op::kAtomic},
                                                    {"bra", Op::kBranch},
                                                    {"brx", Op::kIndexedBranch},
                                                    {"call", Op::kCall},
                                                    {"ret", Op::kReturn},
                                                    {"exit", Op::kExit},
                                                    {"trap", Op::kTrap},
                                                    {"bar", Op::kBarrier},
                                                    {"barrier", Op::kBarrier},
                                                    {"nanosleep", Op::kSleep},
                                                    {"fence", Op::kNothing},
                                                    {"membar", Op::kNothing},
                                                    {"pmevent", Op::kNothing},
                                                    {"prefetch", Op::kNothing},
                                                    {"griddepcontrol", Op::kNothing},
                                                    {"cp", Op::kCopy},
                                                    {"mbarrier", Op::kMbarrier},
                                                    {"mapa", Op::kMapAddress},
                                                    {"setmaxnreg", Op::kNothing},
                                                    {"elect", Op::kElect},
                                                    {"wgmma", Op::kMatrix},
                                                    {"mma", Op::kMatrix},
                                                    {"ldmatrix", Op::kMatrix},
                                                    {"stmatrix", Op::kMatrix},
                                                    {"movmatrix", Op::kMatrix},
                                                    {"shfl", Op::kShuffle},
                                                    {"vote", Op::kVote},
                                                    {"match", Op::kMatch},
                                                    {"redux", Op::kReduce}};

[[noreturn]] void unsupported(const std::string& what) {
  throw Fault(FaultKind::kUnsupported, what);
}

void require(bool holds, const char* otherwise) {
  if (!holds) throw Fault(FaultKind::kInvalidPtx, otherwise);
}

class Decoder {
 public:
  Decoder(const ptxparse::Instruction& source, NameTable& names)
      : source_(source), operands_(source.operands), names_(names) {}

  Instruction decode() {
    in_.opcode = source_.opcode;
    in_.line = source_.position.line;
    read_modifiers();
    choose_op();
    if (source_.guard) {
      in_.guard = names_.resolve(source_.guard->predicate).operand;
      in_.guard.negated = source_.guard->negated;
      require(in_.guard.form == Form::kRegister, "a guard must be a register");
    }
    read_operands();
    return std::move(in_);
  }

 private:
  void read_modifiers() {
    bool has_type = false;
    for (const std::string& modifier : source_.modifiers) {
      if (const std::optional<Type> type = parse_type(modifier)) {
        if (!has_type) in_.type = *type;
        in_.source_type = *type;
        in_.types.push_back(*type);
        has_type = true;
        continue;
      }
      const bool is_cache_hint = modifier.starts_with("L1::") ||
                                 modifier.starts_with("L2::evict") ||
                                 (modifier.starts_with("L2::") && modifier.ends_with('B'));
      // A `wgmma`'s shape follows from its types and its registers.
      if (in_.opcode == "pmevent" || modifier.starts_with("m64n")) continue;
      if (!is_cache_hint && !in_.modifiers.add(modifier)) unsupported("the modifier ." + modifier);
    }
    in_.result_type = in_.type;
    if (in_.has("wide")) in_.result_type.bits *= 2;
    if (in_.opcode == "popc" || in_.opcode == "clz" || in_.opcode == "bfind")
      in_.result_type = kU32;
    if (in_.has("pack")) {
      in_.source_type = in_.types.at(1);
      in_.result_type = kU32;
    }
    if (in_.opcode == "testp") in_.result_type = kPredicate;

    if (in_.has("rz") || in_.has("rzi")) in_.rounding = Rounding::kZero;
    if (in_.has("rm") || in_.has("rmi")) in_.rounding = Rounding::kDown;
    if (in_.has("rp") || in_.has("rpi")) in_.rounding = Rounding::kUp;

    if (in_.has("global")) in_.space = Space::kGlobal;
    if (in_.has("shared") || in_.has("shared::cta") || in_.has("shared::cluster"))
      in_.space = Space::kShared;
    if (in_.has("local")) in_.space = Space::kLocal;
    if (in_.has("const")) in_.space = Space::kConst;
    if (in_.has("param") || in_.has("param::entry") || in_.has("param::func"))
      in_.space = Space::kParam;
  }

  void choose_op() {
    const auto* entry =
        std::ranges::find(kOps, in_.opcode, [](const auto& op) { return op.first; });
    in_.op = entry == std::end(kOps) ? Op::kCompute : entry->second;
    if (in_.has("cc")) in_.op = Op::kCarry;
    if (in_.op == Op::kBarrier && in_.has("warp")) in_.op = Op::kWarpBarrier;
    if (in_.op == Op::kBarrier && in_.has("cluster")) in_.op = Op::kClusterBarrier;
    if (in_.op == Op::kCopy && in_.has("mbarrier")) in_.op = Op::kMbarrier;
    if ((in_.op == Op::kCopy && in_.has("bulk")) || (in_.op == Op::kStore && in_.has("async")))
      in_.op = Op::kBulkCopy;
    // Asynchronous work finishes at once, so waiting for it is nothing.
    if (in_.has("commit_group") || in_.has("wait_group") || in_.has("wait_all") ||
        in_.has("fence") || in_.has("prefetch"))
      in_.op = Op::kNothing;
    if (in_.op == Op::kAtomic && in_.has("async")) unsupported("an asynchronous atomic");
    if (in_.op >= Op::kWarpBarrier && !in_.has("sync"))
      unsupported("a warp collective without .sync");
    if (in_.opcode == "mov" && operands_.size() == 2) {
      if (operands_[1].kind == OperandKind::kVector) in_.op = Op::kPack;
      if (operands_[0].kind == OperandKind::kVector) in_.op = Op::kUnpack;
      if (in_.has("v2") || in_.has("v4")) unsupported("a move of vectors");
    }
    if (in_.op != Op::kCompute) return;
    in_.compute = float_function(in_);
    if (in_.compute == nullptr) in_.compute = integer_function(in_);
    if (in_.compute == nullptr) unsupported("the opcode");
  }

  void read_operands() {
    if (in_.has("L2::cache_hint") && !operands_.empty())
      operands_ = operands_.first(operands_.size() - 1);
    switch (in_.op) {
      case Op::kReturn:
      case Op::kExit:
      case Op::kTrap:
      case Op::kClusterBarrier:
      case Op::kNothing: return;
      case Op::kSleep: return in_.src.push_back(value(next()));
      case Op::kIndexedBranch: in_.src.push_back(value(next())); [[fallthrough]];
      case Op::kBranch: in_.targets = names_.targets(next().name); return;
      case Op::kCall: return read_call();
      case Op::kCopy: return read_copy();
      case Op::kBulkCopy: return read_bulk_copy();
      case Op::kMbarrier:
        if (!operands_.empty() && operands_[0].kind != OperandKind::kAddress) read_destination();
        read_address(next());
        return read_sources();
      case Op::kMatrix:
        if (in_.opcode != "stmatrix") read_destination();
        in_.has_fragment = !operands_.empty() && operands_[0].kind == OperandKind::kVector;
        if (in_.opcode == "wgmma" || in_.has("sp") || in_.has("sp::ordered_metadata"))
          in_.source_type = {};
        if (in_.has("shared")) read_address(next());
        return read_sources();
      case Op::kLoad:
      case Op::kStore:
      case Op::kAtomic: return read_access();
      case Op::kBarrier:
      case Op::kWarpBarrier:
        if (in_.has("red")) read_destination();
        read_sources();
        return require(!in_.src.empty(), "too few operands");
      default: break;
    }
    read_destination();
    read_sources();
    if (in_.op == Op::kCompute || in_.op == Op::kCarry || in_.op == Op::kSetPredicate) {
      require(in_.src.size() <= 4, "too many operands");
      if ((in_.opcode == "min" || in_.opcode == "max") && in_.src.size() > 2)
        unsupported("three inputs");
      // Moving a 32-bit register as 64 bits would show this interpreter's extension, not the GPU's.
      if (in_.op != Op::kSetPredicate && in_.opcode != "cvt" &&
          in_.dst[0].form == Form::kRegister) {
        require(destination_bytes_ == in_.result_type.bytes(),
                "the destination has the wrong width");
      }
    }
    const size_t least = in_.op == Op::kShuffle ? 4 : (in_.op == Op::kActiveMask ? 0 : 1);
    require(in_.src.size() >= least, "too few operands");
  }

  void read_access() {
    const size_t elements = in_.has("v8") ? 8 : (in_.has("v4") ? 4 : (in_.has("v2") ? 2 : 1));
    if (in_.op == Op::kLoad || in_.opcode == "atom") read_destination();
    read_address(next());
    read_sources();
    if (in_.op == Op::kAtomic) {
      if (elements != 1) unsupported("an atomic on vectors");
      return require(in_.src.size() == (in_.has("cas") ? 3U : 2U), "wrong number of operands");
    }
    require((in_.op == Op::kLoad ? in_.dst.size() : in_.src.size() - 1) == elements,
            "wrong number of elements");
  }

  void read_bulk_copy() {
    if (in_.opcode == "st" ? in_.type.bits != 32 : !in_.types.empty() && in_.type.bits > 32)
      unsupported("that type");
    in_.source_type = {};
    const auto add = [&](const auto& self, const ptxparse::Operand& operand) -> void {
      if (operand.kind != OperandKind::kVector) {
        const bool is_address = operand.kind == OperandKind::kAddress;
        in_.src.push_back(is_address ? names_.resolve(operand.name).operand : value(operand));
        in_.offsets.push_back(is_address ? operand.value : 0);
      }
      for (const ptxparse::Operand& element : operand.elements) self(self, element);
    };
    while (!operands_.empty()) add(add, next());
  }

  void read_copy() {
    require(operands_.size() >= 3, "too few operands");
    in_.space = Space::kShared;
    read_address(next());
    in_.source_offset = operands_[0].value;
    in_.src.push_back(names_.resolve(next().name).operand);
    in_.may_ignore_source = operands_.size() == 2 && operands_[1].kind == OperandKind::kName &&
                            names_.resolve(operands_[1].name).bytes == 1;
    read_sources();
  }

  void read_address(const ptxparse::Operand& address) {
    require(address.kind == OperandKind::kAddress, "an address was expected");
    Meaning base = {{.form = Form::kConstant}};
    if (!address.name.empty()) base = names_.resolve(address.name);
    in_.offset = address.value;
    in_.narrow_base = base.operand.form == Form::kRegister && base.bytes == 4;
    in_.src.push_back(base.operand);
    if (base.space == Space::kGeneric) return;
    // A variable's name says where it is, also in an instruction that names no state space.
    require(in_.space == Space::kGeneric || in_.space == base.space,
            "the variable is in another state space");
    in_.space = base.space;
  }

  void read_call() {
    if (!operands_.empty() && operands_[0].kind == OperandKind::kList)
      in_.results = slots(next(), true);
    in_.src.push_back(value(next()));
    if (!operands_.empty() && operands_[0].kind == OperandKind::kList)
      in_.arguments = slots(next(), false);
  }

  std::vector<CallSlot> slots(const ptxparse::Operand& list, bool are_results) {
    std::vector<CallSlot> all;
    for (const ptxparse::Operand& element : list.elements) {
      const Meaning meaning =
          element.kind == OperandKind::kName ? names_.resolve(element.name) : Meaning{};
      if (meaning.space == Space::kParam) {
        if (meaning.operand.form != Form::kFrameAddress)
          unsupported("passing a kernel's parameter on");
        all.push_back({meaning.operand, meaning.bytes});
      } else {
        in_.source_type.bits = element.kind == OperandKind::kFloat ? element.width : 64;
        all.push_back({are_results ? destination(element) : value(element)});
      }
    }
    return all;
  }

  void read_destination() {
    const ptxparse::Operand& operand = next();
    if (operand.kind != OperandKind::kVector && operand.kind != OperandKind::kPair) {
      return in_.dst.push_back(destination(operand));
    }
    require(!operand.elements.empty(), "an empty destination");
    for (const ptxparse::Operand& element : operand.elements)
      in_.dst.push_back(destination(element));
  }

  void read_sources() {
    while (!operands_.empty()) {
      const ptxparse::Operand& operand = next();
      if (operand.kind != OperandKind::kVector) {
        in_.src.push_back(value(operand));
        continue;
      }
      if (in_.op == Op::kPack)
        in_.source_type.bits = in_.type.bits / std::max<size_t>(operand.elements.size(), 1);
      for (const ptxparse::Operand& element : operand.elements) in_.src.push_back(value(element));
    }
  }

  Operand destination(const ptxparse::Operand& operand) {
    if (operand.kind == OperandKind::kSink) return {};
    const Meaning meaning = names_.resolve(operand.name, operand.component.view());
    require(meaning.operand.form == Form::kRegister, "a destination must be a register");
    destination_bytes_ = meaning.bytes;
    return meaning.operand;
  }

  Operand value(const ptxparse::Operand& operand) {
    if (operand.kind == OperandKind::kInteger || operand.kind == OperandKind::kFloat) {
      const bool is_mask = in_.op >= Op::kWarpBarrier || in_.op == Op::kBarrier;
      return {
          .form = Form::kConstant,
          .value = literal_bits(
              operand, is_mask && operand.kind == OperandKind::kInteger ? kU32 : in_.source_type)};
    }
    if (operand.kind != OperandKind::kName || operand.minus) unsupported("that form of operand");
    const Meaning meaning = names_.resolve(operand.name, operand.component.view());
    Operand result = meaning.operand;
    result.negated = operand.negated;
    if (operand.value != 0 && meaning.space == Space::kGeneric)
      unsupported("an offset from a register");
    result.value += operand.value;
    return result;
  }

  const ptxparse::Operand& next() {
    require(!operands_.empty(), "too few operands");
    const ptxparse::Operand& operand = operands_.front();
    operands_ = operands_.subspan(1);
    return operand;
  }

  const ptxparse::Instruction& source_;
  SourceOperands operands_;  ///< Those not read yet.
  NameTable& names_;
  Instruction in_;
  uint32_t destination_bytes_ = 0;
};

}  // namespace

Instruction decode_instruction(const ptxparse::Instruction& source, NameTable& names) {
  return Decoder(source, names).decode();
}

}  // namespace ptxprobe::standin
