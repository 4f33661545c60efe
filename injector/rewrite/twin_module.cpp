#include "injector/rewrite/twin_module.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "injector/code/inliner.h"
#include "injector/lower/probe_compiler.h"
#include "ptxparse/facts.h"
#include "ptxparse/parser.h"
#include "runtime/abi/messages.h"

extern "C" const char ptxprobe_emit_ptx[];
extern "C" const char ptxprobe_flight_emit_ptx[];

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// The name that the statement calls, or null.
std::string* callee_of(Statement& statement) {
  auto* instruction = std::get_if<Instruction>(&statement);
  const auto call = instruction != nullptr ? call_parts(*instruction) : std::nullopt;
  return call ? &instruction->operands[call->callee_operand].name : nullptr;
}

/// Drops line information and the labels that only debug sections use, which would not hold for
/// the copy.
void strip_debug_information(Function& function) {
  std::unordered_set<std::string> used;
  for (const Statement& statement : function.body) {
    const auto* instruction = std::get_if<Instruction>(&statement);
    if (instruction != nullptr && is_branch(*instruction))
      used.emplace(branch_target(*instruction));
    if (const auto* list = std::get_if<TargetList>(&statement)) {
      used.insert(list->targets.begin(), list->targets.end());
    }
  }
  std::erase_if(function.body, [&](const Statement& statement) {
    const auto* label = std::get_if<Label>(&statement);
    return std::holds_alternative<Loc>(statement) ||
           (label != nullptr && !used.contains(label->name));
  });
}

Function declaration_of(const Function& function) {
  Function declaration{.linkage = function.linkage, .name = function.name};
  declaration.attributes = function.attributes;
  declaration.returns = function.returns;
  declaration.params = function.params;
  declaration.directives = function.directives;
  return declaration;
}

/// Callees are declared first, since they may call one another.
void add_functions(Module& module, std::vector<Function> functions,
                   Delivery delivery = Delivery::Buffered, bool has_emitter = false) {
  for (Function& function : functions) {
    strip_debug_information(function);
    has_emitter = has_emitter || link_emitter(module, function, delivery);
    if (function.is_kernel) continue;
    function.linkage = Linkage::kNone;
    module.items.emplace_back(declaration_of(function));
  }
  for (Function& function : functions) module.items.emplace_back(std::move(function));
}

Module header_of(const Slice& slice) {
  Module module{slice.module.version, slice.module.targets, slice.module.address_size};
  std::erase(module.targets, "debug");
  for (const Item& item : slice.module.items) {
    if (std::holds_alternative<Pragma>(item) || std::holds_alternative<UnknownDirective>(item)) {
      module.items.push_back(item);
    }
  }
  for (const Function* external : slice.externals) module.items.emplace_back(*external);
  return module;
}

Function read_emitter(const char* ptx) {
  Function own = *parse(ptx).find_function("ptxprobe_emit");
  own.name = kEmitFunction;
  own.linkage = Linkage::kNone;
  return own;
}

const Function& emitter(Delivery delivery) {
  if (delivery == Delivery::Immediate) {
    static const Function immediate = read_emitter(ptxprobe_flight_emit_ptx);
    return immediate;
  }
  static const Function buffered = read_emitter(ptxprobe_emit_ptx);
  return buffered;
}

bool calls_emitter(const Instruction& instruction) {
  const auto call = call_parts(instruction);
  return call && call->callee == kEmitFunction;
}

}  // namespace

std::vector<Function> copy_functions(const Slice& slice) {
  std::vector<Function> copies;
  for (const FunctionView& view : slice.functions) {
    Function& copy = copies.emplace_back(view.function);
    for (const auto& [at, callee] : view.calls) {
      *callee_of(copy.body[at]) = slice.functions[callee].function.name;
    }
  }
  return copies;
}

Module unprobed_module(const Slice& slice, std::vector<Function> functions) {
  Module module = header_of(slice);
  for (const Item& item : slice.module.items) {
    const auto* variable = std::get_if<Variable>(&item);
    const auto used =
        variable != nullptr ? slice.variables.find(variable->name) : slice.variables.end();
    if (used == slice.variables.end() || used->second != variable) continue;
    Variable copy = *variable;
    if (holds_addresses(copy)) copy.initializer.clear();  // It may name what the slice lacks.
    module.items.emplace_back(std::move(copy));
  }
  add_functions(module, std::move(functions));
  return module;
}

Module standalone_module(const Slice& slice, std::vector<Variable> variables,
                         std::vector<Function> functions, Delivery delivery) {
  Module module = header_of(slice);
  for (Variable& variable : variables) module.items.emplace_back(std::move(variable));
  functions.front().linkage = Linkage::kVisible;
  add_functions(module, std::move(functions), delivery);
  return module;
}

std::string append_clones(HostModule& host, std::vector<Function> functions) {
  Module& module = host.module();
  std::unordered_map<std::string, std::string> renamed;
  for (Function& function : functions) {
    // Each twin has its own clones of the callees, told apart by where it starts in the module.
    const std::string name =
        function.is_kernel
            ? abi::own_twin_name(function.name)
            : fmt::format("{}{}_{}", kGeneratedPrefix, module.items.size(),
                          function.name.substr(function.name.starts_with('%') ? 1 : 0));
    renamed[std::exchange(function.name, name)] = name;
  }
  for (Function& function : functions) {
    for (Statement& statement : function.body) {
      std::string* callee = callee_of(statement);
      if (callee != nullptr && renamed.contains(*callee)) *callee = renamed[*callee];
    }
  }
  std::string kernel = functions.front().name;
  add_functions(module, std::move(functions), Delivery::Buffered,
                host.index().find_function(kEmitFunction) != nullptr);
  return kernel;
}

bool link_emitter(Module& module, const Function& function, Delivery delivery) {
  if (!has_instruction(function, calls_emitter)) return false;
  module.items.emplace_back(emitter(delivery));
  return true;
}

void inline_emitter(Function& function, Delivery delivery) {
  Function body = emitter(delivery);
  lower_parameters(body);
  inline_calls(function, [&](const Instruction&, std::string_view callee) {
    return callee == kEmitFunction ? &body : nullptr;
  });
}

}  // namespace ptxprobe::injector
