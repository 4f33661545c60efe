#include "injector/checks/shared_window.h"

namespace ptxprobe::injector {

using namespace ptxparse;

std::optional<std::vector<const Variable*>> shared_variables(const Slice& slice) {
  std::vector<const Variable*> found;
  for (const auto& [name, variable] : slice.variables) {
    if (variable->space == Space::kShared) found.push_back(variable);
  }
  std::ranges::sort(found, {}, &Variable::name);
  for (const FunctionView& view : slice.functions) {
    for (size_t at = 0; at < view.function.body.size(); ++at) {
      const auto* variable = std::get_if<Variable>(&view.function.body[at]);
      if (variable == nullptr || variable->space != Space::kShared) continue;
      if (!view.function.is_kernel || at > first_code_point(view)) return std::nullopt;
      found.push_back(variable);
    }
  }
  return found;
}

size_t first_code_point(const FunctionView& view) {
  const std::vector<Statement>& body = view.function.body;
  const auto is_code = [](const Statement& own) {
    return std::holds_alternative<Instruction>(own) || std::holds_alternative<ScopeBegin>(own);
  };
  const size_t first = std::ranges::find_if(body, is_code) - body.begin();
  // Nothing that runs once may come after a label that is branched to.
  const BasicBlock& entry = view.cfg.block(0);
  return entry.predecessors.empty() ? std::min(first, entry.end) : 0;
}

Operand bytes_of_variable(CheckCode& code, const Variable& variable) {
  const bool is_dynamic = variable.space == Space::kShared && variable.linkage == Linkage::kExtern;
  return code.b32("mov.u32", {is_dynamic ? name("%dynamic_smem_size")
                                         : unsigned_integer(variable.byte_size())});
}

void find_shared_window(CheckCode& code, const std::vector<const Variable*>& variables) {
  Operand first = integer(variables.empty() ? 0 : INT32_MAX);
  Operand last = integer(0);
  for (const Variable* variable : variables) {
    const Operand begin = code.b32("mov.u32", {name(variable->name)});
    first = code.b32("min.u32", {begin, first});
    last = code.b32("max.u32",
                    {code.b32("add.u32", {begin, bytes_of_variable(code, *variable)}), last});
  }
  // Lifted code has one variable for the static part, and reaches the dynamic part behind it.
  if (!variables.empty() &&
      std::ranges::count(variables, Linkage::kExtern, &Variable::linkage) == 0)
    last = code.b32("add.u32", {last, code.b32("mov.u32", {name("%dynamic_smem_size")})});
  code.add("mov.b64", {code.variable(CheckVariable::SharedWindow),
                       code.pair(first, code.b32("sub.u32", {last, first}))});
}

std::vector<size_t> shared_operands(const CodeSite& site) {
  const bool is_shared = site.space == Space::kShared;
  if (site.access && (is_shared || site.space == Space::kGeneric)) return {site.access->address};
  if (!site.copy || !site.copy->address) return {};
  if (is_shared) return {site.copy->shared_address, *site.copy->address};
  return {site.copy->shared_address};
}

}  // namespace ptxprobe::injector
