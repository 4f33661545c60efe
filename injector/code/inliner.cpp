// Inlines calls, and then removes the `.param` space that they needed:
//
//   @p call (r), f, (a);   =>   { .reg x, y;  @!p bra end;  mov x, a;
//                                 f's body, with `bra done` for `ret`
//                                 done:  mov r, y;  end: }
//
//   .param .b64 x;  ld.param.f64 d, [x];        =>   .reg .b64 x;  mov.f64 d, x;
//   .param .b8 s[16];  ld.param.u32 r, [s+8];   =>   .local .b8 s[16];  ld.local.u32 r, [s+8];
#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <stdexcept>
#include <unordered_map>

#include "injector/code/compile.h"
#include "injector/rewrite/body_builder.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// A prefix that no name in the function has.
std::string unused_stem(const Function& function) {
  for (int attempt = 0;; ++attempt) {
    std::string stem = fmt::format("$in{}_", attempt);
    bool used = false;
    for_each_name(function,
                  [&](const std::string& name, NameRole) { used |= name.starts_with(stem); });
    if (!used) return stem;
  }
}

bool declares_memory(const Statement& statement) {
  const auto* variable = std::get_if<Variable>(&statement);
  return variable != nullptr && variable->space != Space::kReg && variable->space != Space::kParam;
}

class Inliner {
 public:
  Inliner(const Function& caller, BodyBuilder& out) : stem_(unused_stem(caller)), out_(out) {}

  void expand(const Instruction& call, const CallParts& parts, const Function& original) {
    const Function& callee = prepared(original);
    if (parts.arguments.size() != callee.params.size() ||
        parts.returns.size() != callee.returns.size()) {
      throw std::invalid_argument("a call of " + callee.name + " does not fit its parameters");
    }
    const std::string end = stem_ + "end";
    out_.add(ScopeBegin{});
    Aliases aliases;
    declare(callee.returns, parts.returns, aliases);
    declare(callee.params, parts.arguments, aliases);
    if (call.guard) {
      out_.add(guarded(call.guard->predicate, make_instruction("bra", {name(end)}),
                       !call.guard->negated));
    }
    for (size_t i = 0; i < callee.params.size(); ++i) {
      move_register(callee.params[i], name(callee.params[i].name), parts.arguments[i]);
    }
    copy_body(callee, aliases, call.position);
    for (size_t i = 0; i < callee.returns.size(); ++i) {
      move_register(callee.returns[i], parts.returns[i], name(callee.returns[i].name));
    }
    if (call.guard) out_.add(make_label(end));
    out_.add(ScopeEnd{});
  }

 private:
  /// From a callee's `.param` parameter to the caller's variable.
  using Aliases = std::unordered_map<std::string, std::string>;

  /// A thread is in one copy of a callee at a time, so the copies can share its variables.
  const Function& prepared(const Function& original) {
    const auto [entry, is_new] = callees_.try_emplace(&original);
    Function& callee = entry->second;
    if (is_new) {
      callee = renamed(original, fmt::format("{}{}_", stem_, callees_.size()));
      for (const Statement& statement : callee.body) {
        if (declares_memory(statement)) out_.declare(std::get<Variable>(statement));
      }
      std::erase_if(callee.body, declares_memory);
    }
    return callee;
  }

  void declare(const std::vector<Variable>& formals, std::span<const Operand> actuals,
               Aliases& aliases) {
    for (size_t i = 0; i < formals.size(); ++i) {
      if (formals[i].space == Space::kReg) {
        out_.add(formals[i]);
      } else {
        aliases[formals[i].name] = actuals[i].name;
      }
    }
  }

  void move_register(const Variable& formal, const Operand& to, const Operand& from) {
    if (formal.space == Space::kReg) out_.add(make_instruction("mov." + formal.type, {to, from}));
  }

  void copy_body(const Function& callee, const Aliases& aliases, Position call_position) {
    const std::string done = stem_ + "done";
    for (Statement statement : callee.body) {
      mutate_names(statement, [&](std::string& own, NameRole) {
        if (const auto alias = aliases.find(own); alias != aliases.end()) own = alias->second;
      });
      if (auto* instruction = std::get_if<Instruction>(&statement)) {
        if (instruction->position.line == 0) instruction->position = call_position;
        if (is_return(*instruction)) {
          instruction->opcode = "bra";
          instruction->operands = {name(done)};
        }
      }
      out_.add(std::move(statement));
    }
    out_.add(make_label(done));
  }

  std::string stem_;
  BodyBuilder& out_;
  std::map<const Function*, Function> callees_;
};

/// The `.param` variable that the instruction loads or stores whole, as a `mov` would; or null.
const Variable* moved_whole(const SymbolTable& symbols, const Instruction& instruction, size_t at) {
  const auto access = memory_access(instruction);
  if (!access || access->space != Space::kParam || access->count != 1) return nullptr;
  const Operand& address = instruction.operands[access->address];
  const Variable* variable = symbols.resolve(address.name, at).variable;
  const Variable* other =
      symbols.resolve(instruction.operands[1 - access->address].name, at).variable;
  const auto fits = [&](const Variable& one) { return one.byte_size() == access->bytes; };
  const bool is_whole = variable != nullptr && variable->space == Space::kParam &&
                        variable->dimensions.empty() && address.value == 0 && fits(*variable) &&
                        (other == nullptr || fits(*other));
  return is_whole ? variable : nullptr;
}

}  // namespace

Function renamed(const Function& original, const std::string& stem) {
  Function function = original;
  std::unordered_map<std::string, std::string> signature;
  for (auto* list : {&function.returns, &function.params}) {
    for (Variable& variable : *list) {
      const std::string fresh = fmt::format("{}p{}", stem, signature.size());
      signature[variable.name] = fresh;
      variable.name = fresh;
    }
  }
  const SymbolTable symbols(original);
  for (size_t at = 0; at < function.body.size(); ++at) {
    mutate_names(function.body[at], [&](std::string& name, NameRole role) {
      if (role != NameRole::kUse) {
        name = fmt::format("{}{}_", stem, at);
      } else if (const Symbol symbol = symbols.resolve(name, at); !symbol) {
        return;
      } else if (symbol.statement == Symbol::kSignature) {
        name = signature.at(name);
      } else {
        const bool in_range = symbol.variable != nullptr && symbol.variable->count;
        name = fmt::format("{}{}_{}", stem, symbol.statement,
                           in_range ? std::to_string(symbol.range_index) : "");
      }
    });
  }
  return function;
}

void inline_calls(Function& caller, const CalleeLookup& lookup) {
  BodyBuilder out("");
  Inliner inliner(caller, out);
  for (Statement& statement : caller.body) {
    const auto* instruction = std::get_if<Instruction>(&statement);
    const auto call = instruction != nullptr ? call_parts(*instruction) : std::nullopt;
    if (const Function* callee = call ? lookup(*instruction, call->callee) : nullptr) {
      inliner.expand(*instruction, *call, *callee);
    } else {
      out.add(std::move(statement));
    }
  }
  caller.body = out.finish();
}

void lower_parameters(Function& function) {
  const Function original = function;
  const SymbolTable symbols(original);
  std::set<const Variable*> in_memory;  // Those that are used in parts, or whose address is taken.
  for (const auto& [at, instruction] : instructions_of(original)) {
    if (moved_whole(symbols, instruction, at) != nullptr) continue;
    for_each_name(instruction, [&](const std::string& own, NameRole) {
      in_memory.insert(symbols.resolve(own, at).variable);
    });
  }
  const auto lowered = [&](const Variable& variable) {
    if (variable.space != Space::kParam) return variable;
    if (variable.dimensions.empty() && !in_memory.contains(&variable))
      return make_register(variable.type, variable.name);
    Variable local = variable;
    local.space = Space::kLocal;
    return local;
  };

  for (const auto list : {&Function::returns, &Function::params}) {
    std::ranges::transform(original.*list, (function.*list).begin(), lowered);
    for (const Variable& variable : function.*list) {
      if (variable.space != Space::kReg)
        throw std::invalid_argument("the parameter " + variable.name + " is used in parts");
    }
  }
  for (size_t at = 0; at < original.body.size(); ++at) {
    if (const auto* variable = std::get_if<Variable>(&original.body[at]))
      function.body[at] = lowered(*variable);
  }
  for (const auto& [at, instruction] : instructions_of(function)) {
    const auto access = memory_access(instruction);
    if (!access || access->space != Space::kParam) continue;
    const Variable* variable = moved_whole(symbols, instruction, at);
    if (variable != nullptr && !in_memory.contains(variable)) {
      instruction.opcode = "mov";
      instruction.modifiers = {access->type};
      instruction.operands[access->address] = name(variable->name);
    } else {
      const auto is_param = [](const std::string& word) {
        return space_from(word) == Space::kParam;
      };
      std::ranges::replace_if(instruction.modifiers, is_param, std::string("local"));
    }
  }
}

}  // namespace ptxprobe::injector
