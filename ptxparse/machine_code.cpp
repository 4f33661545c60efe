#include "ptxparse/machine_code.h"

#include <iterator>

#include "ptxparse/image.h"
#include "ptxparse/image/elf_file.h"

namespace ptxparse {
namespace {

constexpr uint64_t kInstructionBytes = 16;
constexpr uint8_t kZeroRegister = 255;

// clang-format off
enum Operation : uint16_t {
  kFmul = 0x20, kFadd = 0x21, kFfma = 0x23,
  kDmul = 0x28, kDadd = 0x29, kDfma = 0x2b,
  kHadd2 = 0x30, kHfma2 = 0x31, kHmul2 = 0x32, kHfma2Mma = 0x35,
  kFfma2 = 0x49, kFmul2 = 0x4a, kFadd2 = 0x4b,  // Pairs of singles, from sm_100.
  kUfadd = 0x54, kUffma = 0x55, kUfmul = 0x56,  // On uniform registers, from sm_120.
  kLd = 0x180, kLdg = 0x181, kLdl = 0x183, kLds = 0x184,
  kSt = 0x185, kStg = 0x186, kStl = 0x187, kSts = 0x188,
  kAtom = 0x18a, kAtomCas = 0x18b, kAtoms = 0x18c, kAtomsCas = 0x18d, kRed = 0x18e,
  kAtomg = 0x1a8, kAtomgCas = 0x1a9,
};
// clang-format on

/// One SASS instruction. Operands are named as in `d = a * b + c`.
struct Encoding {
  uint64_t low;
  uint64_t high;

  uint16_t operation() const { return low & 0x1FF; }
  bool is_a_zero() const { return static_cast<uint8_t>(low >> 24) == kZeroRegister; }
  bool is_c_zero() const {
    const bool is_register = form() == 1 || form() == 4 || form() == 5 || form() == 6;
    return is_register && static_cast<uint8_t>(high) == kZeroRegister;
  }
  /// Whether b is the immediate 1.0 in both halves, as f16 or as bf16.
  bool is_b_one() const {
    return form() == 4 && (low >> 32 == 0x3C003C00 || low >> 32 == 0x3F803F80);
  }
  /// The width of a load or store. The codes are u8, s8, u16, s16, and 32, 64 or 128 bits.
  uint32_t access_bytes() const {
    const uint32_t code = high >> 9 & 7;
    return code < 4 ? 1U << code / 2 : 1U << (code - 2);
  }

 private:
  uint32_t form() const { return low >> 9 & 7; }
};

}  // namespace

ArithmeticCounts::ArithmeticCounts(std::string_view code) {
  for (uint64_t at = 0; at + kInstructionBytes <= code.size(); at += kInstructionBytes) {
    const auto instruction = read_at<Encoding>(code, at, "an instruction");
    switch (instruction.operation()) {
      case kFadd:
      case kFadd2:
      case kUfadd: ++singles_.adds; break;
      case kFmul:
      case kFmul2:
      case kUfmul: ++singles_.multiplies; break;
      case kFfma:
      case kFfma2:
      case kUffma: ++singles_.fused; break;
      case kDadd: ++doubles_.adds; break;
      case kDmul: ++doubles_.multiplies; break;
      case kDfma: ++doubles_.fused; break;
      case kHadd2: halves_.adds += instruction.is_a_zero() ? 0 : 1; break;  // With RZ, a cvt.
      case kHmul2: ++halves_.multiplies; break;
      case kHfma2:
      case kHfma2Mma:
        // To spread work over the pipes, ptxas also uses these to load a constant, add or multiply.
        if (instruction.is_a_zero()) break;
        ++(instruction.is_c_zero()  ? halves_.multiplies
           : instruction.is_b_one() ? halves_.adds
                                    : halves_.fused);
        break;
      default: break;
    }
  }
}

MachineOperation decode_operation(uint64_t low, uint64_t high) {
  using enum AccessKind;
  const Encoding instruction{low, high};
  const uint32_t bytes = instruction.access_bytes();
  switch (instruction.operation()) {
    case kFadd: return {.arithmetic = "add", .bytes = 4};
    case kFmul: return {.arithmetic = "mul", .bytes = 4};
    case kFfma: return {.arithmetic = "fma", .bytes = 4};
    case kDadd: return {.arithmetic = "add", .bytes = 8};
    case kDmul: return {.arithmetic = "mul", .bytes = 8};
    case kDfma: return {.arithmetic = "fma", .bytes = 8};
    case kLd: return {"", kLoad, Space::kGeneric, bytes};
    case kLdg: return {"", kLoad, Space::kGlobal, bytes};
    case kLdl: return {"", kLoad, Space::kLocal, bytes};
    case kLds: return {"", kLoad, Space::kShared, bytes};
    case kSt: return {"", kStore, Space::kGeneric, bytes};
    case kStg: return {"", kStore, Space::kGlobal, bytes};
    case kStl: return {"", kStore, Space::kLocal, bytes};
    case kSts: return {"", kStore, Space::kShared, bytes};
    case kAtom:
    case kAtomCas: return {"", kAtomic, Space::kGeneric};
    case kAtoms:
    case kAtomsCas: return {"", kAtomic, Space::kShared};
    case kRed:
    case kAtomg:
    case kAtomgCas: return {"", kAtomic, Space::kGlobal};
    default: return {};
  }
}

std::vector<SharedAccess> shared_accesses(std::string_view cubin) {
  const std::vector<ElfSection> sections = read_elf_sections(cubin);
  std::vector<SharedAccess> accesses;
  for (const LineSequence& sequence : read_line_table(sections, ".nv_debug_line_sass").sequences) {
    if (sequence.section >= sections.size()) throw ImageError("a line table names no code");
    const std::string_view code = sections[sequence.section].bytes;
    for (auto row = sequence.rows.begin(); row != sequence.rows.end(); ++row) {
      const auto next = std::next(row);
      const uint64_t end = next == sequence.rows.end() ? sequence.end : next->address;
      for (uint64_t at = row->address; at < end; at += kInstructionBytes) {
        const auto instruction = read_at<Encoding>(code, at, "an instruction");
        if (instruction.operation() == kLds || instruction.operation() == kSts) {
          accesses.push_back({row->line, instruction.access_bytes()});
        }
      }
    }
  }
  return accesses;
}

}  // namespace ptxparse
