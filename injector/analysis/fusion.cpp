#include "injector/analysis/fusion.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

bool is_unrounded_float(const Instruction& instruction) {
  const std::string_view type = last_type(instruction);
  return (type.starts_with('f') || type.starts_with("bf")) && !instruction.has("rn") &&
         !instruction.has("rz") && !instruction.has("rm") && !instruction.has("rp");
}

bool is_multiply(const Instruction& instruction) {
  return instruction.opcode == "mul" && is_unrounded_float(instruction);
}

/// It ends in a multiply by the reciprocal, which ptxas fuses too.
bool is_fast_division(const Instruction& instruction) {
  return instruction.opcode == "div" && (instruction.has("approx") || instruction.has("full"));
}

bool passes_product_on(const Instruction& instruction) {
  return instruction.opcode == "mov" || instruction.opcode == "neg" ||
         (instruction.opcode == "cvt" && first_type(instruction) == last_type(instruction));
}

/// Where a register's value may come from, within a run: straight-line code with no call.
struct Origin {
  std::set<size_t> products;      ///< Statements in this run.
  std::set<RegisterId> incoming;  ///< Registers as they were when the run began.

  void merge(const Origin& other) {
    products.insert(other.products.begin(), other.products.end());
    incoming.insert(other.incoming.begin(), other.incoming.end());
  }
};

class FusionFinder {
 public:
  explicit FusionFinder(const FunctionView& view)
      : view_(view), local_memory_(view.symbols.register_count()) {}

  Fusion run() {
    for (const BasicBlock& block : view_.cfg.blocks()) {
      for (size_t at = block.begin; at < block.end; ++at) {
        const Instruction* instruction = view_.instruction(at);
        if (instruction != nullptr) visit(*instruction, at);
        if (at + 1 == block.end || (instruction != nullptr && is_call(*instruction))) end_run(at);
      }
    }
    std::set<size_t> cross_block;
    for (const auto& [id, adds] : adds_reading_) {
      for (const size_t at : products_entering(id)) {
        if (is_multiply(*view_.instruction(at))) cross_block.insert(at);
        if (is_fast_division(*view_.instruction(at))) cross_block.insert(adds.begin(), adds.end());
      }
    }
    result_.cross_block.assign(cross_block.begin(), cross_block.end());
    for (const auto& [at, products] : carried_) {
      const auto is_fused = [&](size_t product) { return fused_.contains(product); };
      if (std::ranges::any_of(products, is_fused)) result_.product_writers.push_back(at);
    }
    for (const auto& [at, products] : products_added_) {
      if (std::ranges::any_of(products, [&](size_t product) { return may_go_unrounded(product); }))
        result_.uncertain_adds.push_back(at);
    }
    return std::move(result_);
  }

 private:
  bool may_go_unrounded(size_t product) const {
    const Instruction& instruction = *view_.instruction(product);
    return (is_multiply(instruction) || is_fast_division(instruction)) &&
           !needed_rounded_.contains(product);
  }

  Origin origin_of(RegisterId id) const {
    const auto found = current_.find(id);
    return found != current_.end() ? found->second : Origin{{}, {id}};
  }

  Origin sources(const Instruction& instruction, size_t at) const {
    Origin origin;
    for (const RegisterId id : RegisterUses(view_.symbols, instruction, at).read) {
      origin.merge(origin_of(id));
    }
    return origin;
  }

  void visit(const Instruction& instruction, size_t at) {
    Origin result;
    if (takes_product(instruction)) {
      const Origin read = sources(instruction, at);
      if (!read.products.empty()) result_.pairs.push_back({*read.products.begin(), at});
      products_added_[at] = read.products;
      fused_.insert(read.products.begin(), read.products.end());
      for (const RegisterId id : read.incoming) adds_reading_[id].push_back(at);
    } else if (instruction.opcode == "st" && instruction.has("local")) {
      outgoing_[local_memory_].merge(sources(instruction, at));
    } else if (instruction.opcode == "ld" && instruction.has("local")) {
      result.incoming.insert(local_memory_);
    } else if (gives_product(instruction)) {
      result.products.insert(at);
    } else if (passes_product_on(instruction)) {
      result = sources(instruction, at);
    }
    if (!takes_product(instruction) && !passes_product_on(instruction) && !instruction.has("local"))
      needed_rounded_.merge(sources(instruction, at).products);
    if (!result.products.empty()) carried_[at] = result.products;
    for_each_write(instruction, [&](const Operand& operand) {
      const RegisterId id = view_.symbols.register_id(operand.name, at);
      if (id == kNoRegister) return;
      Origin written = result;
      if (instruction.guard || !operand.component.empty()) written.merge(origin_of(id));
      current_[id] = std::move(written);
    });
  }

  void end_run(size_t last) {
    for (const auto& [id, origin] : current_) {
      if (view_.liveness().is_live_after(id, last)) outgoing_[id].merge(origin);
    }
    current_ = {};
  }

  /// Conservative: a value that is live out of any run may be live into any other.
  std::set<size_t> products_entering(RegisterId first) {
    std::set<size_t> products;
    const auto copied_from = [&](RegisterId id) { return outgoing_[id].incoming; };
    for (const RegisterId id : reachable<RegisterId>({first}, copied_from)) {
      products.insert(outgoing_[id].products.begin(), outgoing_[id].products.end());
    }
    return products;
  }

  const FunctionView& view_;
  RegisterId local_memory_;  ///< Stands for all of local memory, as if it were one register.
  std::unordered_map<RegisterId, Origin> current_;
  std::unordered_map<RegisterId, Origin> outgoing_;
  /// Adds that read the register as it entered their run.
  std::map<RegisterId, std::vector<size_t>> adds_reading_;
  std::map<size_t, std::set<size_t>> carried_;  ///< The products in a statement's result.
  std::set<size_t> fused_;
  std::map<size_t, std::set<size_t>> products_added_;  ///< By add.
  std::set<size_t> needed_rounded_;  ///< Products that more than adds read. ptxas fuses none.
  Fusion result_;
};

}  // namespace

// The other approximations may end in a multiply by a power of two, which rounds only a subnormal.
bool gives_product(const Instruction& instruction) {
  return is_multiply(instruction) || is_fast_division(instruction) || instruction.has("approx");
}

bool takes_product(const Instruction& instruction) {
  return (instruction.opcode == "add" || instruction.opcode == "sub") &&
         is_unrounded_float(instruction);
}

Fusion find_fusion(const FunctionView& view) {
  return has_instruction(view.function, takes_product) ? FusionFinder(view).run() : Fusion{};
}

void forbid_fusion(Instruction& instruction) {
  if (takes_product(instruction) || is_multiply(instruction)) {
    instruction.modifiers.insert(instruction.modifiers.begin(), "rn");
  }
}

void forbid_fusion(Function& function) {
  for (const auto& [at, instruction] : instructions_of(function)) forbid_fusion(instruction);
}

}  // namespace ptxprobe::injector
