// Writing the tree as PTX text.
#include "ptxparse/printer.h"

#include <fmt/format.h>

#include <concepts>
#include <utility>

namespace ptxparse {
namespace {

constexpr std::string_view kMostIndent = "\t\t\t\t\t\t\t\t";

class Printer {
 public:
  template <typename... Parts>
  static std::string text_of(const Parts&... parts) {
    Printer printer;
    printer.put(parts...);
    return std::move(printer.out_);
  }

 private:
  /// Writes each part in turn: text, integers or nodes.
  template <typename... Parts>
  void put(const Parts&... parts) {
    (write(parts), ...);
  }

  void write(char c) { out_ += c; }
  void write(std::string_view text) { out_ += text; }
  void write(std::integral auto number) { out_ += fmt::format_int(number).c_str(); }

  template <typename... Nodes>
  void write(const std::variant<Nodes...>& node) {
    std::visit([this](const auto& alternative) { this->write(alternative); }, node);
  }

  template <typename Node>
  void write(const std::vector<Node>& nodes) {
    join(nodes, ", ");
  }

  template <typename Node>
  void write(const CompactVector<Node>& nodes) {
    join(nodes, ", ");
  }

  void join(const auto& nodes, std::string_view separator) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (i > 0) write(separator);
      write(nodes[i]);
    }
  }

  // ptxas wants `+-4` for a negative offset.
  void offset(int64_t value) {
    if (value != 0) put('+', value);
  }

  void name_and_offset(const Operand& operand) {
    write(operand.name);
    if (!operand.component.empty()) put('.', operand.component.view());
    if (operand.value != 0 || operand.plus_zero) put('+', operand.value);
  }

  void integer(const Operand& operand) {
    if (operand.is_unsigned) {
      put(operand.bits(), 'U');
    } else if (operand.value == INT64_MIN) {
      put('(', INT64_MIN + 1, "-1)");  // Its magnitude alone would read as unsigned.
    } else {
      write(operand.value);
    }
  }

  void address(const Operand& operand) {
    write('[');
    if (operand.name.empty()) {
      write(operand.value);
    } else {
      name_and_offset(operand);
    }
    if (!operand.elements.empty()) put(", ", operand.elements);
    write(operand.unified ? "].unified" : "]");
  }

  void write(const Operand& operand) {
    if (operand.negated) write('!');
    if (operand.minus) write('-');
    switch (operand.kind) {
      case OperandKind::kName: return name_and_offset(operand);
      case OperandKind::kInteger: return integer(operand);
      case OperandKind::kFloat:
        if (operand.width != 32) return write(fmt::format("0d{:016X}", operand.bits()));
        return write(fmt::format("0f{:08X}", static_cast<uint32_t>(operand.value)));
      case OperandKind::kAddress: return address(operand);
      case OperandKind::kVector: return put('{', operand.elements, '}');
      case OperandKind::kList: return put('(', operand.elements, ')');
      case OperandKind::kPair: return join(operand.elements, "|");
      case OperandKind::kSink: return write('_');
      case OperandKind::kElement: name_and_offset(operand); return put('[', operand.elements, ']');
      case OperandKind::kGeneric: put("generic(", operand.name, ')'); return offset(operand.value);
      case OperandKind::kMask:
        return put(fmt::format("0x{:X}(", operand.bits()), operand.elements, ')');
      case OperandKind::kField: return put(operand.name, " = ", operand.elements);
    }
  }

  void write(const Instruction& instruction) {
    if (instruction.guard) {
      put(instruction.guard->negated ? "@!" : "@", instruction.guard->predicate, ' ');
    }
    write(instruction.opcode);
    for (const std::string& modifier : instruction.modifiers) put('.', modifier);
    if (!instruction.operands.empty()) put(' ', instruction.operands);
    write(';');
  }

  void write(Linkage linkage) {
    if (linkage != Linkage::kNone) put('.', to_string(linkage), ' ');
  }

  void write(const Attribute& attribute) {
    put('.', attribute.name);
    if (!attribute.arguments.empty()) put('(', attribute.arguments, ')');
  }

  void attributes(const std::vector<Attribute>& list) {
    if (!list.empty()) put(" .attribute(", list, ')');
  }

  void declaration(const Variable& variable) {
    put(variable.linkage, '.', to_string(variable.space));
    attributes(variable.attributes);
    if (variable.align != 0) put(" .align ", variable.align);
    if (variable.vector_width > 1) put(" .v", uint32_t{variable.vector_width});
    put(" .", variable.type);
    if (const auto& pointer = variable.pointer) {
      write(" .ptr");
      if (pointer->space != Space::kGeneric) put(" .", to_string(pointer->space));
      // A copy, since no reference may be bound to a packed member.
      if (const uint32_t align = pointer->align) put(" .align ", align);
    }
    put(' ', variable.name);
    if (variable.count) put('<', *variable.count, '>');
    for (const uint64_t length : variable.dimensions) {
      write('[');
      if (length != 0) write(length);
      write(']');
    }
    if (!variable.initializer.empty()) put(" = ", variable.initializer);
  }

  void write(const Variable& variable) {
    declaration(variable);
    write(';');
  }

  // `indent` starts the line of each parameter. If it is empty, all are on one line.
  void parameters(const std::vector<Variable>& list, std::string_view indent = "") {
    write('(');
    for (size_t i = 0; i < list.size(); ++i) {
      if (i > 0) write(indent.empty() ? ", " : ",");
      write(indent);
      declaration(list[i]);
    }
    write(indent.empty() || list.empty() ? ")" : "\n)");
  }

  void results(const std::vector<Variable>& list) {
    if (list.empty()) return;
    parameters(list);
    write(' ');
  }

  void write(const Label& label) { put(label.name, ':'); }
  void write(ScopeBegin) { write('{'); }
  void write(ScopeEnd) { write('}'); }
  void write(const UnknownDirective& directive) { write(directive.text); }
  void write(const Alias& alias) { put(".alias ", alias.name, ", ", alias.target, ';'); }
  void write(const SourcePoint& point) { put(point.file, ' ', point.line, ' ', point.column); }

  void write(const Loc& loc) {
    put(".loc ", loc.point);
    if (!loc.function_name.empty()) {
      put(", function_name ", loc.function_name);
      offset(loc.function_name_offset);
    }
    if (loc.inlined_at) put(", inlined_at ", *loc.inlined_at);
  }

  void write(const FunctionDirective& directive) {
    put('.', directive.name);
    if (!directive.values.empty()) put(' ', directive.values);
  }

  void write(const CallPrototype& prototype) {
    put(prototype.label, ": .callprototype ");
    results(prototype.returns);
    write("_ ");
    parameters(prototype.params);
    for (const FunctionDirective& directive : prototype.directives) put(' ', directive);
    write(';');
  }

  void write(const TargetList& list) {
    put(list.label, list.kind == TargetList::Kind::kCall ? ": .calltargets " : ": .branchtargets ",
        list.targets, ';');
  }

  void write(const Pragma& pragma) {
    write(".pragma \"");
    join(pragma.strings, "\", \"");
    write("\";");
  }

  void body(const std::vector<Statement>& statements) {
    write("\n{\n");
    size_t depth = 1;
    for (const Statement& statement : statements) {
      if (std::holds_alternative<ScopeEnd>(statement) && depth > 1) --depth;
      if (!std::holds_alternative<Label>(statement)) write(kMostIndent.substr(0, depth));
      put(statement, '\n');
      if (std::holds_alternative<ScopeBegin>(statement)) ++depth;
    }
    write('}');
  }

  void write(const Function& function) {
    put(function.linkage, function.is_kernel ? ".entry" : ".func");
    attributes(function.attributes);
    write(' ');
    results(function.returns);
    write(function.name);
    parameters(function.params, "\n\t");
    for (const FunctionDirective& directive : function.directives) put('\n', directive);
    for (const Pragma& pragma : function.pragmas) put('\n', pragma);
    if (function.is_definition) {
      body(function.body);
    } else {
      write(';');
    }
  }

  void write(const FileDirective& file) {
    put(".file ", file.index, " \"", file.path, '"');
    if (!file.details.empty()) put(", ", file.details);
  }

  void write(const SectionValue& value) {
    if (value.symbol.empty()) return write(value.value);
    write(value.symbol);
    if (!value.minus_symbol.empty()) put('-', value.minus_symbol);
    offset(value.value);
  }

  void write(const Section& section) {
    put(".section ", section.name, "\n{\n");
    for (const SectionEntry& entry : section.entries) {
      if (entry.label.empty()) {
        put("\t.b", entry.bits, ' ', entry.values, '\n');
      } else {
        put(entry.label, ":\n");
      }
    }
    write('}');
  }

  void write(const Module& module) {
    put(".version ", module.version.major, '.', module.version.minor, '\n');
    put(".target ", module.targets, '\n');
    if (module.address_size != 0) put(".address_size ", module.address_size, '\n');
    bool after_block = true;
    for (const Item& item : module.items) {
      const bool is_block =
          std::holds_alternative<Function>(item) || std::holds_alternative<Section>(item);
      if (is_block || after_block) write('\n');
      put(item, '\n');
      after_block = is_block;
    }
  }

  std::string out_;
};

}  // namespace

std::string print(const Module& module) { return Printer::text_of(module); }
std::string print(const Function& function) { return Printer::text_of(function, '\n'); }
std::string print(const Statement& statement) { return Printer::text_of(statement); }
std::string print(const Instruction& instruction) { return Printer::text_of(instruction); }
std::string print(const Operand& operand) { return Printer::text_of(operand); }

}  // namespace ptxparse
