#include "injector/lower/snippet.h"

#include <unordered_map>

#include "ptxparse/builder.h"
#include "ptxparse/facts.h"
#include "ptxparse/symbols.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

constexpr std::string_view kEnd = "$end";

bool divides(const Instruction& instruction) {
  return instruction.opcode == "div" || instruction.opcode == "rem" || instruction.opcode == "rcp";
}

/// For old targets, a `match` becomes a loop.
bool is_disruptive(const Instruction& instruction) {
  return instruction.guard || is_terminator(instruction) || is_call(instruction) ||
         instruction.opcode == "match" || memory_access(instruction) || divides(instruction) ||
         writes_carry(instruction);
}

std::vector<uint32_t> bindings_of(const Snippet& snippet) {
  std::unordered_map<std::string, uint32_t> indexes;
  uint32_t next = 0;
  for (size_t i = 0; i < snippet.ports.size(); ++i) indexes[port_name(i)] = next++;
  for (const Snippet::Temporary& temporary : snippet.temporaries) indexes[temporary.name] = next++;
  for (const std::string& label : snippet.labels) indexes[label] = next++;
  std::vector<uint32_t> bindings;
  for (const Statement& statement : snippet.body) {
    for_each_name(statement, [&](const std::string& own, NameRole) {
      const auto found = indexes.find(own);
      bindings.push_back(found == indexes.end() ? Snippet::kOwnName : found->second);
    });
  }
  return bindings;
}

}  // namespace

Snippet make_snippet(const Function& function, std::vector<Port> ports) {
  Snippet snippet{.ports = std::move(ports)};
  const SymbolTable symbols(function);
  for (RegisterId id = 0; id < symbols.register_count(); ++id) {
    const Register& info = symbols.register_info(id);
    if (symbols.scope_depth(info.statement) == 0) {
      snippet.temporaries.push_back({info.name, info.variable->type});
    }
  }
  bool jumps_to_end = false;
  for (size_t at = 0; at < function.body.size(); ++at) {
    Statement statement = function.body[at];
    if (std::holds_alternative<Variable>(statement) && symbols.scope_depth(at) == 0) continue;
    if (const auto* label = std::get_if<Label>(&statement)) snippet.labels.push_back(label->name);
    if (auto* instruction = std::get_if<Instruction>(&statement)) {
      if (is_return(*instruction)) {
        if (at + 1 == function.body.size()) break;
        instruction->opcode = "bra";
        instruction->operands = {name(kEnd)};
        jumps_to_end = true;
      }
      instruction->position = {};
      snippet.is_disruptive |= is_disruptive(*instruction);
      snippet.divides |= divides(*instruction);
    }
    snippet.body.push_back(std::move(statement));
  }
  if (jumps_to_end) {
    snippet.labels.emplace_back(kEnd);
    snippet.body.emplace_back(make_label(kEnd));
  }
  snippet.bindings = bindings_of(snippet);
  return snippet;
}

}  // namespace ptxprobe::injector
