// Branches, calls and exits.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "lifter/rules/lane_loops.h"
#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

const Node& node_of(const Step& step) { return step.lifting.program.node(step.node()); }

void jump(Step& step, const Ptx& condition) {
  step.effect("bra", {ptxparse::name(label_of(node_of(step).targets.at(0)))}, condition);
}

void branch(Step& step) { jump(step, step.predicate(0)); }

/// It is taken only if all lanes want that. On uniform predicates they agree.
void branch_uniformly(Step& step) {
  const Operand& guard = step.instruction().guard;
  if (step.operand(0).reg < kTrue) throw Unliftable("depends on each lane");
  if (guard.reg >= kTrue) return branch(step);
  PtxBuffer& out = step.out;
  const Ptx own = out.in_register(
      step.lifting.registers.read(step.lifting.values.before(step.node(), guard.reg), {}),
      Width::Predicate);
  const Ptx all = out.test("vote.sync.all.pred",
                           {guard.inverted ? out.negation(own) : own, active_lanes(step)});
  jump(step, out.both(all, step.predicate(0)));
}

/// It is taken if any lane wants that. Before a loop's start, ptxas puts rare paths behind one.
void branch_if_any(Step& step) {
  if (step.operand(0).reg <= kTrue || !step.instruction().guard.is_true())
    throw Unliftable("depends on each lane");
  branch(step);
}

void call_subroutine(Step& step) { jump(step, integer(1)); }

void return_to_caller(Step& step) {
  const std::optional<uint32_t> address = step.origin(step.operand(0)).constant;
  if (address && *address != step.lifting.program.instruction(node_of(step).targets.at(0)).offset) {
    throw Unliftable("does not return to its caller");
  }
  jump(step, integer(1));
}

/// The target comes from a table in bank 2, whose entries the cubin lists.
void branch_by_table(Step& step) {
  const ptxparse::CubinKernel& kernel = step.lifting.kernel;
  const std::vector<uint32_t>& offsets = kernel.jump_tables.at(step.instruction().offset);
  const std::string_view listed(reinterpret_cast<const char*>(offsets.data()),
                                sizeof(uint32_t) * offsets.size());
  ptxparse::TargetList list{.label = label_of(step.node()) + "_targets"};
  for (const NodeId target : node_of(step).targets) list.targets.push_back(label_of(target));

  Ptx index = integer(0);
  const std::optional<Step> load = step.maker(0);
  if (load && load->instruction().opcode.ends_with("LDC") && load->operand(1).bank == 2 &&
      kernel.literals.substr(std::min<size_t>(load->operand(1).value, kernel.literals.size()))
          .starts_with(listed)) {
    index = step.out.b32("shr.u32", {load->read_register(load->operand(1).reg), integer(2)});
  } else {
    for (size_t i = 1; i < offsets.size(); ++i) {
      const Ptx is_target = step.out.test("setp.eq.u32", {step.i32(0), integer(offsets[i])});
      index = step.out.b32("selp.b32", {integer(static_cast<int64_t>(i)), index, is_target});
    }
  }
  const Ptx label = ptxparse::name(list.label);
  step.out.add({std::move(list), true});
  step.effect("brx.idx", {step.out.in_register(index, Width::B32), label});
}

/// The offset in bank 4 that a function's address was loaded from.
std::optional<int64_t> address_slot(const Step& step) {
  const std::optional<Step> load = step.maker(0);
  if (!load || load->instruction().operands.size() < 2) return std::nullopt;
  const Operand& source = load->operand(1);
  if (source.kind != Operand::Kind::Constant || source.bank != 4 ||
      (!load->instruction().opcode.ends_with("LDC.64") &&
       copied_operand(load->instruction()) == nullptr)) {
    return std::nullopt;
  }
  const std::optional<uint32_t> index =
      load->origin({.kind = Operand::Kind::Register, .reg = source.reg}).constant;
  return index ? std::optional(source.value + *index) : std::nullopt;
}

/// Arguments are in registers from R4 on, those of 64 bits in even pairs.
void call_driver(Step& step) {
  struct Signature {
    std::string_view name;
    uint32_t result_bits;
    std::vector<uint32_t> argument_bits;
  };
  static const Signature kSignatures[] = {{"vprintf", 32, {64, 64}},
                                          {"malloc", 64, {64}},
                                          {"free", 0, {64}},
                                          {"__assertfail", 0, {64, 64, 32, 64, 64}}};
  const std::optional<int64_t> slot = address_slot(step);
  const Signature* callee = std::ranges::find(
      kSignatures, slot ? step.lifting.data.function_at(*slot) : "", &Signature::name);
  if (callee == std::end(kSignatures))
    throw Unliftable("calls through a pointer, or into other code");
  if (step.lanes().predicate) throw Unliftable("is a call with a guard");

  PtxBuffer& out = step.out;
  ptxparse::Function declaration{.linkage = ptxparse::Linkage::kExtern,
                                 .name = std::string(callee->name)};
  PtxList values;
  Operand source{.kind = Operand::Kind::Register, .reg = 4};
  for (const uint32_t bits : callee->argument_bits) {
    if (bits == 64) source.reg += source.reg % 2;
    values.push_back(bits == 64 ? step.wide(source) : step.word(source));
    source.reg += bits / 32;
  }
  const Ptx result = step.lifting.registers.write(4, Width::B64);
  const auto parameter = [&](std::vector<ptxparse::Variable>& list, uint32_t bits,
                             const std::string& name) {
    out.add({list.emplace_back(ptxparse::make_param(fmt::format("b{}", bits), name)), true});
    return ptxparse::name(name);
  };
  out.add({ptxparse::ScopeBegin(), true});
  PtxList arguments;
  for (size_t i = 0; i < values.size(); ++i) {
    const uint32_t bits = callee->argument_bits[i];
    arguments.push_back(parameter(declaration.params, bits, fmt::format("argument_{}", i)));
    out.add({ptxparse::make_instruction(fmt::format("st.param.b{}", bits),
                                        {ptxparse::address(arguments[i].name), values[i]}),
             true});
  }
  PtxList results;
  if (callee->result_bits != 0)
    results.push_back(parameter(declaration.returns, callee->result_bits, "result"));
  step.effect("call", ptxparse::make_call(callee->name, results, arguments).operands);
  if (results.empty()) {
    step.emit("mov.b64", {result, integer(0)});
  } else {
    step.emit(fmt::format("ld.param.u{}", callee->result_bits),
              {result, ptxparse::address("result")});
  }
  out.add({ptxparse::ScopeEnd(), true});
  step.lifting.data.declare(std::move(declaration));
  step.lifting.forget_lanes();
}

/// The address to which such a call returns. Only the callee would read it.
void return_address(Step& step) { step.set(0, "mov.b64", {integer(0)}); }

void exit_thread(Step& step) { step.effect("exit", {}, step.predicate(0)); }
void trap(Step& step) { step.effect("trap"); }

// clang-format off
constexpr Form kControlForms[] = {
    {"BRA",             "p? #",     branch,           Flow::Branch},
    {"BRA.U",           "p? #",     branch_uniformly, Flow::Branch},
    {"BRA.U.ANY",       "p #",      branch_if_any,    Flow::Branch},
    {"BRX[U]",          "r #",      branch_by_table,  Flow::JumpTable},
    {"CALL.REL.NOINC",  "#",        call_subroutine,  Flow::Call},
    {"RET.REL.NODEC",   "r #",      return_to_caller, Flow::Return},
    {"CALL.ABS.NOINC",  "r",        call_driver},
    {"LEPC",            "=l #?",    return_address},
    {"EXIT",            "p?",       exit_thread,      Flow::End},
    {"BPT.TRAP",        "#",        trap,             Flow::End},
};
// clang-format on

}  // namespace

std::span<const Form> control_forms() { return kControlForms; }

}  // namespace ptxprobe::lifter
