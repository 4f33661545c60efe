// Loads, stores, atomics, asynchronous copies and fences.
#include <fmt/format.h>

#include <algorithm>

#include "lifter/rules/addresses.h"
#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

/// By the last letter of "LDG", "STS" or "ATOMS". Empty for a generic address.
std::string space_of(const Step& step) {
  const std::string_view mnemonic = step.instruction().mnemonic();
  if (mnemonic.ends_with('G') || mnemonic == "RED") return ".global";
  return mnemonic.ends_with('S') ? ".shared" : mnemonic.ends_with('L') ? ".local" : "";
}

Ptx access_address(const Step& step, size_t index) {
  const std::string space = space_of(step);
  if (space == ".shared") return shared_address(step, index);
  return space == ".local" ? local_address(step, index) : wide_address(step, index);
}

std::string scope_of(const Step& step) {
  return step.pick({{"SM", ".cta"}, {"CTA", ".cta"}, {"GPU", ".gpu"}, {"SYS", ".sys"}});
}

std::string prefetch_size(const Step& step) {
  return step.pick({{"LTC64B", ".L2::64B"}, {"LTC128B", ".L2::128B"}, {"LTC256B", ".L2::256B"}});
}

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
  for (RegisterId i = 0; i < count; i += is_wide ? 2 : 1) {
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

/// The second four registers get the lower addresses.
void load_32_bytes(Step& step) {
  Ptx words = step.result(1);
  for (const Ptx& word : step.result(0).elements) words.elements.push_back(word);
  step.effect("ld" + access_qualifiers(step) + ".v8.b32", {words, wide_address(step, 2)});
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

/// ".relaxed.gpu.global.add.u32" and the like.
std::string atomic_operation(const Step& step) {
  const std::string scope = space_of(step) == ".shared" ? ".cta" : scope_of(step);
  const std::string operation = step.pick({{"ADD", ".add"},
                                           {"POPC", ".add"},
                                           {"MIN", ".min"},
                                           {"MAX", ".max"},
                                           {"INC", ".inc"},
                                           {"DEC", ".dec"},
                                           {"AND", ".and"},
                                           {"OR", ".or"},
                                           {"XOR", ".xor"},
                                           {"EXCH", ".exch"}},
                                          ".cas");
  const bool is_arithmetic = operation == ".add" || operation == ".min" || operation == ".max" ||
                             operation == ".inc" || operation == ".dec";
  const std::string bits =
      std::string(is_arithmetic ? ".u" : ".b") + (step.has("64") ? "64" : "32");
  return ".relaxed" + scope + space_of(step) + operation +
         step.pick({{"S32", ".s32"},
                    {"S64", ".s64"},
                    {"F32", ".f32"},
                    {"F64", ".f64"},
                    {"F16x2", ".noftz.f16x2"},
                    {"BF16x2", ".noftz.bf16x2"}},
                   bits);
}

Width atomic_width(const Step& step) {
  return access_bytes(step.instruction()) == 8 ? Width::B64 : Width::B32;
}

/// The address at `index`, and the values that follow it.
PtxList atomic_operands(const Step& step, size_t index) {
  PtxList operands = {access_address(step, index)};
  while (++index < step.instruction().operands.size()) {
    const Operand& value = step.operand(index);
    operands.push_back(
        step.out.in_register(atomic_width(step) == Width::B64 ? step.wide(value) : step.word(value),
                             atomic_width(step)));
  }
  if (step.has("POPC")) operands.push_back(integer(1));
  return operands;
}

void reduce_memory(Step& step) {
  step.effect("red" + atomic_operation(step), atomic_operands(step, 0));
}

void atomic(Step& step) {
  const size_t result = step.operand(0).kind == Operand::Kind::Predicate ? 1 : 0;
  PtxList operands = atomic_operands(step, result + 1);
  operands.insert(operands.begin(),
                  step.lifting.registers.write(step.operand(result).reg, atomic_width(step)));
  step.effect("atom" + atomic_operation(step), std::move(operands));
  // The predicate says whether the hardware could do it. In PTX it always can.
  if (result == 1) step.set(0, "mov.pred", {integer(1)});
}

/// A compare-and-swap that gives 1 if it stored.
void try_to_swap(Step& step) {
  PtxList operands = atomic_operands(step, 1);
  const Ptx expected = operands[1];
  const Ptx old = step.out.variable(atomic_width(step)).written_lanes();
  operands.insert(operands.begin(), old);
  step.effect("atom" + atomic_operation(step), std::move(operands));
  const Ptx stored = step.out.test(step.has("64") ? "setp.eq.b64" : "setp.eq.b32", {old, expected});
  if (step.operand(0).kind == Operand::Kind::Predicate) return step.set(0, "mov.pred", {stored});
  step.emit(step.has("64") ? "selp.b64" : "selp.b32",
            {step.lifting.registers.write(step.operand(0).reg, atomic_width(step)), integer(1),
             integer(0), stored});
}

void test_space(Step& step) {
  const Ptx address = wide_address(step, 2);
  step.set(0, step.pick({{"S", "isspacep.shared"}, {"L", "isspacep.local"}}, "isspacep.global"),
           {step.out.b64("add.s64", {ptxparse::name(address.name), integer(address.value)})});
}

/// Where the predicate is false, it writes zeros. With `.ZFILL`, so it does for as many bytes at
/// the end as the global address lies above its alignment.
void copy_async(Step& step) {
  PtxBuffer& out = step.out;
  const int64_t bytes = access_bytes(step.instruction());
  PtxList operands = {shared_address(step, 0), wide_address(step, 1), integer(bytes)};
  if (step.has("ZFILL")) {
    const Ptx source =
        out.b64("add.s64", {ptxparse::name(operands[1].name), integer(operands[1].value)});
    const Ptx zeros = out.b32("and.b32", {out.word_of(source, false), integer(bytes - 1)});
    operands[1] = ptxparse::address(out.b64("and.b64", {source, integer(-bytes)}).name);
    operands.push_back(out.b32("selp.b32", {out.b32("sub.s32", {integer(bytes), zeros}), integer(0),
                                            step.predicate_register(2)}));
  } else if (!step.operand(2).is_true()) {
    operands.push_back(out.in_register(out.negation(step.predicate(2)), Width::Predicate));
  }
  step.effect((step.has("BYPASS") ? "cp.async.cg.shared.global" : "cp.async.ca.shared.global") +
                  prefetch_size(step),
              std::move(operands));
}

void commit_copies(Step& step) {
  const uint64_t scoreboard = step.instruction().high >> 46 & 7;
  if (scoreboard != 0) throw Unliftable("counts its copies on another scoreboard than SB0");
  step.effect("cp.async.commit_group");
}

/// Both kinds of copy count on SB0. Other waits are scheduling, which ptxas does anew.
void wait_for_scoreboard(Step& step) {
  if (step.operand(0).suffix != "SB0") return;
  const Ptx groups = integer(step.operand(1).value);
  if (step.lifting.has("LDGDEPBAR")) step.effect("cp.async.wait_group", {groups});
  if (!step.lifting.has("UTMACMDFLUSH")) return;
  const bool sees_writes = step.next() != nullptr && step.next()->opcode == "CCTL.IVALL";
  step.effect(sees_writes ? "cp.async.bulk.wait_group" : "cp.async.bulk.wait_group.read", {groups});
}

void fence(Step& step) {
  step.effect((step.has("SC") ? "fence.sc" : "fence.acq_rel") + scope_of(step));
}

/// Whether its PTX ends by emptying the L1 cache.
bool acquires(const Step& step) {
  const Instruction& instruction = step.instruction();
  const bool awaits_bulk_copies =
      instruction.opcode == "DEPBAR.LE" && step.operand(0).suffix == "SB0" &&
      step.lifting.has("UTMACMDFLUSH") && step.next()->opcode == "CCTL.IVALL";
  return awaits_bulk_copies || instruction.opcode == "UCGABAR_WAIT" ||
         (instruction.opcode.starts_with("MEMBAR") && !instruction.has("CTA"));
}

/// Empties the L1 cache, as the end of an acquire.
void invalidate_cache(Step& step) {
  for (NodeId id = step.node(); id-- > step.block().begin;) {
    const Instruction& earlier = step.lifting.program.instruction(id);
    if (acquires(step.earlier(id)) && step.lifting.values.guard_of(id) == step.lanes()) return;
    if (std::ranges::count(earlier.operands, Operand::Kind::Address, &Operand::kind) != 0) break;
  }
  step.effect("fence.acq_rel.gpu");
}

void prefetch(Step& step) {
  step.effect(step.has("PF1") ? "prefetch.global.L1" : "prefetch.global.L2",
              {wide_address(step, 0)});
}

void part_of_fence(Step&) {}

#define SIZE "[.U8|.S8|.U16|.S16|.64|.128]"
#define ORDER "[.STRONG.SM|.STRONG.GPU|.STRONG.SYS]"
#define ATOMIC_ORDER "{.STRONG.SM|.STRONG.GPU|.STRONG.SYS}"
#define PREFETCH "[.LTC64B|.LTC128B|.LTC256B]"
#define INTEGER_ATOMIC "{.ADD|.MIN|.MAX|.AND|.OR|.XOR}[.S32|.64|.S64]"
#define FLOAT_ATOMIC ".ADD{.F32.FTZ|.F64|.F16x2|.BF16x2}.RN"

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
    {"STG.E.ENL2.256",                                    "g 4 4",       store_32_bytes},
    {"{RED|REDG}.E" INTEGER_ATOMIC ATOMIC_ORDER,          "g v",         reduce_memory},
    {"{RED|REDG}.E{.INC|.DEC}" ATOMIC_ORDER,              "g v",         reduce_memory},
    {"{RED|REDG}.E" FLOAT_ATOMIC ATOMIC_ORDER,            "g v",         reduce_memory},
    {"{ATOM|ATOMG}.E" INTEGER_ATOMIC ATOMIC_ORDER,        "=p =v g v",   atomic},
    {"{ATOM|ATOMG}.E{.INC|.DEC|.EXCH|.EXCH.64}" ATOMIC_ORDER, "=p =v g v", atomic},
    {"{ATOM|ATOMG}.E" FLOAT_ATOMIC ATOMIC_ORDER,          "=p =v g v",   atomic},
    {"{ATOM|ATOMG}.E.CAS[.64]" ATOMIC_ORDER,              "=p =v g v v", atomic},
    {"ATOMS{.ADD|.MIN|.MAX|.MIN.S32|.MAX.S32|.AND|.OR|.XOR|.INC|.DEC|.EXCH|.EXCH.64}", "=v s v", atomic},
    {"ATOMS.CAS[.64]",                                    "=v s v v",    atomic},
    {"ATOMS.POPC.INC.32",                                 "=z s",        atomic},
    {"ATOMS.CAST.SPIN[.64]",                              "=v s v v",    try_to_swap},
    {"ATOMS.CAST.SPIN[.64]",                              "=p s v v",    try_to_swap},
    {"QSPC.E{.S|.L|.G}",                                  "=p =z g",     test_space},
    {"LDGSTS.E[.BYPASS]" PREFETCH "[.64|.128][.ZFILL]",   "s g p?",      copy_async},
    {"LDGDEPBAR",                                         "",            commit_copies},
    {"DEPBAR.LE",                                         "'SB #",       wait_for_scoreboard},
    {"DEPBAR",                                            "'{",          part_of_fence},
    {"MEMBAR{.SC|.ALL}{.CTA|.GPU|.SYS}",                  "",            fence},
    {"CCTL.IVALL",                                        "",            invalidate_cache},
    {"{ERRBAR|CGAERRBAR}",                                "",            part_of_fence},
    {"CCTL.E{.PF1|.PF2}",                                 "g",           prefetch},
};
// clang-format on

}  // namespace

std::span<const Form> memory_forms() { return kMemoryForms; }

}  // namespace ptxprobe::lifter
