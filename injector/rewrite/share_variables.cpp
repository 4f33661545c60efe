// A twin in a module of its own must use the original module's variables, not copies of them. It
// finds their addresses in a table that the agent fills, and reads constants as global memory:
//
//   mov.u64 %rd1, counter;          =>   ld.const.u64 t, [table+0];  mov.u64 %rd1, t;
//   ld.const.f32 %f1, [scale+4];    =>   ld.const.u64 t, [table+8];  ld.global.nc.f32 %f1, [t+4];
//
// So the table is alone in the twin's constant bank, however full the original's is.
#include <algorithm>
#include <set>
#include <utility>

#include "injector/rewrite/body_builder.h"
#include "injector/rewrite/twin_module.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Strings and tables that the compiler made. Nothing writes them, and the driver need not know
/// their names.
bool is_literal(const Variable& variable) {
  const auto starts = [&](std::string_view prefix) { return variable.name.starts_with(prefix); };
  return variable.space == Space::kGlobal && !variable.initializer.empty() &&
         !holds_addresses(variable) &&
         (starts("$str") || starts("__unnamed_") || starts("__cudart_") || starts("__const_"));
}

[[noreturn]] void refuse(const std::string& detail, Position position) {
  throw Refusal(abi::Outcome::ModuleState, detail, position);
}

class Rebinder {
 public:
  explicit Rebinder(const Slice& slice)
      : stem_(slice.fresh_stem + 'v'), bank_offset_(slice.bank_offset) {
    result_.table.symbol = std::string(kGeneratedPrefix) + "variables";
    // By address, which is the module's order.
    std::set<const Variable*> variables(slice.dynamic_shared.begin(), slice.dynamic_shared.end());
    for (const auto& [name, variable] : slice.variables) variables.insert(variable);
    for (const Variable* variable : variables) {
      const auto used = slice.variables.find(variable->name);
      if (used == slice.variables.end()) {
        result_.declarations.push_back(*variable);  // Even unused, it aligns the dynamic base.
      } else if (used->second == variable) {
        add(*variable);
      }
    }
    if (!slots_.empty()) {
      Variable table = make_bytes(Space::kConst, result_.table.symbol, 8 * slots_.size(), 8);
      table.linkage = Linkage::kVisible;
      result_.declarations.push_back(std::move(table));
    }
  }

  SharedVariables run(std::vector<Function>& functions) {
    for (Function& function : functions) {
      const SymbolTable symbols(function);
      BodyBuilder out(stem_);
      for (size_t at = 0; at < function.body.size(); ++at) {
        const auto* instruction = std::get_if<Instruction>(&function.body[at]);
        instruction != nullptr ? rewrite(*instruction, symbols, at, out)
                               : out.add(function.body[at]);
      }
      function.body = out.finish();
    }
    return std::move(result_);
  }

 private:
  struct Slot {
    int64_t offset;  ///< In the table.
    const Variable* variable;
  };

  void add(const Variable& variable) {
    const bool outlives_launch = variable.space == Space::kGlobal ||
                                 variable.space == Space::kConst || variable.space == Space::kTex;
    if (!outlives_launch || is_literal(variable)) return result_.declarations.push_back(variable);
    if (variable.space == Space::kTex || variable.type.ends_with("ref")) {
      refuse(variable.name + " is a texture, sampler or surface reference", variable.position);
    }
    slots_.emplace(variable.name, Slot{static_cast<int64_t>(8 * slots_.size()), &variable});
    result_.table.variables.push_back(variable.name);
  }

  Operand load_address(const Slot& slot, Temporaries& temporaries, BodyBuilder& out) const {
    Operand pointer = temporaries.take("b64");
    out.add("ld.const.u64", {pointer, address(result_.table.symbol, slot.offset)});
    return pointer;
  }

  void rewrite(Instruction instruction, const SymbolTable& symbols, size_t at, BodyBuilder& out) {
    Temporaries temporaries(out);
    const bool is_narrow =
        instruction.has("u32") || instruction.has("b32") || instruction.has("s32");
    const std::function<void(Operand&)> rebind = [&](Operand& operand) {
      for (Operand& element : operand.elements) rebind(element);
      const auto slot = slots_.find(operand.name);
      if (slot == slots_.end() || symbols.resolve(operand.name, at)) return;
      if (operand.kind != OperandKind::kAddress &&
          (operand.kind != OperandKind::kName || is_narrow)) {
        refuse(operand.name + " is not reached through a 64-bit address", instruction.position);
      }
      const Operand pointer = load_address(slot->second, temporaries, out);
      operand.name = pointer.name;
      if (operand.kind == OperandKind::kName && operand.value != 0) {
        out.add("add.s64", {pointer, pointer, integer(std::exchange(operand.value, 0))});
      }
    };
    if (instruction.has("const") && instruction.opcode != "isspacep") {
      check_constant_pointer(instruction, symbols, at);
    }
    for (Operand& operand : instruction.operands) rebind(operand);
    if (instruction.opcode == "isspacep" &&
        (instruction.has("const") || instruction.has("global"))) {
      return test_space(std::move(instruction), out);
    }
    if (instruction.has("const")) make_global(instruction);
    out.add(std::move(instruction));
  }

  /// A pointer to a constant must be a 64-bit address from the table, not an offset in the bank.
  void check_constant_pointer(const Instruction& instruction, const SymbolTable& symbols,
                              size_t at) const {
    const Symbol pointer = symbols.resolve(instruction.operands.back().name, at);
    if (pointer.kind != SymbolKind::kRegister) return;
    if (type_bits(pointer.variable->type) < 64) {
      refuse("a constant is not reached through a 64-bit address", instruction.position);
    }
    if (bank_offset_ != nullptr) {
      refuse(bank_offset_->name + " holds an offset in constant memory", bank_offset_->position);
    }
  }

  static void make_global(Instruction& instruction) {
    std::vector<std::string>& modifiers = instruction.modifiers;
    for (const char* hint : {"weak", "lu", "cv"})
      std::erase(modifiers, hint);  // None goes with .nc.
    const auto space = std::ranges::find(modifiers, "const");
    if (instruction.opcode == "prefetch") {
      modifiers.erase(space);
    } else {
      *space = "global";
      if (instruction.opcode == "ld") modifiers.insert(space + 1, "nc");
    }
  }

  /// For `isspacep`. The twin's pointers to constants are global addresses, so their ranges are
  /// tested.
  void test_space(Instruction test, BodyBuilder& out) const {
    Temporaries temporaries(out);
    const Operand found = temporaries.take("pred");
    const Operand pointer = test.operands.at(1);
    const bool wants_constant = test.has("const");
    out.add(test.full_opcode(), {found, pointer});
    for (const auto& [variable_name, slot] : slots_) {
      if (slot.variable->space != Space::kConst) continue;
      Temporaries own(out);
      const Operand offset = load_address(slot, own, out);
      out.add("sub.u64", {offset, pointer, offset});
      out.add(wants_constant ? "setp.lt.or.u64" : "setp.ge.and.u64",
              {found, offset, unsigned_integer(slot.variable->byte_size()), found});
    }
    Instruction copy = make_instruction("mov.pred", {test.operands[0], found});
    copy.guard = std::move(test.guard);
    out.add(std::move(copy));
  }

  std::string stem_;
  const Variable* bank_offset_;
  std::map<std::string, Slot> slots_;
  SharedVariables result_;
};

}  // namespace

SharedVariables share_variables(std::vector<Function>& functions, const Slice& slice) {
  return Rebinder(slice).run(functions);
}

}  // namespace ptxprobe::injector
