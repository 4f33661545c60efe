#include "injector/rewrite/twin_module.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "injector/checks/check_code.h"
#include "injector/code/compile.h"
#include "injector/rewrite/body_builder.h"
#include "ptxparse/facts.h"
#include "ptxparse/names.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

extern "C" const char ptxprobe_bundle_ptx[];
extern "C" const char ptxprobe_emit_ptx[];
extern "C" const char ptxprobe_flight_emit_ptx[];

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Replaces the body by its text, held in an UnknownDirective, which is printed verbatim.
void print_body(Function& function) {
  constexpr std::string_view kOpening = "\n{\n\t";
  constexpr std::string_view kClosing = "\n}\n";
  if (function.body.size() < 2 || std::holds_alternative<Label>(function.body.front())) return;
  const std::string text = print(function);
  const size_t start = text.find(kOpening) + kOpening.size();
  function.body = std::vector<Statement>();
  function.body.emplace_back(
      UnknownDirective{text.substr(start, text.size() - start - kClosing.size())});
}

bool is_static(const Statement& statement) {
  const auto* variable = std::get_if<Variable>(&statement);
  return variable != nullptr &&
         (variable->space == Space::kGlobal || variable->space == Space::kConst);
}

/// Appends the function's static variables to `items`.
void hoist(Function& function, const std::string& stem, std::vector<Item>& items) {
  const Function original = function;
  const SymbolTable symbols(original);
  function.body.clear();
  for (size_t at = 0; at < original.body.size(); ++at) {
    Statement statement = original.body[at];
    mutate_names(statement, [&](std::string& name, NameRole role) {
      const size_t declaration = role == NameRole::kUse ? symbols.resolve(name, at).statement : at;
      if (declaration == Symbol::kSignature || !is_static(original.body[declaration])) return;
      const std::string& own = std::get<Variable>(original.body[declaration]).name;
      name =
          // Keeps the 7 of v7 in a range v<9>.
          stem + std::to_string(declaration) + '_' + name.substr(own.size());
    });
    if (is_static(statement)) {
      items.emplace_back(std::get<Variable>(std::move(statement)));
    } else {
      function.body.push_back(std::move(statement));
    }
  }
}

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

/// `callee` is what twins call it.
Function read_emitter(const char* ptx, std::string_view callee) {
  Function own = *parse(ptx).find_function(callee.substr(callee.find_first_not_of('_')));
  own.name = callee;
  own.linkage = Linkage::kNone;
  return own;
}

/// The function of runtime/device that has the name, or null.
const Function* device_function(std::string_view name, Delivery delivery) {
  if (name == kEmitBundleFunction) {
    static const Function bundle = read_emitter(ptxprobe_bundle_ptx, name);
    return &bundle;
  }
  if (name != kEmitFunction) return find_check_function(name);
  if (delivery == Delivery::Immediate) {
    static const Function immediate = read_emitter(ptxprobe_flight_emit_ptx, name);
    return &immediate;
  }
  static const Function buffered = read_emitter(ptxprobe_emit_ptx, name);
  return &buffered;
}

/// Callees are declared first, since they may call one another. `host` indexes the module, if that
/// may have device functions already.
void add_functions(Module& module, std::vector<Function> functions,
                   Delivery delivery = Delivery::Buffered, const ModuleIndex* host = nullptr) {
  std::set<const Function*> linked;
  for (Function& function : functions) {
    strip_debug_information(function);
    for (Statement& statement : function.body) {
      const std::string* callee = callee_of(statement);
      const Function* own = callee != nullptr ? device_function(*callee, delivery) : nullptr;
      if (own != nullptr && linked.insert(own).second &&
          (host == nullptr || host->find_function(own->name) == nullptr))
        module.items.emplace_back(*own);
    }
    if (function.is_kernel) continue;
    function.linkage = Linkage::kNone;
    module.items.emplace_back(Function{.name = function.name,
                                       .attributes = function.attributes,
                                       .returns = function.returns,
                                       .params = function.params,
                                       .directives = function.directives});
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

constexpr uint32_t kOldParameterBytes = 4096;

/// An ordered access becomes a volatile one, with a fence on the side that it orders.
void add_with_fences(BodyBuilder& out, Instruction access) {
  const bool acquires = access.has("acquire");
  const bool releases = access.has("release");
  if (!acquires && !releases && !access.has("relaxed")) return out.add(std::move(access));
  Instruction fence = make_instruction(access.has("sys") ? "membar.sys" : "membar.gl");
  fence.guard = access.guard;
  std::vector<std::string>& modifiers = access.modifiers;
  std::erase_if(modifiers, [](const std::string& word) {
    return word == "acquire" || word == "release" || word == "relaxed" || word == "gpu" ||
           word == "sys";
  });
  if (memory_access(access)->kind != AccessKind::kAtomic)
    modifiers.insert(modifiers.begin(), "volatile");
  if (releases) out.add(fence);
  out.add(std::move(access));
  if (acquires) out.add(fence);
}

/// `match.any.sync result, value, mask` becomes a loop over the distinct values.
void add_match(BodyBuilder& out, const Instruction& match, uint32_t number) {
  const std::string stem = std::string(kGeneratedPrefix) + "match";
  const auto declare = [&](std::string_view type, std::string_view role) {
    const std::string own = '%' + stem + std::string(role);
    out.add(make_register(type, own));
    return name(own);
  };
  const Operand& mask = match.operands.at(2);
  const std::string again = stem + std::to_string(number);
  out.add(ScopeBegin{});
  const std::vector<Operand> halves = {declare("b32", "low"), declare("b32", "high")};
  const Operand rest = declare("b32", "rest");
  const Operand lane = declare("b32", "lane");
  const Operand word = declare("b32", "word");
  const Operand result = declare("b32", "result");
  const Operand holds = declare("pred", "holds");
  const size_t words = match.has("b64") ? 2 : 1;
  words == 2 ? out.add("mov.b64", {vector_of(halves), match.operands.at(1)})
             : out.add("mov.b32", {halves[0], match.operands.at(1)});
  out.add("mov.b32", {rest, mask});
  out.add("mov.b32", {result, integer(0)});
  out.add(make_label(again));
  out.add("bfind.u32", {lane, rest});
  out.add("mov.pred", {holds, integer(1)});
  for (size_t i = 0; i < words; ++i) {
    out.add("shfl.sync.idx.b32", {word, halves[i], lane, integer(31), mask});
    out.add("setp.eq.and.b32", {holds, word, halves[i], holds});
  }
  out.add("vote.sync.ballot.b32", {word, holds, mask});
  out.add("selp.b32", {result, word, result, holds});
  out.add("xor.b32", {rest, rest, word});
  out.add("setp.ne.b32", {holds, rest, integer(0)});
  out.add(guarded(holds.name, make_instruction("bra", {name(again)})));
  out.add("mov.b32", {match.operands.at(0), result});
  out.add(ScopeEnd{});
}

}  // namespace

void HostModule::hoist_static_variables() {
  const size_t before = module_.items.size();
  const bool moves_known_items = hoisted_ < index_->size();
  injector::hoist_static_variables(module_, hoisted_);
  hoisted_ = module_.items.size();
  if (hoisted_ != before && moves_known_items) index_.emplace(module_);
}

void HostModule::print_added_bodies() {
  for (; printed_ < module_.items.size(); ++printed_) {
    auto* function = std::get_if<Function>(&module_.items[printed_]);
    if (function != nullptr && function->name.starts_with(kGeneratedPrefix)) print_body(*function);
  }
}

const Variable* find_static_variable(const Slice& slice) {
  for (const FunctionView& view : slice.functions) {
    const auto found = std::ranges::find_if(view.function.body, is_static);
    if (found != view.function.body.end()) return &std::get<Variable>(*found);
  }
  return nullptr;
}

void hoist_static_variables(Module& module, size_t first) {
  std::vector<Item>& items = module.items;
  const auto start = items.begin() + static_cast<std::ptrdiff_t>(first);
  std::vector<Item> rest(std::make_move_iterator(start), std::make_move_iterator(items.end()));
  items.erase(start, items.end());
  for (Item& item : rest) {
    auto* function = std::get_if<Function>(&item);
    if (function != nullptr && std::ranges::any_of(function->body, is_static)) {
      hoist(*function, "$ptxprobe_static_" + std::to_string(items.size()) + '_', items);
    }
    items.push_back(std::move(item));
  }
}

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
  for (const Variable* variable : items_of<Variable>(slice.module)) {
    const auto used = slice.variables.find(variable->name);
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
  add_functions(module, std::move(functions), Delivery::Buffered, &host.index());
  return kernel;
}

void inline_device_functions(Function& function, const std::vector<Function>& added,
                             Delivery delivery) {
  inline_calls(function, [&](const Instruction&, std::string_view callee) {
    const auto found = std::ranges::find(added, callee, &Function::name);
    return found != added.end() ? &*found : nullptr;
  });
  std::map<const Function*, Function> bodies;
  inline_calls(function, [&](const Instruction&, std::string_view callee) -> const Function* {
    const Function* own = device_function(callee, delivery);
    if (own == nullptr) return nullptr;
    if (!bodies.contains(own)) lower_parameters(bodies[own] = *own);
    return &bodies[own];
  });
}

uint32_t max_parameter_bytes(const Module& module) {
  // Up to PTX 6.3 there may be a `shfl` or a `vote` without `.sync`, which later versions reject.
  const bool can_be_raised = module.sm() >= 70 && module.version > Version{6, 3};
  return can_be_raised ? kMaxParameterBytes : kOldParameterBytes;
}

// A target before sm_70 is never raised to sm_70: on any GPU, ptxas keeps the lanes of such code in
// lock step, and programs rely on that. So the probe code is lowered to the old target instead.
void fit_target(Module& module, size_t first_item, uint32_t parameter_bytes) {
  const Version needed = parameter_bytes > kOldParameterBytes ? Version{8, 1} : Version{6, 3};
  module.version = std::max(module.version, needed);
  if (module.sm() >= 70) return;
  if (module.sm() < 60) {  // For atomic adds of doubles.
    std::ranges::replace(module.targets, std::string(module.architecture()), std::string("sm_60"));
  }
  for (size_t i = first_item; i < module.items.size(); ++i) {
    auto* function = std::get_if<Function>(&module.items[i]);
    if (function == nullptr) continue;
    BodyBuilder out("");
    uint32_t matches = 0;
    for (Statement& statement : function->body) {
      auto* instruction = std::get_if<Instruction>(&statement);
      if (instruction == nullptr) {
        out.add(std::move(statement));
      } else if (instruction->opcode == "match") {
        add_match(out, *instruction, ++matches);
      } else if (instruction->opcode != "nanosleep") {
        add_with_fences(out, std::move(*instruction));
      }
    }
    function->body = out.finish();
  }
}

}  // namespace ptxprobe::injector
