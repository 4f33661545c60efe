#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "injector/analysis/slice.h"
#include "injector/code/compile.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Finds the addresses that point into a function's own local variables. It follows them through
/// registers but not through memory, and knows nothing of array bounds.
class LocalAddresses {
 public:
  explicit LocalAddresses(const Function& function)
      : function_(function), symbols_(function), sometimes_(symbols_.register_count()) {
    solve(Paths::Some);
    always_ = sometimes_;
    solve(Paths::All);
  }

  /// Whether the operand of the statement `at` is such an address on every path.
  bool contains(const Operand& address, size_t at) const { return is_in(always_, address, at); }

 private:
  using Registers = std::vector<bool>;
  enum class Paths { Some, All };

  bool is_in(const Registers& registers, const Operand& operand, size_t at) const {
    const Symbol symbol = symbols_.resolve(operand.name, at);
    if (symbol.id != kNoRegister) return registers[symbol.id];
    return symbol.variable != nullptr && symbol.variable->space == Space::kLocal;
  }

  bool gives_address(const Instruction& instruction, size_t at, Paths paths) const {
    const bool some = paths == Paths::Some;
    const auto in = [&](const Registers& registers, size_t i) {
      return i < instruction.operands.size() && is_in(registers, instruction.operands[i], at);
    };
    const auto local = [&](size_t i) { return in(some ? sometimes_ : always_, i); };
    const std::string& opcode = instruction.opcode;
    if (opcode == "mov") return local(1);
    if (opcode == "cvta") return local(1) && instruction.has("local");
    if (opcode == "add" || opcode == "or") return local(1) || local(2);
    if (opcode == "mad") return local(3);
    // The distance between two addresses is not one.
    if (opcode == "sub") return local(1) && (some || !in(sometimes_, 2));
    if (opcode == "selp") return some ? local(1) || local(2) : local(1) && local(2);
    return false;
  }

  /// Grows the first set, or shrinks the second, to a fixed point.
  void solve(Paths paths) {
    const bool grows = paths == Paths::Some;
    Registers& registers = grows ? sometimes_ : always_;
    for (bool changed = true; std::exchange(changed, false);) {
      for (const auto& [at, instruction] : instructions_of(function_)) {
        if (gives_address(instruction, at, paths) != grows) continue;
        for_each_write(instruction, [&](const Operand& written) {
          const RegisterId id = symbols_.register_id(written.name, at);
          if (id == kNoRegister || registers[id] == grows) return;
          registers[id] = grows;
          changed = true;
        });
      }
    }
  }

  const Function& function_;
  SymbolTable symbols_;
  Registers sometimes_;  ///< Some instruction that writes the register gives such an address.
  Registers always_;     ///< All do.
};

/// Lists of words here have a space before and after each.
bool has_word(std::string_view list, std::string_view word) {
  return list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

/// All of these are in PTX 6.3 for sm_70.
constexpr std::string_view kOpcodes =
    " abs add addc bfe bfi bfind brev clz copysign cos div dp2a dp4a ex2 fma fns lg2 mad mad24 madc"
    " max min mul mul24 neg popc rcp rem rsqrt sad sin sqrt sub subc testp"
    " and cnot lop3 not or selp set setp shf shl shr slct xor"
    " vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2"
    " vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4"
    " cvt cvta isspacep ld ldu mov prmt st bra brx ret ";

/// Of a load or a store. Those that order memory or reach a device are left out.
constexpr std::string_view kAccessModifiers =
    " global local shared volatile nc ca cg cs lu cv wb wt v2 v4"
    " b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64 ";

struct Reason {
  std::string_view opcodes;
  std::string_view what;
  std::string_view hint;
};

constexpr std::string_view kKeepState = "keep state with `vars` and `set`, or use an aggregate";
constexpr Reason kBarrier{" bar barrier mbarrier ", "a barrier",
                          "not every thread reaches a probe, so the kernel could hang"};
constexpr Reason kCollective{" activemask elect match redux shfl vote ", "a warp collective",
                             "not every lane runs the code; use active_mask, warp_min, warp_max or "
                             "warp_sum in the expression"};
constexpr std::array kReasons = {kBarrier, kCollective,
                                 Reason{" atom red ", "an atomic operation", kKeepState},
                                 Reason{" exit trap brkpt ", "an instruction that stops the thread",
                                        "to end the program at an event, use --stop-on-event"}};

probes::CodeError refusal(const Instruction& instruction, const Reason& reason) {
  return error_at(
      instruction.position,
      fmt::format("a probe's code cannot use {} ({})", reason.what, instruction.full_opcode()),
      std::string(reason.hint));
}

void check_opcode(const Instruction& instruction) {
  if (instruction.opcode == "bar" && instruction.has("warp"))
    throw refusal(instruction, kCollective);
  for (const Reason& reason : kReasons) {
    if (has_word(reason.opcodes, instruction.opcode)) throw refusal(instruction, reason);
  }
  const bool is_access = has_word(" ld ldu st ", instruction.opcode);
  const auto is_allowed = [](const std::string& word) { return has_word(kAccessModifiers, word); };
  if (!has_word(kOpcodes, instruction.opcode) ||
      (is_access &&
       !(memory_access(instruction) && std::ranges::all_of(instruction.modifiers, is_allowed)))) {
    throw refusal(instruction, {.what = "this instruction",
                                .hint = "it may compute, read memory and write its own local "
                                        "variables, with the instructions of sm_70"});
  }
}

void check_store(const Instruction& store, size_t at, const LocalAddresses& own) {
  const MemoryAccess access = *memory_access(store);
  const bool may_be_local = access.space == Space::kLocal || access.space == Space::kGeneric;
  if (!may_be_local || !own.contains(store.operands[access.address], at)) {
    throw error_at(store.position, "a probe's code can write only its own local variables",
                   std::string(kKeepState));
  }
}

}  // namespace

void check_restrictions(const Function& function) {
  const LocalAddresses own(function);
  Position place;
  for (size_t at = 0; at < function.body.size(); ++at) {
    if (const auto* instruction = std::get_if<Instruction>(&function.body[at])) {
      place = instruction->position;
      check_opcode(*instruction);
      if (instruction->opcode == "st") check_store(*instruction, at, own);
    } else if (const auto* directive = std::get_if<UnknownDirective>(&function.body[at])) {
      throw error_at(place, "a probe's code cannot use the directive " + directive->text);
    }
  }
}

}  // namespace ptxprobe::injector
