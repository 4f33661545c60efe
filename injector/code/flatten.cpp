// Makes a compiled function self-contained, and refuses code that could change the program.
#include <fmt/core.h>
#include <llvm/Demangle/Demangle.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "injector/analysis/fusion.h"
#include "injector/code/compile.h"
#include "ptxparse/builder.h"
#include "ptxparse/facts.h"
#include "ptxparse/names.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// The demangled name without parameters or scopes, some of which NVRTC makes up.
std::string source_name(std::string_view symbol) {
  std::string name = llvm::demangle(symbol);
  for (size_t scope = 0; (scope = name.find(")::")) != std::string::npos;) name.erase(0, scope + 3);
  name = name.substr(0, name.find_first_of("(<"));
  return name.substr(name.find_last_of(": ") + 1);
}

/// Gives each instruction the position of its innermost frame in the code, and drops the `.loc`s.
void move_locations_to_positions(Function& function, const Module& module, Position place) {
  std::optional<uint32_t> code_file;
  for (const FileDirective* file : items_of<FileDirective>(module)) {
    if (!code_file && file->path == kCodeFile) code_file = file->index;
  }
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

/// By name: the functions that have been flattened, or nothing while that is under way.
using Flattened = std::map<std::string, std::optional<Function>, std::less<>>;

/// Instructions with no place in the code get `place`.
const Function& inline_callees(const Module& module, Function function, Position place,
                               Flattened& done) {
  std::optional<Function>& result = done[function.name];
  move_locations_to_positions(function, module, place);
  inline_calls(function, [&](const Instruction& call, std::string_view name) {
    const Function* callee = module.find_function(name);
    if (callee == nullptr) throw indirect_call(call.position);
    if (!callee->is_definition) throw external_call(name, call.position);
    const auto found = done.find(callee->name);
    if (found == done.end()) return &inline_callees(module, *callee, {}, done);
    if (found->second) return &std::as_const(*found->second);
    throw error_at(
        call.position,
        fmt::format("'{}' is recursive, which a probe's code cannot be", source_name(name)),
        "write it as a loop");
  });
  return result.emplace(std::move(function));
}

void check_not_shared(const Variable& variable, Position place) {
  if (variable.space == Space::kShared) {
    throw error_at(place, "a probe's code cannot have __shared__ variables",
                   "shared memory is the program's; use a local variable");
  }
}

/// Adds the variable `name`, if the module has one, after those whose addresses it holds.
void collect_table(const Module& module, const std::string& name, Position place,
                   std::set<std::string>& seen, std::vector<Statement>& tables) {
  if (!seen.insert(name).second) return;
  if (module.find_function(name) != nullptr) throw indirect_call(place);
  const Variable* variable = module.find_variable(name);
  if (variable == nullptr) return;
  check_not_shared(*variable, place);
  // Nothing may write a variable, so one with a value is a table, whether it is const or not.
  if (variable->initializer.empty() || !variable->attributes.empty()) {
    throw error_at(
        place,
        fmt::format("the global variable '{}' is not a constant", source_name(variable->name)),
        "the code cannot name the program's variables or keep state; use `vars` and "
        "`set`, or make it const and give it a value");
  }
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

/// Finds the addresses that point into a function's own local variables. It follows them through
/// registers but not through memory, and knows nothing of array bounds.
class LocalAddresses {
 public:
  explicit LocalAddresses(const Function& function)
      : function_(function), symbols_(function), sometimes_(symbols_.register_count()) {
    solve(Paths::Some);
    always_ = sometimes_;
    solve(Paths::All);
  }

  /// Whether the operand of the statement `at` is such an address on every path.
  bool contains(const Operand& address, size_t at) const { return is_in(always_, address, at); }

 private:
  using Registers = std::vector<bool>;
  enum class Paths { Some, All };

  bool is_in(const Registers& registers, const Operand& operand, size_t at) const {
    const Symbol symbol = symbols_.resolve(operand.name, at);
    if (symbol.id != kNoRegister) return registers[symbol.id];
    return symbol.variable != nullptr && symbol.variable->space == Space::kLocal;
  }

  bool gives_address(const Instruction& instruction, size_t at, Paths paths) const {
    const bool some = paths == Paths::Some;
    const auto in = [&](const Registers& registers, size_t i) {
      return i < instruction.operands.size() && is_in(registers, instruction.operands[i], at);
    };
    const auto local = [&](size_t i) { return in(some ? sometimes_ : always_, i); };
    const std::string& opcode = instruction.opcode;
    if (opcode == "mov") return local(1);
    if (opcode == "cvta") return local(1) && instruction.has("local");
    if (opcode == "add" || opcode == "or") return local(1) || local(2);
    if (opcode == "mad") return local(3);
    // The distance between two addresses is not one.
    if (opcode == "sub") return local(1) && (some || !in(sometimes_, 2));
    if (opcode == "selp") return some ? local(1) || local(2) : local(1) && local(2);
    return false;
  }

  /// Grows the first set, or shrinks the second, to a fixed point.
  void solve(Paths paths) {
    const bool grows = paths == Paths::Some;
    Registers& registers = grows ? sometimes_ : always_;
    for (bool changed = true; std::exchange(changed, false);) {
      for (const auto& [at, instruction] : instructions_of(function_)) {
        if (gives_address(instruction, at, paths) != grows) continue;
        for (const RegisterId id : RegisterUses(symbols_, instruction, at).written) {
          changed |= registers[id] != grows;
          registers[id] = grows;
        }
      }
    }
  }

  const Function& function_;
  SymbolTable symbols_;
  Registers sometimes_;  ///< Some instruction that writes the register gives such an address.
  Registers always_;     ///< All do.
};

/// Lists of words here have a space before and after each.
bool has_word(std::string_view list, std::string_view word) {
  return list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

/// All of these are in PTX 6.3 for sm_70.
constexpr std::string_view kOpcodes =
    " abs add addc bfe bfi bfind brev clz copysign cos div dp2a dp4a ex2 fma fns lg2 mad mad24 madc"
    " max min mul mul24 neg popc rcp rem rsqrt sad sin sqrt sub subc testp"
    " and cnot lop3 not or selp set setp shf shl shr slct xor"
    " vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2"
    " vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4"
    " cvt cvta isspacep ld ldu mov prmt st bra brx ret ";

/// The modifiers allowed on a load or a store: none that orders memory or reaches a device.
constexpr std::string_view kAccessModifiers =
    " global local shared volatile nc ca cg cs lu cv wb wt v2 v4"
    " b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64 ";

struct Reason {
  std::string_view opcodes;
  std::string_view what;
  std::string_view hint;
};

constexpr std::string_view kKeepState = "keep state with `vars` and `set`, or use an aggregate";
constexpr Reason kBarrier{" bar barrier mbarrier ", "a barrier",
                          "not every thread reaches a probe, so the kernel could hang"};
constexpr Reason kCollective{" activemask elect match redux shfl vote ", "a warp collective",
                             "not every lane runs the code; use active_mask, warp_min, warp_max or "
                             "warp_sum in the expression"};
constexpr std::array kReasons = {kBarrier, kCollective,
                                 Reason{" atom red ", "an atomic operation", kKeepState},
                                 Reason{" exit trap brkpt ", "an instruction that stops the thread",
                                        "to end the program at an event, use --stop-on-event"}};

probes::CodeError refusal(const Instruction& instruction, const Reason& reason) {
  return error_at(
      instruction.position,
      fmt::format("a probe's code cannot use {} ({})", reason.what, instruction.full_opcode()),
      std::string(reason.hint));
}

void check_opcode(const Instruction& instruction) {
  if (instruction.opcode == "bar" && instruction.has("warp"))
    throw refusal(instruction, kCollective);
  for (const Reason& reason : kReasons) {
    if (has_word(reason.opcodes, instruction.opcode)) throw refusal(instruction, reason);
  }
  const bool is_access = has_word(" ld ldu st ", instruction.opcode);
  const auto is_allowed = [](const std::string& word) { return has_word(kAccessModifiers, word); };
  if (!has_word(kOpcodes, instruction.opcode) ||
      (is_access &&
       !(memory_access(instruction) && std::ranges::all_of(instruction.modifiers, is_allowed)))) {
    throw refusal(instruction, {.what = "this instruction",
                                .hint = "it may compute, read memory and write its own local "
                                        "variables, with the instructions of sm_70"});
  }
}

}  // namespace

Function flatten(const Module& module, const std::string& entry, Position place) {
  Flattened done;
  Function function = inline_callees(module, *module.find_function(entry), place, done);
  lower_parameters(function);
  bring_tables_in(function, module);
  replace_half_abs(function);
  forbid_fusion(function);
  return renamed(function, "__ptxprobe_own");  // NVRTC's names can differ from run to run.
}

void check_restrictions(const Function& function) {
  const LocalAddresses own(function);
  Position place;
  for (size_t at = 0; at < function.body.size(); ++at) {
    if (const auto* instruction = std::get_if<Instruction>(&function.body[at])) {
      place = instruction->position;
      check_opcode(*instruction);
      if (instruction->opcode != "st") continue;
      const MemoryAccess access = *memory_access(*instruction);
      const bool may_be_local = access.space == Space::kLocal || access.space == Space::kGeneric;
      if (may_be_local && own.contains(instruction->operands[access.address], at)) continue;
      throw error_at(place, "a probe's code can write only its own local variables",
                     std::string(kKeepState));
    } else if (const auto* directive = std::get_if<UnknownDirective>(&function.body[at])) {
      throw error_at(place, "a probe's code cannot use the directive " + directive->text);
    }
  }
}

}  // namespace ptxprobe::injector
