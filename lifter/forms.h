// The table of instruction forms that can be lifted. An instruction that matches no form exactly,
// in opcode, modifiers and kinds of operands, makes its kernel unliftable.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lifter/sass.h"

namespace ptxprobe::lifter {

class Step;

/// Where control goes after an instruction. A guard can make it go on to the next, except for Jump.
enum class Flow : uint8_t { Next, Branch, Jump, JumpTable, Call, Return, End };

struct Form {
  /// `{a|b}` is one of its parts, and `[a|b]` is one or none: "[U]FLO[.U32]", "MUFU{.SIN|.COS}".
  std::string_view opcodes;
  /// One word for each operand. After `?` it may be left out. Results start with `=`.
  ///
  ///   r   a register                  i   32 bits: a register, an integer or a constant
  ///   v   registers, by size suffix   l   the same with 64 bits
  ///   2   that many registers         b   the same with a byte or half selected
  ///   z   RZ                          f   an f32, which may have `-` and `|x|`
  ///   p   a predicate                 d   the same for an f64
  ///   q   p, or a register's sign     h   the same for a pair of halves, with a swizzle
  ///   T   PT      F   !PT             #   an integer
  ///   t   either of those             c   a constant, which may have an index
  ///   g   a 64-bit address            s   a 32-bit address
  ///   u   `[UR4]`, and the registers that follow          e   a cache policy
  ///   a   a warpgroup's accumulators  m   matrix descriptors
  ///   x   a register for each of bits 0 to 3 that is set in the last operand      y   bits 4 to 7
  ///
  /// `-i` and `~i` allow that sign. `'SR_` is any other text that starts so.
  std::string_view operands;
  void (*lift)(Step&) = nullptr;
  Flow flow = Flow::Next;
};

// Each family is a file of `rules/`.
std::span<const Form> sum_forms();
std::span<const Form> product_forms();
std::span<const Form> integer_forms();
std::span<const Form> logic_forms();
std::span<const Form> float_forms();
std::span<const Form> half_forms();
std::span<const Form> conversion_forms();
std::span<const Form> memory_forms();
std::span<const Form> atomic_forms();
std::span<const Form> ordering_forms();
std::span<const Form> warp_forms();
std::span<const Form> matrix_forms();
std::span<const Form> control_forms();
std::span<const Form> lane_loop_forms();
std::span<const Form> mbarrier_forms();
std::span<const Form> bulk_copy_forms();
std::span<const Form> warpgroup_forms();

std::vector<const Form*> all_forms();

/// Every opcode that a form's `opcodes` stands for.
std::vector<std::string> expand_opcodes(std::string_view pattern);

/// Sets the instruction's form if one matches, and fills in the operands that it left out.
void match_form(Instruction& instruction, uint32_t sm);

/// Bytes for each lane of a load, a store or an atomic, by its size suffix.
uint32_t access_bytes(const Instruction& instruction);

/// The word of `form.operands` for that operand.
std::string_view operand_word(const Form& form, size_t index);

/// A run of registers that an instruction writes.
struct Result {
  RegisterId first = kZero;
  uint8_t count = 1;
  bool is_wide = false;  ///< They hold one 64-bit number.
};

/// What operand `index` receives; a count of 0 if it is a source. The instruction must have a form.
Result result_of(const Instruction& instruction, size_t index);
/// Those of all operands, and the registers that the instruction writes without naming them.
std::vector<RegisterId> written_registers(const Instruction& instruction);

/// Whether a source operand names `reg`, which is no predicate and not uniform.
bool reads_register(const Instruction& instruction, RegisterId reg);

}  // namespace ptxprobe::lifter
