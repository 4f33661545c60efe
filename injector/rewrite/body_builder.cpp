#include "injector/rewrite/body_builder.h"

#include <iterator>
#include <span>

namespace ptxprobe::injector {

using namespace ptxparse;

Operand Temporaries::take(const std::string& type) {
  BodyBuilder::RegisterPool& pool = builder_.pools_[type];
  if (pool.free.empty()) {
    const size_t index = pool.registers.size();
    pool.registers.push_back(name(builder_.pool_prefix(type) + std::to_string(index)));
    pool.free.push_back(index);
  }
  taken_.emplace_back(&pool, pool.free.back());
  pool.free.pop_back();
  return pool.registers[taken_.back().second];
}

// These names are much of a twin's text, so the common ones are as short as nvcc's.
std::string BodyBuilder::pool_prefix(const std::string& type) const {
  return '%' + fresh_name(type == "b32"    ? "r"
                          : type == "b64"  ? "rd"
                          : type == "pred" ? "p"
                                           : type + '_');
}

void BodyBuilder::inline_snippet(const Snippet& snippet, const Binder& bind) {
  std::vector<Operand> bound;
  bound.reserve(snippet.args.size() + snippet.temporaries.size() + snippet.labels.size());
  for (const SnippetArg& arg : snippet.args) bound.push_back(bind(arg));
  Temporaries temporaries(*this);
  for (const auto& [own, type] : snippet.temporaries) bound.push_back(temporaries.take(type));
  for (size_t i = 0; i < snippet.labels.size(); ++i) bound.push_back(name(fresh_label()));

  auto binding = snippet.bindings.begin();
  Instruction* instruction = nullptr;
  const NameMutator rename = [&](std::string& own, NameRole) {
    const uint32_t index = *binding++;
    if (index == Snippet::kOwnName) return;
    own = bound[index].name;
    if (bound[index].kind != OperandKind::kInteger || instruction == nullptr) return;
    for (Operand& operand : instruction->operands) {
      if (&operand.name == &own) operand = bound[index];
    }
  };
  for (const Statement& statement : snippet.body) {
    Statement& copy = statements_.emplace_back(statement);
    instruction = std::get_if<Instruction>(&copy);
    mutate_names(copy, rename);
  }
}

void BodyBuilder::replace_active_masks(size_t first, const Operand& mask) {
  for (Statement& statement : std::span(statements_).subspan(first)) {
    auto* instruction = std::get_if<Instruction>(&statement);
    if (instruction != nullptr && instruction->opcode == "activemask")
      *instruction = make_instruction("mov.b32", {instruction->operands[0], mask});
  }
}

std::vector<Statement> BodyBuilder::finish() {
  for (const auto& [type, pool] : pools_) {
    declare(make_registers(type, pool_prefix(type), pool.registers.size()));
  }
  statements_.insert(statements_.begin(), std::make_move_iterator(declarations_.begin()),
                     std::make_move_iterator(declarations_.end()));
  return std::move(statements_);
}

}  // namespace ptxprobe::injector
