#include "injector/analysis/slice.h"

#include <fmt/core.h>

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
  if (module.sm() < 20) {  // Floats round by other rules before that.
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  fmt::format("{} is older than sm_20; rebuild it for a newer target",
                              module.architecture()));
  }
  if (module.address_size != 64) {
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  "the module has 32-bit addresses; rebuild it with `.address_size 64`");
  }
}

/// Fills a slice by walking the call graph from the kernel.
struct Slicer {
  /// Queues the function if it is new, and returns its index in the slice.
  size_t reach(const Function& function) {
    const auto [entry, is_new] = indexes.try_emplace(&function, queue.size());
    if (is_new) queue.push_back(&function);
    return entry->second;
  }

  void visit(FunctionView& view) {
    for_each_name(view.function, [&](const std::string& name, NameRole) { avoid_clash(name); });
    for (const auto& [at, instruction] : view.instructions()) {
      slice.synchronises |= is_synchronising(instruction);
      slice.has_setmaxnreg |= instruction.opcode == "setmaxnreg";
      slice.exits_in_callee |= is_exit(instruction) && !view.function.is_kernel;
      const std::optional<CallParts> call = call_parts(instruction);
      if (call) visit_call(view, at, *call);
      for_each_name(instruction, [&](const std::string& name, NameRole) {
        if (!items.may_have(name)) return;
        const Variable* variable = items.find_variable(name);
        const bool is_function = !call && items.find_function(name) != nullptr;
        if ((variable == nullptr && !is_function) || view.symbols.resolve(name, at)) return;
        if (is_function) return note_pointer(instruction);
        slice.variables.emplace(name, variable);
      });
    }
  }

  void visit_call(FunctionView& view, size_t at, const CallParts& call) {
    const Function* callee = call.prototype.empty() ? items.find_function(call.callee) : nullptr;
    if (callee == nullptr) {
      note_pointer(*view.instruction(at));
    } else if (callee->is_definition) {
      view.calls.emplace(at, reach(*callee));
    } else if (std::ranges::count(slice.externals, callee) == 0) {
      slice.externals.push_back(callee);
    }
  }

  void note_pointer(const Instruction& instruction) {
    if (!slice.function_pointer) slice.function_pointer = instruction.position;
  }

  void avoid_clash(std::string_view name) {
    if (name.starts_with(kGeneratedPrefix)) {
      throw Refusal(abi::Outcome::UnsupportedPtx,
                    fmt::format("the name {} is reserved for probed code", name));
    }
    if (name.starts_with('%')) name.remove_prefix(1);
    // Lengthening the stem cannot make it a prefix of a name seen before.
    while (name.starts_with(slice.fresh_stem)) slice.fresh_stem += 'x';
  }

  Slice& slice;
  const ModuleIndex& items;
  std::unordered_map<const Function*, size_t> indexes;
  std::vector<const Function*> queue;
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

bool is_synchronising(const Instruction& instruction) {
  return instruction.opcode == "bar" || instruction.opcode == "barrier" ||
         instruction.opcode == "mbarrier" || instruction.has("sync");
}

void ModuleIndex::add(Places& places, const std::string& name, size_t place, bool replaces) {
  has_percent_ |= name.starts_with('%');
  const auto [entry, is_new] = places.try_emplace(name, place);
  if (!is_new && replaces) entry->second = place;
}

void ModuleIndex::catch_up() {
  std::vector<const Alias*> aliases;
  for (; seen_ < module_.items.size(); ++seen_) {
    const Item& item = module_.items[seen_];
    if (const auto* function = std::get_if<Function>(&item)) {
      add(functions_, function->name, seen_, function->is_definition);
    } else if (const auto* variable = std::get_if<Variable>(&item)) {
      add(variables_, variable->name, seen_, variable->linkage != Linkage::kExtern);
      if (variable->space == Space::kShared && variable->linkage == Linkage::kExtern) {
        dynamic_shared_.push_back(seen_);
      }
      if (!bank_offset_ && !variable->initializer.empty() &&
          names_constant(variable->initializer[0])) {
        bank_offset_ = seen_;
      }
    } else if (const auto* alias = std::get_if<Alias>(&item)) {
      aliases.push_back(alias);
    } else if (std::holds_alternative<FileDirective>(item)) {
      files_.items.push_back(item);
    }
  }
  for (const Alias* alias : aliases) {
    if (const auto target = functions_.find(alias->target); target != functions_.end()) {
      add(functions_, alias->name, target->second, true);
    } else {
      functions_.erase(alias->name);
    }
  }
}

bool ModuleIndex::names_constant(const Operand& initializer) const {
  const Variable* named =
      initializer.kind == OperandKind::kName ? find_variable(initializer.name) : nullptr;
  return (named != nullptr && named->space == Space::kConst) ||
         std::ranges::any_of(initializer.elements,
                             [&](const Operand& part) { return names_constant(part); });
}

Slice::Slice(const ModuleIndex& index, std::string_view kernel_name) : module(index.module()) {
  check_version(module);
  for (const size_t at : index.dynamic_shared_)
    dynamic_shared.push_back(&std::get<Variable>(module.items[at]));
  if (index.bank_offset_) bank_offset = &std::get<Variable>(module.items[*index.bank_offset_]);
  const Function* entry = index.find_function(kernel_name);
  if (entry == nullptr || !entry->is_kernel || !entry->is_definition) {
    throw Refusal(abi::Outcome::NoPtx, fmt::format("the PTX does not define {}", kernel_name));
  }
  Slicer slicer{*this, index};
  slicer.reach(*entry);
  while (functions.size() < slicer.queue.size()) {
    slicer.visit(functions.emplace_back(index.files_, *slicer.queue[functions.size()]));
  }
}

const Variable* Slice::find_variable(const FunctionView& view, const std::string& name,
                                     size_t statement) const {
  if (const Symbol symbol = view.symbols.resolve(name, statement)) return symbol.variable;
  const auto found = variables.find(name);
  return found == variables.end() ? nullptr : found->second;
}

const Instruction* find_crowded_vote(const Slice& slice) {
  constexpr int kPredicates = 7;
  for (const FunctionView& view : slice.functions) {
    std::vector<int> votes(view.cfg.size());
    for (const auto& [at, instruction] : view.instructions()) {
      if (instruction.opcode == "vote" && ++votes[view.cfg.block_of(at)] == kPredicates)
        return &instruction;
    }
  }
  return nullptr;
}

bool holds_addresses(const Variable& variable) {
  bool found = false;
  for_each_name(variable,
                [&](const std::string&, NameRole role) { found |= role == NameRole::kUse; });
  return found;
}

RegisterUses::RegisterUses(const SymbolTable& symbols, const Instruction& instruction, size_t at) {
  for_each_read(instruction,
                [&](const std::string& name) { read.push_back(symbols.register_id(name, at)); });
  for_each_write(instruction,
                 [&](const Operand& own) { written.push_back(symbols.register_id(own.name, at)); });
  std::erase(read, kNoRegister);
  std::erase(written, kNoRegister);
}

void note_reached_memory(const Slice& slice, abi::LaunchNeeds& needs) {
  // All of the module's, since another kernel may have left a pointer to any of them.
  for (const Variable* variable : items_of<Variable>(slice.module)) {
    if (variable->space == Space::kGlobal || variable->space == Space::kConst) {
      needs.variables.push_back(variable->name);
    }
  }
  for (const Function* function : items_of<Function>(slice.module)) {
    needs.uses_heap |= function->name == "malloc" || function->name == "free";
  }
  needs.uses_driver_memory = slice.has(finds_driver_memory);
}

}  // namespace ptxprobe::injector
