#include "injector/checks/check_code.h"

#include "ptxparse/parser.h"

extern "C" const char ptxprobe_checks_ptx[];

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

SnippetArg fact_arg(const Plan& plan, size_t offset, uint32_t bytes) {
  return {ArgKind::Context, 0, static_cast<uint32_t>(plan.check_facts_offset() + offset), bytes};
}

constexpr SnippetArg kLaunchArg{ArgKind::Context, 0, offsetof(abi::LaunchContext, launch), 8};

/// They are numbered after those of the spec and of its regions.
SnippetArg variable_arg(CheckVariable which) {
  constexpr uint32_t kFirst = probes::kMaxVariables + probes::kMaxProbes;
  return {ArgKind::Variable, kFirst + static_cast<uint32_t>(which)};
}

}  // namespace

void require_check_state(const Plan& plan, ThreadState& state) {
  if (plan.checks.empty()) return;
  constexpr size_t kNarrow = offsetof(abi::CheckFacts, table_size);
  for (size_t offset = 0; offset < sizeof(abi::CheckFacts); offset += offset < kNarrow ? 8 : 4)
    state.require(fact_arg(plan, offset, offset < kNarrow ? 8 : 4));
  state.require(kLaunchArg);
  state.require(kOpaqueZero);
  for (const CheckVariable which : {CheckVariable::SharedWindow, CheckVariable::Shadow,
                                    CheckVariable::Barriers, CheckVariable::WarpState})
    state.require(variable_arg(which));
}

const Function* find_check_function(std::string_view name) {
  static const Module all = [] {
    Module module = parse(ptxprobe_checks_ptx);
    for (Item& item : module.items) {
      if (auto* function = std::get_if<Function>(&item)) {
        function->name.insert(0, "__");
        function->linkage = Linkage::kNone;
      }
    }
    return module;
  }();
  return name.starts_with(kGeneratedPrefix) ? all.find_function(name) : nullptr;
}

CheckCode::CheckCode(const FunctionContext& function_context, size_t function_index,
                     const Fusion& function_fusion, uint32_t check)
    : CodeWriter(function_context.out),
      context(function_context),
      function(function_index),
      fusion(function_fusion),
      check_(check),
      placement_(view, fusion.pairs, true) {}

Operand CheckCode::guard_of(const Instruction& instruction) {
  if (!instruction.guard) return test("mov.pred", {integer(1)});
  return test(instruction.guard->negated ? "not.pred" : "mov.pred",
              {name(instruction.guard->predicate)});
}

Operand CheckCode::address_of(size_t statement, size_t operand) {
  const Operand& place = view.instruction(statement)->operands[operand];
  if (place.kind == OperandKind::kElement) return b64("mov.u64", {place});
  if (place.name.empty()) return b64("mov.u64", {integer(place.value)});
  Operand base = name(place.name);
  base.component = place.component;
  const uint32_t bits = view.register_bits(base, statement);
  if (bits == 0 || bits == 64)
    return b64("add.s64", {b64("mov.u64", {base}), integer(place.value)});
  const Operand word = bits == 32 ? base : b32("cvt.u32.u" + std::to_string(bits), {base});
  return b64("cvt.u64.u32", {b32("add.s32", {word, integer(place.value)})});
}

Operand CheckCode::size_of(const CodeSite& site) {
  const std::optional<size_t> operand = site.size_operand();
  if (!operand) return integer(site.access->matrix_rows != 0 ? 16 : site.access->bytes);
  const Operand& size = site.instruction->operands[*operand];
  const uint32_t bits = view.register_bits(size, site.origin);
  if (bits == 0) return size;
  if (bits != 1) return b32(bits == 32 ? "mov.b32" : "cvt.u32.u" + std::to_string(bits), {size});
  const Operand whole = integer(site.copy->lane_bytes);  // The predicate says to read nothing.
  return b32("selp.b32", {size.negated ? whole : integer(0), size.negated ? integer(0) : whole,
                          name(size.name)});
}

size_t CheckCode::outside_carry(size_t point) const {
  while (point < view.function.body.size() && view.liveness().carry_live_before(point)) {
    const Instruction* instruction = view.instruction(point);
    if (instruction != nullptr && is_terminator(*instruction)) {
      throw Refusal(abi::Outcome::UnsupportedPtx, "the carry flag is live across a branch",
                    instruction->position);
    }
    ++point;
  }
  return point;
}

size_t CheckCode::safe_point(size_t point) const {
  for (size_t before = SIZE_MAX; std::exchange(before, point) != point;) {
    for (const Span& span : fusion.pairs) {
      if (span.first < point && point <= span.last) point = span.last + 1;
    }
    point = outside_carry(placement_.sink(point, false));
  }
  return point;
}

size_t CheckCode::fast_point(size_t point) const {
  for (size_t before = SIZE_MAX; std::exchange(before, point) != point;)
    point = outside_carry(placement_.sink(point, true));
  return point;
}

Operand CheckCode::fact(size_t offset, uint32_t bytes) const {
  return context.code.state.register_of(fact_arg(context.code.plan, offset, bytes));
}

Operand CheckCode::scratch() const {
  const auto kind = static_cast<size_t>(context.code.plan.table.checks[check_].check);
  return fact(offsetof(abi::CheckFacts, scratch) + 8 * kind, 8);
}

Operand CheckCode::launch() const { return context.code.state.register_of(kLaunchArg); }

Operand CheckCode::variable(CheckVariable which) const {
  return context.code.state.register_of(variable_arg(which));
}

Operand CheckCode::extent_member(uint32_t index, size_t member) const {
  const size_t offset = context.code.plan.check_facts_offset() + sizeof(abi::CheckFacts) +
                        index * sizeof(abi::Extent) + member;
  return address(context.code.state.context_parameter().name, static_cast<int64_t>(offset));
}

Operand CheckCode::in_request(size_t offset) {
  if (request_.empty()) {
    request_ = context.out.fresh_name("check" + std::to_string(check_));
    context.out.declare(make_bytes(Space::kLocal, request_, sizeof(abi::CheckRequest), 8));
  }
  return address(request_, static_cast<int64_t>(offset));
}

void CheckCode::prepare_request(const Operands& words) {
  using abi::CheckFacts;
  using abi::CheckRequest;
  const auto put = [&](size_t offset, const Operand& value) {
    add("st.local.u64", {in_request(offset), value});
  };
  const auto own_part = [&](size_t member, size_t slot_bytes) {
    return b64("add.s64",
               {fact(member, 8), unsigned_integer(slot_bytes * abi::kReportSlots * check_)});
  };
  put(offsetof(CheckRequest, tallies), own_part(offsetof(CheckFacts, tallies), sizeof(abi::Tally)));
  put(offsetof(CheckRequest, reports),
      own_part(offsetof(CheckFacts, reports), sizeof(abi::Report)));
  put(offsetof(CheckRequest, buffers), fact(offsetof(CheckFacts, buffers), 8));
  put(offsetof(CheckRequest, launch), launch());
  put(offsetof(CheckRequest, scratch), scratch());
  for (size_t i = 0; i < words.size(); ++i) set_request_word(i, words[i]);
}

void CheckCode::set_request_word(size_t index, const Operand& value) {
  add("st.local.u64", {in_request(offsetof(abi::CheckRequest, words) + 8 * index),
                       value.kind == OperandKind::kName ? value : b64("mov.u64", {value})});
}

void CheckCode::call(std::string_view callee, Operands arguments, Operands results) {
  arguments.insert(arguments.begin(), b32("mov.u32", {name(in_request(0).name)}));
  call_generated(callee, std::move(arguments), std::move(results));
}

}  // namespace ptxprobe::injector
