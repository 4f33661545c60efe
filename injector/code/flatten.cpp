#include <fmt/core.h>
#include <llvm/Demangle/Demangle.h>

#include <algorithm>
#include <map>
#include <set>

#include "injector/analysis/fusion.h"
#include "injector/code/compile.h"
#include "injector/code/inliner.h"
#include "ptxparse/builder.h"
#include "ptxparse/names.h"
#include "ptxparse/symbols.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Without parameters, and without scopes, some of which NVRTC makes up.
std::string source_name(std::string_view symbol) {
  std::string name = llvm::demangle(symbol);
  for (size_t scope = 0; (scope = name.find(")::")) != std::string::npos;) name.erase(0, scope + 3);
  name = name.substr(0, name.find_first_of("(<"));
  return name.substr(name.find_last_of(": ") + 1);
}

std::optional<uint32_t> code_file_index(const Module& module) {
  for (const Item& item : module.items) {
    const auto* file = std::get_if<FileDirective>(&item);
    if (file != nullptr && file->path == kCodeFile) return file->index;
  }
  return std::nullopt;
}

/// Gives each instruction the position of its innermost frame in the code, and drops the `.loc`s.
void move_locations_to_positions(Function& function, std::optional<uint32_t> code_file,
                                 Position place) {
  std::map<SourcePoint, Position> places;  // `inlined_at` names a point that came before.
  for (Statement& statement : function.body) {
    if (const auto* loc = std::get_if<Loc>(&statement)) {
      if (loc->point.file == code_file && loc->point.line != 0) {
        place = {loc->point.line, std::max(loc->point.column, 1U)};
      } else if (loc->inlined_at && places.contains(*loc->inlined_at)) {
        place = places[*loc->inlined_at];
      }
      places[loc->point] = place;
    } else if (auto* instruction = std::get_if<Instruction>(&statement)) {
      instruction->position = place;
    }
  }
  // Other pragmas are hints that older versions of PTX reject.
  std::erase_if(function.body, [](const Statement& statement) {
    const auto* pragma = std::get_if<Pragma>(&statement);
    return std::holds_alternative<Loc>(statement) ||
           (pragma != nullptr && pragma->strings != std::vector<std::string>{"nounroll"});
  });
}

probes::CodeError external_call(std::string_view callee, Position place) {
  if (callee == "vprintf") {
    return error_at(place, "a probe's code cannot call printf", "return the value, and capture it");
  }
  if (callee == "__assertfail") {
    return error_at(place, "a probe's code cannot use assert, which would end the program",
                    "return the condition, and test it in `when`");
  }
  if (callee == "malloc" || callee == "free") {
    return error_at(place, fmt::format("a probe's code cannot call {}", callee),
                    "the heap is the program's; use a local array");
  }
  return error_at(place, fmt::format("'{}' is called but not defined", source_name(callee)),
                  "a probe's code cannot call the program's functions");
}

probes::CodeError indirect_call(Position place) {
  return error_at(place, "a probe's code cannot use function pointers or virtual functions",
                  "call the function by its name");
}

class CallFlattener {
 public:
  explicit CallFlattener(const Module& module)
      : module_(module), code_file_(code_file_index(module)) {}

  /// Instructions with no place in the code get `place`.
  const Function& flat(const Function& original, Position place) {
    if (const auto found = done_.find(original.name); found != done_.end()) return found->second;
    Function function = original;
    move_locations_to_positions(function, code_file_, place);
    open_.insert(original.name);
    inline_calls(function, [&](const Instruction& call, std::string_view name) {
      return &flat(callee(call, name), {});
    });
    open_.erase(original.name);
    return done_[original.name] = std::move(function);
  }

 private:
  const Function& callee(const Instruction& call, std::string_view name) const {
    const Function* function = module_.find_function(name);
    if (function == nullptr) throw indirect_call(call.position);
    if (!function->is_definition) throw external_call(name, call.position);
    if (open_.contains(function->name)) {
      throw error_at(
          call.position,
          fmt::format("'{}' is recursive, which a probe's code cannot be", source_name(name)),
          "write it as a loop");
    }
    return *function;
  }

  const Module& module_;
  std::optional<uint32_t> code_file_;
  std::set<std::string> open_;
  std::map<std::string, Function> done_;
};

void check_not_shared(const Variable& variable, Position place) {
  if (variable.space == Space::kShared) {
    throw error_at(place, "a probe's code cannot have __shared__ variables",
                   "shared memory is the program's; use a local variable");
  }
}

/// Nothing may write a table, so it is constant whether or not the code says so.
void check_is_table(const Variable& variable, Position place) {
  check_not_shared(variable, place);
  if (variable.initializer.empty() || !variable.attributes.empty()) {
    throw error_at(
        place,
        fmt::format("the global variable '{}' is not a constant", source_name(variable.name)),
        "the code cannot name the program's variables or keep state; use `vars` and "
        "`set`, or make it const and give it a value");
  }
}

/// Adds the variable `name`, if the module has one, after those whose addresses it holds.
void collect_table(const Module& module, const std::string& name, Position place,
                   std::set<std::string>& seen, std::vector<Statement>& tables) {
  if (!seen.insert(name).second) return;
  if (module.find_function(name) != nullptr) throw indirect_call(place);
  const Variable* variable = module.find_variable(name);
  if (variable == nullptr) return;
  check_is_table(*variable, place);
  for_each_name(variable->initializer.front(), [&](const std::string& held, NameRole) {
    collect_table(module, held, place, seen, tables);
  });
  Variable table = *variable;
  table.linkage = Linkage::kNone;
  table.space = Space::kGlobal;  // The program may have filled the constant bank.
  tables.emplace_back(std::move(table));
}

/// Copies the module's variables that the function uses to the top of its body.
void bring_tables_in(Function& function, const Module& module) {
  std::set<std::string> seen;
  std::vector<Statement> tables;
  const SymbolTable symbols(function);
  for (const auto& [at, instruction] : instructions_of(function)) {
    for_each_name(instruction, [&](const std::string& name, NameRole) {
      const Symbol symbol = symbols.resolve(name, at);
      if (symbol.variable != nullptr) check_not_shared(*symbol.variable, instruction.position);
      if (!symbol) collect_table(module, name, instruction.position, seen, tables);
    });
    if (instruction.opcode != "isspacep") {
      std::ranges::replace(instruction.modifiers, std::string("const"), std::string("global"));
    }
  }
  function.body.insert(function.body.begin(), tables.begin(), tables.end());
}

/// <cuda_fp16.h> divides with `abs.f16`, which came after PTX 6.3. A mask does the same.
void replace_half_abs(Function& function) {
  for (const auto& [at, instruction] : instructions_of(function)) {
    const bool is_pair = instruction.full_opcode() == "abs.f16x2";
    if (!is_pair && instruction.full_opcode() != "abs.f16") continue;
    instruction.opcode = "and";
    instruction.modifiers = {is_pair ? "b32" : "b16"};
    instruction.operands.push_back(integer(is_pair ? 0x7fff7fff : 0x7fff));
  }
}

}  // namespace

Function flatten(const Module& module, const std::string& entry, Position place) {
  Function function = CallFlattener(module).flat(*module.find_function(entry), place);
  lower_parameters(function);
  bring_tables_in(function, module);
  replace_half_abs(function);
  forbid_fusion(function);
  return renamed(function, "__ptxprobe_own");  // NVRTC's names can differ from run to run.
}

}  // namespace ptxprobe::injector
