#include "injector/rewrite/rounding.h"

#include <algorithm>

#include "injector/checks/check.h"
#include "injector/rewrite/twin_module.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {

using namespace ptxparse;

std::vector<Fusion> keep_rounding(std::vector<Function>& copies, const Slice& slice,
                                  const Plan& plan, const TwinOptions& options) {
  std::vector<Fusion> fusions(copies.size());
  if (!options.fuses) {
    for (Function& function : copies) forbid_fusion(function);
    return fusions;
  }

  std::vector<Instruction*> doubtful;
  for (size_t i = 0; i < copies.size(); ++i) {
    // Code at a kernel's entry and exits does not affect how ptxas treats what lies between.
    const auto is_inside = [&](const Step& step) {
      return step.site.function == i && step.site.point != probes::AttachPoint::KernelEntry &&
             !step.site.ends_thread();
    };
    const auto has_code = [&](const auto& check) { return check->has_code_in(i); };
    if (std::ranges::none_of(plan.steps, is_inside) && std::ranges::none_of(plan.checks, has_code))
      continue;
    fusions[i] = find_fusion(slice.functions[i]);
    for (const size_t at : fusions[i].cross_block) {
      doubtful.push_back(&std::get<Instruction>(copies[i].body[at]));
    }
  }
  if (doubtful.empty()) return fusions;

  // If forbidding these fusions leaves the unprobed machine code as it was, none was made.
  const auto machine_code = [&] {
    return options.machine_code ? options.machine_code(unprobed_module(slice, copies))
                                : std::nullopt;
  };
  const std::optional<std::string> before = machine_code();
  for (Instruction* instruction : doubtful) forbid_fusion(*instruction);
  if (before && before == machine_code()) return fusions;

  throw Refusal(
      abi::Outcome::FusedArithmetic,
      std::string(doubtful.size() > 1 ? "this instruction or a later one" : "this instruction") +
          (before ? " is fused with one in another basic block"
                  : " may be fused with a distant one, and ptxas could not be asked"),
      doubtful.front()->position);
}

ProductCopies::ProductCopies(const KernelCode& code, size_t function, const Fusion& fusion,
                             BodyBuilder& out)
    : view_(code.sites.slice().functions[function]), out_(out) {
  if (std::ranges::none_of(code.by_function[function], &CompiledStep::reads_registers) &&
      std::ranges::none_of(code.plan.checks, &Check::reads_products))
    return;
  zero_ = code.state.register_of(kOpaqueZero);
  for (const size_t at : fusion.product_writers) {
    product_writers_.insert(at);
    for (const RegisterId id : RegisterUses(view_.symbols, *view_.instruction(at), at).written) {
      if (!copied_.insert(id).second) continue;
      const Variable& own = *view_.symbols.register_info(id).variable;
      Variable copy = make_register(own.type, name_of(id));
      copy.vector_width = own.vector_width;
      out.declare(std::move(copy));
    }
  }
}

Operand ProductCopies::readable(Operand operand, size_t statement) const {
  if (copied_.empty()) return operand;
  mutate_names(operand, [&](std::string& own, NameRole) {
    const RegisterId id = view_.symbols.register_id(own, statement);
    if (copied_.contains(id)) own = name_of(id);
  });
  return operand;
}

void ProductCopies::hide_operand(Instruction& product, size_t statement,
                                 Temporaries& temporaries) const {
  const std::vector<Operand>& originals = view_.instruction(statement)->operands;
  for (size_t i = 1; i < originals.size(); ++i) {
    const Symbol symbol = view_.symbols.resolve(originals[i].name, statement);
    if (symbol.kind != SymbolKind::kRegister) continue;
    const std::string bits = std::to_string(type_bits(symbol.variable->type));
    const Operand hidden = temporaries.take('b' + bits);
    out_.add("cvt.u" + bits + ".u32", {hidden, zero_});
    out_.add("xor.b" + bits, {hidden, hidden, product.operands[i]});
    product.operands[i] = hidden;
    return;
  }
}

void ProductCopies::before(size_t statement) const {
  if (!product_writers_.contains(statement)) return;
  Instruction copy = *view_.instruction(statement);
  for (Operand& operand : copy.operands) operand = readable(std::move(operand), statement);
  Temporaries temporaries(out_);
  if (gives_product(copy)) hide_operand(copy, statement, temporaries);
  out_.add(std::move(copy));
}

void ProductCopies::copy_write(const Operand& written, size_t statement,
                               const std::optional<Guard>& guard) const {
  const Symbol symbol = view_.symbols.resolve(written.name, statement);
  if (!copied_.contains(symbol.id)) return;
  const Variable& own = *symbol.variable;
  std::string opcode = "mov";
  if (own.vector_width > 1 && written.component.empty()) {
    opcode += ".v" + std::to_string(own.vector_width);
  }
  opcode += ".b" + std::to_string(type_bits(own.type));
  Instruction copy = make_instruction(opcode, {readable(written, statement), written});
  copy.guard = guard;
  out_.add(std::move(copy));
}

void ProductCopies::enter() const {
  for (const Variable& param : view_.function.params) copy_write(name(param.name), 0, std::nullopt);
}

void ProductCopies::after(size_t statement) const {
  const Instruction* instruction = view_.instruction(statement);
  if (copied_.empty() || instruction == nullptr || product_writers_.contains(statement)) return;
  for_each_write(*instruction, [&](const Operand& operand) {
    copy_write(operand, statement, instruction->guard);
  });
}

}  // namespace ptxprobe::injector
