// Works out what flows where, and which of the reader's steps are needed.
#include <numeric>

#include "injector/checks/nan/float_flow.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

class FlowSolver {
 public:
  using Kind = FlowStep::Kind;

  FlowSolver(FloatFlow& flow, const CheckPlan& plan, size_t function, const Pointers& pointers)
      : flow_(flow),
        plan_(plan),
        function_(function),
        view_(plan.slice.functions[function]),
        pointers_(pointers) {}

  void solve() {
    spread_types();
    type_steps();
    doubt_types();
    std::vector<FixedSources> own = flow_.sources;
    spread_sources();
    settle_steps(own);
    flow_.sources = std::move(own);
    spread_sources();
    form_webs();
    drop_unneeded_steps();
    mark_traced_nodes();
  }

 private:
  FixedSources& at(FlowNode node) { return flow_.sources[node]; }
  static bool is_memory(FlowNode node) { return node < FloatFlow::kFirstRegister; }

  /// Memory holds many types, so they don't pass through it.
  void spread_types() {
    for (const bool is_forwards : {true, false, true}) {
      for (bool grew = true; std::exchange(grew, false);) {
        const auto visit = [&](const FloatFlow::Edge& edge) {
          if (edge.changes_type || is_memory(edge.from)) return;
          const FloatType known = at(is_forwards ? edge.from : edge.to).type;
          FloatType& other = at(is_forwards ? edge.to : edge.from).type;
          if (known.bytes != 0 && other.bytes == 0) other = known, grew = true;
        };
        for (const auto& entry : flow_.edges) visit(entry.second);
        for (const auto& entry : std::views::reverse(flow_.edges)) visit(entry.second);
      }
    }
  }

  /// The one type that is written to that memory or read from it, if there is only one.
  FloatType type_in(FlowNode memory) {
    std::set<FloatType> types;
    for (const auto& [statement, edge] : flow_.edges) {
      if (edge.from == memory && !at(edge.to).product) types.insert(at(edge.to).type);
    }
    for (const auto& [statement, step] : flow_.steps) {
      if (step.kind == Kind::Send && step.result.node == memory &&
          !is_matrix_multiply(*view_.instruction(statement)))
        types.insert(at(step.inputs[0].node).type);
    }
    types.erase(FloatType());
    return types.size() == 1 ? *types.begin() : FloatType();
  }

  FloatType inferred_type(size_t statement, const Number& number) const {
    const std::optional<MemoryAccess> access = memory_access(*view_.instruction(statement));
    if (!access || !access->value) return {};
    for (const OperandElement& element :
         plan_.sites.value_types({.function = function_}).of_operand(statement, *access->value)) {
      const uint32_t bytes = probes::bit_width(element.type) / 8;
      if (element.holder.name != number.holder.name ||
          (element.position + 1) * bytes != number.top + 1)
        continue;
      using enum probes::Element;
      if (element.type == F16 || element.type == F64)
        return {element.type == F16 ? abi::NumberFormat::F16 : abi::NumberFormat::F64, bytes};
      if (element.type == BF16 || element.type == F32) return {abi::NumberFormat::F32, bytes};
    }
    return {};
  }

  /// Gives the steps of moves their types. One that the code never computes with is only guessed,
  /// which can't lead to a finding: a tag must be there for it.
  void type_steps() {
    const std::array in_memory = {type_in(FloatFlow::kShared), type_in(FloatFlow::kLocal),
                                  type_in(FloatFlow::kCalls)};
    for (auto& [statement, step] : flow_.steps) {
      const bool has_result = step.kind == Kind::Select || step.kind == Kind::Load;
      if (!has_result && step.kind != Kind::Send && step.kind != Kind::Escape) continue;
      Number& own = has_result ? step.result : step.inputs[0];
      if (own.type.bytes == 0) own.type = at(own.node).type;
      if (own.type.bytes == 0 && !has_result) {
        step.is_typed = step.kind == Kind::Send;
        FloatType guess = inferred_type(statement, own);
        const FlowNode memory = step.kind == Kind::Send ? step.result.node : FloatFlow::kShared;
        if (guess.bytes == 0 && is_memory(memory)) guess = in_memory[memory];
        // A double may be moved in halves.
        if (guess.bytes != 0 && (own.top + 1) % std::min(guess.bytes, 4U) == 0) own.type = guess;
      }
      for (Number& input : step.inputs) input.type = own.type;
    }
  }

  /// One register may hold other types on other paths, as where a kernel switches on a tensor's
  /// type. What may be an integer or a mantissa is judged only by the arithmetic that takes it.
  void doubt_types() {
    std::map<FlowNode, std::vector<FlowNode>> sources;
    std::map<FlowNode, std::vector<FlowNode>> targets;
    for (const FloatFlow::Edge& edge : std::views::values(flow_.edges)) {
      if (is_memory(edge.from)) continue;
      sources[edge.to].push_back(edge.from);
      targets[edge.from].push_back(edge.to);
    }
    std::vector<FlowNode> plain = flow_.plain_bytes;
    std::ranges::copy_if(reachable(flow_.plain_bytes, [&](FlowNode node) { return sources[node]; }),
                         std::back_inserter(plain),
                         [&](FlowNode node) { return at(node).load || at(node).argument; });
    const std::set<FlowNode> in_doubt =
        reachable(plain, [&](FlowNode node) { return targets[node]; });
    for (FlowStep& step : std::views::values(flow_.steps)) {
      const bool takes_one = std::ranges::any_of(
          step.inputs, [&](const Number& input) { return in_doubt.contains(input.node); });
      if (step.kind == Kind::Escape || step.kind == Kind::Send) step.is_typed &= !takes_one;
      if (step.kind == Kind::Load ? in_doubt.contains(step.result.node)
                                  : step.kind == Kind::Select && takes_one)
        step.result.type = {};
    }
  }

  std::optional<Root> buffer_of(size_t load) const {
    const std::optional<MemoryAccess> access = memory_access(*view_.instruction(load));
    const Roots roots = access ? pointers_.of_address(load, access->address) : Roots();
    const Root* root = roots.only();
    const bool is_fixed = root != nullptr && (root->kind == Root::Kind::Parameter ||
                                              root->kind == Root::Kind::Variable);
    return is_fixed ? std::optional(*root) : std::nullopt;
  }

  bool merge(FixedSources& into, const FixedSources& from, bool only_masks) const {
    const auto state = [&] {
      return std::tuple(into.load, into.has_other_load, into.argument, into.product,
                        into.constants.size(), into.mask, into.has_step);
    };
    const auto before = state();
    if (!into.mask) into.mask = from.mask;
    if (only_masks) return state() != before;
    if (into.load && from.load && into.load != from.load && !into.has_other_load)
      into.has_other_load = buffer_of(*into.load) != buffer_of(*from.load);
    for (const auto member :
         {&FixedSources::load, &FixedSources::argument, &FixedSources::product}) {
      if (!(into.*member)) into.*member = from.*member;
    }
    into.constants.insert(from.constants.begin(), from.constants.end());
    into.has_other_load |= from.has_other_load;
    into.has_step |= from.has_step;
    return state() != before;
  }

  static bool is_minus_inf(uint16_t top, FloatType type) {
    return type.is_float() && top == (type.exponent_mask() >> 16 | 0x8000);
  }

  /// The constant -inf that the input may be, or have been computed from.
  std::optional<size_t> mask_of(const Number& input, size_t statement) {
    if (input.node == kNoNode) {
      const auto top =
          static_cast<uint16_t>(input.top == 0 ? 0 : input.holder.bits() >> (8 * input.top - 8));
      return is_minus_inf(top, input.type) ? std::optional(statement) : std::nullopt;
    }
    for (const auto& [top, constant] : at(input.node).constants) {
      if (is_minus_inf(top, input.type)) return constant;
    }
    return at(input.node).mask;
  }

  void spread_sources() {
    for (bool grew = true; std::exchange(grew, false);) {
      for (const auto& [statement, edge] : flow_.edges) {
        if (edge.from != edge.to && (!edge.is_cut || flow_.block_webs.contains(edge.to)))
          grew |= merge(at(edge.to), at(edge.from), edge.is_cut);
      }
      for (const auto& [statement, step] : flow_.steps) {
        const bool passes_masks = step.kind == Kind::Send ||
                                  (step.kind == Kind::Select && step.site == 0) ||
                                  is_one_of(*view_.instruction(statement),
                                            {"add", "sub", "mul", "fma", "min", "max", "cvt"});
        if (!passes_masks || step.result.node == kNoNode || at(step.result.node).mask) continue;
        for (const Number& input : step.inputs) {
          if (const std::optional<size_t> mask = mask_of(input, statement))
            at(step.result.node).mask = mask, grew = true;
        }
      }
    }
  }

  /// Whether it selects a constant for the special case of a function, as `x == 0 ? -inf : log`.
  /// The other arm is then computed from a number that the predicate compares with a constant.
  bool selects_special_case(size_t statement, const FlowStep& step) {
    const auto is_special = [&](const Number& arm) {
      if (arm.node == kNoNode)
        return arm.top > 0 && is_non_finite(arm.holder.bits() >> (8 * arm.top - 8), arm.type);
      return !at(arm.node).any() &&
             std::ranges::any_of(std::views::keys(at(arm.node).constants),
                                 [&](uint16_t top) { return is_non_finite(top, arm.type); });
    };
    const auto special = std::ranges::find_if(step.inputs, is_special);
    if (special == step.inputs.end()) return false;
    const Number& other = step.inputs[special == step.inputs.begin() ? 1 : 0];
    if (other.node == kNoNode || !at(other.node).has_step) return false;
    const auto id_of = [&](const Operand& operand, size_t place) {
      return view_.symbols.register_id(operand.name, place);
    };
    for (const size_t test :
         writers_of(id_of(view_.instruction(statement)->operands[3], statement))) {
      const Instruction& comparison = *view_.instruction(test);
      if (comparison.opcode != "setp" || !last_type(comparison).starts_with('f') ||
          !is_number(comparison.operands[2], test))
        continue;
      const std::set<RegisterId> compared = ancestors(id_of(comparison.operands[1], test), true);
      const RegisterId result = id_of(other.holder, statement);
      if (compared.contains(result)) return false;  // A threshold, as in x < t ? -inf : x.
      return std::ranges::any_of(ancestors(result, false),
                                 [&](RegisterId id) { return compared.contains(id); });
    }
    return false;
  }

  const std::vector<size_t>& writers_of(RegisterId id) {
    if (writers_.empty()) {
      for (const auto& [statement, instruction] : view_.instructions()) {
        for (const RegisterId own : RegisterUses(view_.symbols, instruction, statement).written)
          writers_[own].push_back(statement);
      }
    }
    return writers_[id];
  }

  bool is_number(const Operand& operand, size_t statement) {
    if (operand.kind != OperandKind::kName) return true;
    const std::vector<size_t>& writers =
        writers_of(view_.symbols.register_id(operand.name, statement));
    return writers.size() == 1 && view_.instruction(writers[0])->opcode == "mov" &&
           std::ranges::all_of(holders_of(view_.instruction(writers[0])->operands[1]),
                               [](const Operand& own) { return own.kind != OperandKind::kName; });
  }

  /// The nearest registers that `id` is computed from, or only those that it is a copy of.
  std::set<RegisterId> ancestors(RegisterId id, bool only_copies) {
    constexpr size_t kMost = 128;
    size_t seen = 0;
    return reachable<RegisterId>({id}, [&](RegisterId own) {
      std::vector<RegisterId> read;
      for (const size_t statement : ++seen < kMost ? writers_of(own) : std::vector<size_t>()) {
        const Instruction& writer = *view_.instruction(statement);
        if (memory_access(writer) || (only_copies && !is_one_of(writer, {"mov", "abs", "neg"})))
          continue;
        std::ranges::copy(RegisterUses(view_.symbols, writer, statement).read,
                          std::back_inserter(read));
      }
      std::erase_if(read, [&](RegisterId other) { return flow_.first_nodes[other] == kNoNode; });
      return read;
    });
  }

  /// Decides which selects and loads are steps. `own` has each node's sources before any spread.
  void settle_steps(std::vector<FixedSources>& own) {
    std::map<FlowNode, std::vector<FlowNode>> sources;
    for (const auto& [statement, edge] : flow_.edges) {
      if (!edge.is_cut) sources[edge.to].push_back(edge.from);
    }
    std::vector<FlowNode> mixed;
    for (FlowNode node = 0; node < own.size(); ++node) {
      if (at(node).has_other_load && at(node).type.bytes != 0) mixed.push_back(node);
    }
    const std::set<FlowNode> in_doubt =
        reachable(mixed, [&](FlowNode node) { return sources[node]; });
    std::erase_if(flow_.steps, [&](auto& entry) {
      const size_t statement = entry.first;
      const FlowStep& step = entry.second;
      if (step.kind != Kind::Load && step.kind != Kind::Select) return false;
      if (!step.result.type.is_float()) return true;
      if (step.kind == Kind::Load)
        return buffer_of(statement) && !in_doubt.contains(step.result.node);
      const auto has_source = [&](const Number& arm) {
        return arm.node != kNoNode && at(arm.node).any();
      };
      return !std::ranges::all_of(step.inputs, has_source) &&
             !selects_special_case(statement, step);
    });
    for (auto& [statement, step] : flow_.steps) {
      if (step.kind != Kind::Load && step.kind != Kind::Select) continue;
      FixedSources& result = own[step.result.node];
      result.has_step = true;
      if (result.load == statement) result.load.reset();
      if (step.kind == Kind::Load) continue;
      step.site = selects_special_case(statement, step) ? 1 : 0;
      std::erase_if(result.constants,
                    [&](const auto& constant) { return constant.second == statement; });
      for (auto [edge, last] = flow_.edges.equal_range(statement); edge != last; ++edge)
        edge->second.is_cut |= edge->second.to == step.result.node;
    }
  }

  FlowNode web_of(FlowNode node) {
    while (flow_.webs[node] != node) node = flow_.webs[node] = flow_.webs[flow_.webs[node]];
    return node;
  }

  /// A web goes by its lowest node, so the three memories keep their numbers.
  void unite(FlowNode a, FlowNode b) {
    const std::pair<FlowNode, FlowNode> ends = std::minmax(web_of(a), web_of(b));
    if (!is_memory(ends.second)) flow_.webs[ends.second] = ends.first;
  }

  void form_webs() {
    flow_.webs.resize(flow_.sources.size());
    std::iota(flow_.webs.begin(), flow_.webs.end(), 0);
    for (const auto& [statement, edge] : flow_.edges) {
      if (!edge.is_cut && at(edge.from).has_step) unite(edge.from, edge.to);
    }
    // Checking each input of a tensor core would cost too much. Their steps write the shared tag.
    std::erase_if(flow_.steps, [&](const auto& entry) {
      const Instruction& instruction = *view_.instruction(entry.first);
      if (!is_matrix_multiply(instruction)) return false;
      const FlowNode input = entry.second.inputs[0].node;
      if (at(input).has_step) unite(input, FloatFlow::kShared);
      return at(input).has_step || !at(input).any() || instruction.opcode == "wgmma";
    });
    for (FlowNode node = 0; node < flow_.webs.size(); ++node) flow_.webs[node] = web_of(node);
    for (const FlowNode memory : std::set(flow_.block_webs))
      flow_.block_webs.insert(flow_.webs[memory]);
  }

  bool can_be_non_finite(const Number& number) {
    if (!number.type.is_float() || number.node == kNoNode) return false;
    const FixedSources& own = at(number.node);
    return own.any() || std::ranges::any_of(std::views::keys(own.constants), [&](uint16_t top) {
             return is_non_finite(top, number.type);
           });
  }

  void drop_unneeded_steps() {
    std::map<size_t, std::pair<bool, bool>>
        stores;  // Whether it stores loaded bytes, and is checked.
    std::erase_if(flow_.steps, [&](const auto& entry) {
      const FlowStep& step = entry.second;
      if (step.kind != Kind::Send && step.kind != Kind::Escape) return false;
      const Number& input = step.inputs[0];
      const FixedSources& own = at(input.node);
      const bool stays = step.kind == Kind::Send &&
                         flow_.webs[input.node] == flow_.webs[step.result.node] && !own.load &&
                         !own.product;
      const bool is_needed = can_be_non_finite(input) && !stays && (step.is_typed || own.has_step);
      if (step.kind == Kind::Escape) {
        stores[entry.first].first |= own.load || own.has_step;
        stores[entry.first].second |= is_needed && step.is_typed;
      }
      return !is_needed;
    });
    for (const auto& [statement, store] : stores)
      flow_.hides_values |= store.first && !store.second;

    std::map<FlowNode, std::vector<FlowNode>> inputs;  // By web.
    std::vector<FlowNode> needed;
    if (plan_.slice.functions.size() > 1)
      needed = {FloatFlow::kShared, FloatFlow::kLocal, FloatFlow::kCalls};
    for (const auto& [statement, step] : flow_.steps) {
      for (const Number& input : step.inputs) {
        if (input.node == kNoNode) continue;
        (step.result.node == kNoNode ? needed : inputs[flow_.webs[step.result.node]])
            .push_back(flow_.webs[input.node]);
      }
    }
    const std::set<FlowNode> webs = reachable(needed, [&](FlowNode web) { return inputs[web]; });
    std::erase_if(flow_.steps, [&](const auto& entry) {
      const FlowNode result = entry.second.result.node;
      return result != kNoNode && !webs.contains(flow_.webs[result]);
    });
  }

  void mark_traced_nodes() {
    std::map<FlowNode, std::vector<FlowNode>> sources;
    for (const auto& [statement, edge] : flow_.edges) {
      if (!edge.is_cut) sources[edge.to].push_back(edge.from);
    }
    std::vector<FlowNode> inputs;
    for (const auto& [statement, step] : flow_.steps) {
      for (const Number& input : step.inputs) {
        if (input.node != kNoNode) inputs.push_back(input.node);
      }
    }
    flow_.traced.resize(flow_.sources.size());
    for (const FlowNode node : reachable(inputs, [&](FlowNode own) { return sources[own]; }))
      flow_.traced[node] = at(node).has_step && flow_.registers[node] != kNoRegister;
  }

  FloatFlow& flow_;
  const CheckPlan& plan_;
  const size_t function_;
  const FunctionView& view_;
  const Pointers& pointers_;
  std::map<RegisterId, std::vector<size_t>> writers_;
};

}  // namespace

void solve_float_flow(FloatFlow& flow, const CheckPlan& plan, size_t function,
                      const Pointers& pointers) {
  FlowSolver(flow, plan, function, pointers).solve();
}

}  // namespace ptxprobe::injector
