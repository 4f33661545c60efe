// Properties of one instruction: the operands it reads and writes, control flow, memory accesses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ptxparse/ast.h"

namespace ptxparse {

/// Which operands an opcode reads and writes.
enum class OpcodeClass : uint8_t {
  kUnknown,
  kWritesFirst,  ///< Writes its first operand, unless that is an address; reads the rest.
  kReadsAll,
  kNoOperands,
  kBarrier,     ///< kWritesFirst with `.red`, else kReadsAll.
  kCall,        ///< Writes its list of results.
  kWarpgroup,   ///< `wgmma` accumulates into its first operand.
  kTensorCore,  ///< `tcgen05` writes registers only with `.ld`.
};

OpcodeClass opcode_class(std::string_view opcode);

/// Whether the opcode is in the PTX ISA, up to 9.0.
bool is_known_opcode(const Instruction& instruction);
/// Arithmetic, logic or a move: its results follow from its operands and the carry flag alone.
bool is_arithmetic(const Instruction& instruction);

/// What happens to the registers in one operand. An address is only ever read.
struct OperandUse {
  bool read = false;
  bool written = false;
};

/// For an unknown opcode, every operand but an address counts as both read and written.
OperandUse operand_use(const Instruction& instruction, size_t index);

/// Visits the names that the instruction reads, its guard first. Not all of them are registers.
void for_each_read(const Instruction& instruction,
                   const std::function<void(const std::string& name)>& visit);
/// Visits the kName operands that it writes. One with a component (`v.x`) is written in part.
void for_each_write(const Instruction& instruction,
                    const std::function<void(const Operand& operand)>& visit);

/// Whether its guard can leave the old values in its results.
inline bool may_keep_old_values(const Instruction& instruction) {
  return instruction.guard && instruction.position.column != Position::kSpeculable;
}

/// `addc`, `subc`, `madc`.
bool reads_carry(const Instruction& instruction);
/// Anything with `.cc`.
inline bool writes_carry(const Instruction& instruction) { return instruction.has("cc"); }

/// `bra` or `brx.idx`.
bool is_branch(const Instruction& instruction);
/// `brx.idx`.
inline bool is_indirect_branch(const Instruction& instruction) {
  return instruction.opcode == "brx";
}
inline bool is_call(const Instruction& instruction) { return instruction.opcode == "call"; }
inline bool is_return(const Instruction& instruction) { return instruction.opcode == "ret"; }
inline bool is_exit(const Instruction& instruction) { return instruction.opcode == "exit"; }
inline bool is_trap(const Instruction& instruction) { return instruction.opcode == "trap"; }
/// A branch, `ret`, `exit` or `trap`, guarded or not: it ends a basic block.
bool is_terminator(const Instruction& instruction);

/// The label of a `bra`, or that of a `brx.idx`'s target list. Empty for anything else.
std::string_view branch_target(const Instruction& instruction);

/// Views into a `call`.
struct CallParts {
  std::span<const Operand> returns;
  std::string_view callee;  ///< A function, or the register of an indirect call.
  std::span<const Operand> arguments;
  std::string_view prototype;  ///< An indirect call's prototype, target list or table; or empty.
  std::optional<size_t> returns_operand;  ///< Indexes into the operands.
  size_t callee_operand = 0;
  std::optional<size_t> arguments_operand;
};

/// Absent unless the instruction is a well-formed `call`.
std::optional<CallParts> call_parts(const Instruction& instruction);

/// What an instruction does with memory.
enum class MemoryUse : uint8_t {
  kUnknown,  ///< It is not in the PTX ISA, up to 9.0.
  kNone,
  kAccess,  ///< memory_access() describes it.
  kCopy,    ///< An asynchronous copy.
  // Of a texture or a surface. Only the hardware knows the address.
  kOpaqueLoad,
  kOpaqueStore,
  kOpaqueAtomic,
  kTensorCore,   ///< A tensor core reads its operands, or tensor memory is used.
  kBookkeeping,  ///< It moves none of the program's data: a cache hint, an mbarrier, a descriptor.
};

MemoryUse memory_use(const Instruction& instruction);

enum class AccessKind : uint8_t { kLoad, kStore, kAtomic };

struct MemoryAccess {
  AccessKind kind = AccessKind::kLoad;
  Space space = Space::kGeneric;  ///< kGeneric where the instruction names none.
  bool cluster = false;           ///< `.shared::cluster`: may be another block's memory.
  std::string type;               ///< Of one element: "f32". "b32" for the matrix forms.
  uint32_t count = 1;             ///< Elements (registers) per lane: 4 for `.v4` and `.x4`.
  uint32_t bytes = 0;             ///< Per lane: count times the element's size.
  /// `ldmatrix` and `stmatrix` only, else 0: this many lanes, from lane 0, each give the address
  /// of a 16-byte row. The other lanes' addresses mean nothing.
  uint32_t matrix_rows = 0;
  /// `wmma.load` and `wmma.store`: every lane gives the start of the matrix, and the ISA does not
  /// say which part of it is a lane's. `bytes` is a 32nd of the matrix.
  bool is_whole_matrix = false;
  std::optional<size_t> size;         ///< `st.bulk` only: the operand that gives its bytes.
  size_t address = 0;                 ///< Operand index; a kAddress or, rarely, a kElement.
  std::optional<size_t> value;        ///< What is stored or combined; for `cas` the new value.
  std::optional<size_t> destination;  ///< What is loaded or returned; may be a sink.
};

/// For MemoryUse::kAccess, in any space (`.param` too): `ld`, `ldu`, `st`, `atom` and `red` in all
/// their forms, `ldmatrix`, `stmatrix`, `wmma.load`, `wmma.store` and `multimem`.
std::optional<MemoryAccess> memory_access(const Instruction& instruction);

/// The last modifier that is a type ("s32" in `cvt.rn.f32.s32`), or empty.
std::string_view last_type(const Instruction& instruction);
/// The first modifier that is a type ("f32" in `cvt.rn.f32.s32`), or empty.
std::string_view first_type(const Instruction& instruction);

}  // namespace ptxparse
