// Loads and stores.
#include <fmt/format.h>

#include <algorithm>

#include "lifter/rules/addresses.h"
#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

/// Machine code does not say whether a shared access was volatile, so all are.
std::string access_qualifiers(const Step& step) {
  const std::string space = space_of(step);
  const std::string order = space == ".shared"   ? ".volatile"
                            : step.has("STRONG") ? ".relaxed" + scope_of(step)
                                                 : "";
  return order + space + step.pick({{"CONSTANT", ".nc"}}) +
         step.pick({{"EF", ".L1::evict_first"},
                    {"EL", ".L1::evict_last"},
                    {"EU", ".L1::evict_unchanged"},
                    {"NA", ".L1::no_allocate"},
                    {"LU", ".lu"}}) +
         prefetch_size(step);
}

std::string narrow_type(const Step& step) {
  return step.pick({{"U8", ".u8"}, {"S8", ".s8"}, {"U16", ".u16"}, {"S16", ".s16"}}, ".b32");
}

/// The type suffix and the operand for these elements.
std::pair<std::string, Ptx> as_access(const Step& step, PtxList elements, bool is_wide) {
  const std::string type = is_wide ? ".b64" : narrow_type(step);
  if (elements.size() == 1) return {type, elements[0]};
  return {fmt::format(".v{}{}", elements.size(), type), ptxparse::vector_of(std::move(elements))};
}

/// As 64-bit numbers if that is how all of it is used.
std::pair<std::string, Ptx> loaded_registers(Step& step, RegisterId first, uint32_t count) {
  bool is_wide = count > 1 && first != kZero;
  for (RegisterId i = 0; is_wide && i < count; i += 2) {
    is_wide = step.lifting.registers.is_wide(step.lifting.values.after(step.node(), first + i));
  }
  PtxList elements;
  for (uint32_t i = 0; i < count; i += is_wide ? 2 : 1) {
    elements.push_back(step.lifting.registers.write(first == kZero ? kZero : first + i,
                                                    is_wide ? Width::B64 : Width::B32));
  }
  return as_access(step, std::move(elements), is_wide);
}

void load(Step& step) {
  const auto [type, registers] =
      loaded_registers(step, step.operand(0).reg, result_of(step.instruction(), 0).count);
  step.effect("ld" + access_qualifiers(step) + type, {registers, access_address(step, 1)});
}

/// The second operand gets the four lower words, and the first the others. A mask may choose among
/// them, and the chosen ones go to consecutive registers.
void load_32_bytes(Step& step) {
  const int64_t mask = step.instruction().operands.size() > 3 ? step.operand(3).value : 0xff;
  PtxList words;
  for (const size_t half : {0, 1}) {
    const int64_t chosen = mask >> 4 * half & 0xf;
    RegisterId next = step.operand(1 - half).reg;
    if (chosen == 0 && next != kZero) throw Unliftable("names a register that it does not load");
    for (uint32_t i = 0; i < 4; ++i) {
      const bool is_kept = (chosen >> i & 1) != 0 && next != kZero;
      words.push_back(step.lifting.registers.write(is_kept ? next++ : kZero, Width::B32));
    }
  }
  step.effect("ld" + access_qualifiers(step) + ".v8.b32",
              {ptxparse::vector_of(std::move(words)), wide_address(step, 2)});
}

void store_32_bytes(Step& step) {
  Ptx words = step.vector(1, 4);
  for (const Ptx& word : step.vector(2, 4).elements) words.elements.push_back(word);
  step.effect("st" + access_qualifiers(step) + ".v8.b32", {wide_address(step, 0), words});
}

void store(Step& step) {
  Registers& registers = step.lifting.registers;
  const Operand& source = step.operand(1);
  const uint32_t count = std::max(access_bytes(step.instruction()) / 4, 1U);
  bool is_wide = count > 1;
  for (uint32_t i = 0; is_wide && i < count; i += 2)
    is_wide = registers.is_half(step.origin(source, i + 1).value);
  PtxList elements;
  for (uint32_t i = 0; i < count; i += is_wide ? 2 : 1) {
    elements.push_back(is_wide ? registers.read_pair(step.origin(source, i),
                                                     step.origin(source, i + 1), step.lanes())
                               : step.out.in_register(step.word(source, i), Width::B32));
  }
  // Given a wider register that holds a float, ptxas 13.0 converts it to an integer.
  if (access_bytes(step.instruction()) < 4) elements[0] = step.out.half_of(elements[0], false);
  const auto [type, values] = as_access(step, std::move(elements), is_wide);
  step.effect("st" + access_qualifiers(step) + type, {access_address(step, 0), values});
}

/// From sm_100 on, the driver keeps some words twice, for two sizes of cluster. PTX's special
/// registers make that choice again.
bool chooses_by_cluster_size(const Step& step, const Operand& index) {
  const std::optional<NodeId> node = step.lifting.values.maker(step.origin(index), step.lanes());
  if (!node || step.earlier(*node).instruction().opcode != "IMAD") return false;
  const Step product = step.earlier(*node);
  const std::optional<Step> size = product.maker(1);
  return size && size->instruction().operands.back().suffix == "SR_CgaSize" &&
         product.operand(2).is_integer(-0xa0) && product.operand(3).is_zero();
}

/// At most 8 bytes, to the registers from `first` on.
void load_constant_part(Step& step, RegisterId first, int64_t offset, uint32_t bytes) {
  KernelData& data = step.lifting.data;
  Registers& registers = step.lifting.registers;
  const Operand& source = step.operand(1);
  const Operand index{.kind = Operand::Kind::Register, .reg = source.reg};
  const std::optional<uint32_t> fixed =
      chooses_by_cluster_size(step, index) ? 0 : step.origin(index).constant;
  offset += static_cast<int32_t>(fixed.value_or(0));
  const auto place = fixed ? data.place(source.bank, offset, bytes)
                           : data.indexed_place(source.bank, offset, step.word(index));
  if (place && bytes == 8 && place->space == "param")
    return step.emit("ld.param.b64", {registers.write(first, Width::B64), place->address});
  if (place) {
    const auto [type, loaded] = loaded_registers(step, first, std::max(bytes / 4, 1U));
    return step.emit("ld." + place->space + type, {loaded, place->address});
  }
  if (bytes < 8) {
    const Ptx value =
        step.out.in_register(data.word(source.bank, offset, bytes, step.instruction()), Width::B32);
    return step.set(
        0, step.has("S8") || step.has("S16") ? "cvt.s32" + narrow_type(step) : "mov.b32", {value});
  }
  if (first == kZero || registers.is_wide(step.lifting.values.after(step.node(), first))) {
    const Ptx value = data.wide(source.bank, offset, step.instruction());
    return step.emit("mov.b64", {registers.write(first, Width::B64), value});
  }
  for (const RegisterId i : {0, 1}) {  // One of them may be unknown and unused.
    const Ptx value = data.word(source.bank, offset + 4L * i, 4, step.instruction());
    step.emit("mov.b32", {registers.write(first + i, Width::B32), value});
  }
}

void load_constant(Step& step) {
  const uint32_t bytes = access_bytes(step.instruction());
  const RegisterId first = step.operand(0).reg;
  for (uint32_t done = 0; done < bytes; done += 8)
    load_constant_part(step, first == kZero ? kZero : first + done / 4,
                       step.operand(1).value + done, std::min(bytes, 8U));
}

void test_space(Step& step) {
  const Ptx address = wide_address(step, 2);
  step.set(0, step.pick({{"S", "isspacep.shared"}, {"L", "isspacep.local"}}, "isspacep.global"),
           {step.out.b64("add.s64", {ptxparse::name(address.name), integer(address.value)})});
}

void prefetch(Step& step) {
  step.effect(step.has("PF1") ? "prefetch.global.L1" : "prefetch.global.L2",
              {wide_address(step, 0)});
}

#define SIZE "[.U8|.S8|.U16|.S16|.64|.128]"
#define ORDER "[.STRONG.SM|.STRONG.GPU|.STRONG.SYS]"
#define PREFETCH "[.LTC64B|.LTC128B|.LTC256B]"

// clang-format off
constexpr Form kMemoryForms[] = {
    {"LDG.E[.EF|.EL|.EU|.NA]" PREFETCH SIZE ORDER,        "=v g",        load},
    {"LDG.E[.EF|.EL|.EU|.NA]" PREFETCH SIZE ".CONSTANT",  "=v g",        load},
    {"LD.E" SIZE ORDER,                                   "=v g",        load},
    {"LDS" SIZE,                                          "=v s",        load},
    {"LDL[.LU]" SIZE,                                     "=v s",        load},
    {"STG.E[.EF|.EL|.EU|.NA]" SIZE ORDER,                 "g v",         store},
    {"ST.E" SIZE ORDER,                                   "g v",         store},
    {"{STS|STL}" SIZE,                                    "s v",         store},
    {"{LDC|ULDC|LDCU}[.U8|.S8|.U16|.S16|.64]",            "=v c",        load_constant},
    {"LDCU.128",                                          "=v c",        load_constant},
    {"LDG.E.ENL2.256[.CONSTANT]",                         "=4 =4 g",     load_32_bytes},
    {"LDG.E.ENL2.256[.CONSTANT]",                         "=y =x g #",   load_32_bytes},
    {"STG.E.ENL2.256",                                    "g 4 4",       store_32_bytes},
    {"QSPC.E{.S|.L|.G}",                                  "=p =z g",     test_space},
    {"CCTL.E{.PF1|.PF2}",                                 "g",           prefetch},
};
// clang-format on

}  // namespace

std::span<const Form> memory_forms() { return kMemoryForms; }

}  // namespace ptxprobe::lifter
