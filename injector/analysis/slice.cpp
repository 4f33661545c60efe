#include "injector/analysis/slice.h"

#include <fmt/core.h>

#include <algorithm>

#include "injector/refusal.h"
#include "ptxparse/facts.h"
#include "ptxparse/names.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

void check_version(const Module& module) {
  if (module.version < Version{6, 0}) {
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  fmt::format("PTX {}.{} is older than 6.0; rebuild it with CUDA 9 or later",
                              module.version.major, module.version.minor));
  }
  if (module.sm() < 20) {  // Its floats round by other rules.
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  fmt::format("{} is older than sm_20; rebuild it for a newer target",
                              module.architecture()));
  }
  if (module.address_size != 64) {
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  "the module has 32-bit addresses; rebuild it with `.address_size 64`");
  }
}

bool waits_for_lanes(const Instruction& instruction) {
  return instruction.opcode == "bar" || instruction.opcode == "barrier" ||
         instruction.opcode == "mbarrier" || instruction.has("sync");
}

/// Walks the call graph from the kernel.
class Slicer {
 public:
  Slicer(Slice& slice, const ModuleIndex& items) : slice_(slice), items_(items) {}

  void run(std::string_view kernel_name) {
    const Function* kernel = items_.find_function(kernel_name);
    if (kernel == nullptr || !kernel->is_kernel || !kernel->is_definition) {
      throw Refusal(abi::Outcome::NoPtx, fmt::format("the PTX does not define {}", kernel_name));
    }
    reach(*kernel);
    for (size_t i = 0; i < order_.size(); ++i) {  // It grows meanwhile.
      visit(slice_.functions.emplace_back(items_.files(), *order_[i]));
    }
  }

 private:
  size_t reach(const Function& function) {
    const auto [entry, is_new] = index_.try_emplace(&function, order_.size());
    if (is_new) order_.push_back(&function);
    return entry->second;
  }

  void visit(FunctionView& view) {
    for_each_name(view.function, [&](const std::string& name, NameRole) { avoid(name); });
    for (const auto& [at, instruction] : view.instructions()) {
      slice_.synchronises |= waits_for_lanes(instruction);
      slice_.has_setmaxnreg |= instruction.opcode == "setmaxnreg";
      slice_.exits_in_callee |= is_exit(instruction) && !view.function.is_kernel;
      const std::optional<CallParts> call = call_parts(instruction);
      if (call) visit_call(view, at, *call);
      for_each_name(instruction, [&](const std::string& name, NameRole) {
        if (!items_.may_have(name)) return;
        const Variable* variable = items_.find_variable(name);
        const bool is_function = !call && items_.find_function(name) != nullptr;
        if ((variable == nullptr && !is_function) || view.symbols.resolve(name, at)) return;
        if (is_function) {
          note_pointer(instruction);
        } else {
          slice_.variables.emplace(name, variable);
        }
      });
    }
  }

  void visit_call(FunctionView& view, size_t at, const CallParts& call) {
    const Function* callee = call.prototype.empty() ? items_.find_function(call.callee) : nullptr;
    if (callee == nullptr) {
      note_pointer(*view.instruction(at));
    } else if (callee->is_definition) {
      view.calls.emplace(at, reach(*callee));
    } else if (std::ranges::find(slice_.externals, callee) == slice_.externals.end()) {
      slice_.externals.push_back(callee);
    }
  }

  void note_pointer(const Instruction& instruction) {
    if (!slice_.function_pointer) slice_.function_pointer = instruction.position;
  }

  void avoid(std::string_view name) {
    if (name.starts_with(kGeneratedPrefix)) {
      throw Refusal(abi::Outcome::UnsupportedPtx,
                    fmt::format("the name {} is reserved for probed code", name));
    }
    if (name.starts_with('%')) name.remove_prefix(1);
    // A longer stem is no prefix of the names seen before either.
    while (name.starts_with(slice_.fresh_stem)) slice_.fresh_stem += 'x';
  }

  Slice& slice_;
  const ModuleIndex& items_;
  std::unordered_map<const Function*, size_t> index_;
  std::vector<const Function*> order_;
};

/// A `__grid_constant__` parameter's generic address is in the global window, and `grid.sync()`
/// finds the driver's workspace in `%envreg`s.
bool finds_driver_memory(const Instruction& instruction) {
  const auto is_environment = [](const Operand& operand) {
    return operand.name.starts_with("%envreg");
  };
  return (instruction.opcode == "cvta" &&
          instruction.full_opcode().find(".param") != std::string::npos) ||
         std::ranges::any_of(instruction.operands, is_environment);
}

}  // namespace

Slice::Slice(const ModuleIndex& index, std::string_view kernel_name)
    : module(index.module()),
      dynamic_shared(index.dynamic_shared()),
      bank_offset(index.bank_offset()) {
  check_version(module);
  Slicer(*this, index).run(kernel_name);
}

const Variable* Slice::find_variable(const FunctionView& view, const std::string& name,
                                     size_t statement) const {
  if (const Symbol symbol = view.symbols.resolve(name, statement)) return symbol.variable;
  const auto found = variables.find(name);
  return found == variables.end() ? nullptr : found->second;
}

bool holds_addresses(const Variable& variable) {
  bool found = false;
  for_each_name(variable,
                [&](const std::string&, NameRole role) { found |= role == NameRole::kUse; });
  return found;
}

void note_reached_memory(const Slice& slice, abi::LaunchNeeds& needs) {
  // All of the module's, since another kernel may have left a pointer to any of them.
  for (const Item& item : slice.module.items) {
    if (const auto* variable = std::get_if<Variable>(&item)) {
      if (variable->space == Space::kGlobal || variable->space == Space::kConst) {
        needs.variables.push_back(variable->name);
      }
    } else if (const auto* function = std::get_if<Function>(&item)) {
      needs.uses_heap |= function->name == "malloc" || function->name == "free";
    }
  }
  needs.uses_driver_memory = slice.has(finds_driver_memory);
}

}  // namespace ptxprobe::injector
