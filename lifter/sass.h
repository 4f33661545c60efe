// Machine instructions (SASS) for sm_80 and later, read from the text that nvdisasm prints.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ptxprobe::lifter {

inline constexpr uint32_t kInstructionBytes = 16;

/// All registers in one numbering: R0 to R254, then the uniform ones, then the predicates.
using RegisterId = uint16_t;
inline constexpr RegisterId kStackPointer = 1;
inline constexpr RegisterId kZero = 255;  ///< RZ and URZ.
inline constexpr RegisterId kFirstUniform = 256;
inline constexpr RegisterId kFirstPredicate = 336;
inline constexpr RegisterId kTrue = 343;  ///< PT and UPT.
inline constexpr RegisterId kFirstUniformPredicate = 344;
/// Where `BAR.RED` leaves its count and its flag, for `B2R`.
inline constexpr RegisterId kBarrierCount = 335;
inline constexpr RegisterId kBarrierFlag = 351;
inline constexpr RegisterId kRegisterCount = 352;

constexpr bool is_predicate(RegisterId reg) { return reg >= kFirstPredicate; }

struct Operand {
  enum class Kind : uint8_t {
    Other,      ///< `SR_TID.X`, `B0`, `PR`: the text is in `suffix`.
    Register,   ///< `-|R2|`, `~UR4`, `R3.H0_H0`.
    Predicate,  ///< `!P0`.
    Integer,    ///< `0x10`.
    Float,      ///< `0.5`, `+INF`, or a pair of halves. `value` has the encoding's 32 bits.
    Constant,   ///< `c[bank][reg+value]`.
    Address,    ///< `[reg+uniform+value]`. `suffix` is that of `reg`: `64`, `U32` or `X4`.
    Policy,     ///< `desc[reg]`, the cache policy of a bulk copy.
    Matrices,   ///< `gdesc[reg].negA`: two matrix descriptors. `suffix` has all that follows.
  };
  Kind kind = Kind::Other;
  RegisterId reg = kZero;
  RegisterId uniform = kZero;
  bool minus = false;
  bool absolute = false;
  bool inverted = false;  ///< `~` or `!`.
  uint8_t bank = 0;
  int64_t value = 0;
  std::string suffix;

  bool is_zero() const { return kind == Kind::Register && reg == kZero; }
  bool is_true() const { return kind == Kind::Predicate && reg == kTrue && !inverted; }
  bool is_false() const { return kind == Kind::Predicate && reg == kTrue && inverted; }
  bool is_integer(int64_t number) const { return kind == Kind::Integer && value == number; }
};

struct Form;

struct Instruction {
  uint32_t offset = 0;
  uint64_t low = 0;  ///< The two halves of its encoding.
  uint64_t high = 0;
  std::string text;    ///< As printed, for messages.
  std::string opcode;  ///< With its modifiers: "LDG.E.64".
  Operand guard{.kind = Operand::Kind::Predicate, .reg = kTrue};
  /// Once it has a form, there is one for each of the form's, with PT for those left out.
  std::vector<Operand> operands;
  const Form* form = nullptr;  ///< Null if no form matches.

  /// "LDG".
  std::string_view mnemonic() const { return std::string_view(opcode).substr(0, opcode.find('.')); }
  bool has(std::string_view modifier) const;
  /// The N of a warpgroup's matrix product, as in "HGMMA.64x128x16"; otherwise 0.
  uint32_t columns() const;
  /// The opcode as the table of forms spells it, with "xNx" for any number of columns.
  std::string form_opcode() const;
  /// "`FOO R1, R2` at 0x1a0".
  std::string describe() const;
};

/// Takes one instruction for each 16 bytes of `code` from the front of nvdisasm's listing, in which
/// that code starts at the offset `base`. Throws Unliftable if the listing is incomplete.
std::vector<Instruction> take_instructions(std::string_view& listing, std::string_view code,
                                           uint64_t base);

}  // namespace ptxprobe::lifter
