// The check `nan`: the sites that can be origins, and what the launch must tell it.
#include <deque>

#include "injector/checks/nan/nan_code.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using abi::CheckRole;
using FlowKind = FlowStep::Kind;

class NanCheck : public Check {
 public:
  explicit NanCheck(CheckPlan& plan) {
    for (size_t i = 0; i < plan.slice.functions.size(); ++i) {
      NanFunction& own =
          functions_.emplace_back(NanFunction{{plan.slice, i, Pointers::Kind::Global}});
      own.flow = read_float_flow(plan, i, own.pointers);
      solve_float_flow(own.flow, plan, i, own.pointers);
      for (auto& [at, step] : own.flow.steps) add_sites(plan, i, at, step);
      plan.needs.checks.hides_values |= own.flow.hides_values;
    }
    for (const CodeSite& site : plan.sites.all()) {
      note_write(plan.needs.checks, site);
      if (site.is_instruction() && site.instruction->opcode == "tcgen05" &&
          site.instruction->has("mma") && !site.instruction->has("kind::i8"))
        plan.add_gap(site.function, site.origin, "its result is in tensor memory");
    }
  }

  bool has_code_in(size_t function) const override {
    return !functions_[function].flow.steps.empty();
  }
  bool reads_products() const override { return true; }
  std::unique_ptr<FunctionCheck> rewrite(CheckCode& code) const override {
    return make_nan_code(functions_[code.function], code);
  }

 private:
  void add_sites(CheckPlan& plan, size_t function, size_t at, FlowStep& step) {
    NanFunction& own = functions_[function];
    const auto add = [&](std::optional<size_t> statement, CheckRole role,
                         abi::CheckSite site = {}) {
      if (!statement || own.sites.contains({*statement, role})) return;
      if (site.role != CheckRole::UncheckedProduct) site.role = role;
      own.sites[{*statement, role}] = plan.add_site(function, *statement, std::move(site));
    };
    abi::CheckSite site;
    for (const Number& input : step.inputs) {
      site.inputs.push_back(input.type.format);
      if (input.node == kNoNode) {
        if (input.top > 0 && input.type.is_float() &&
            is_non_finite(input.holder.bits() >> (8 * input.top - 8), input.type))
          add(at, CheckRole::Constant);
        continue;
      }
      const FixedSources& sources = own.flow.sources[input.node];
      add(sources.load, CheckRole::Load, {.inputs = {input.type.format}});
      add(sources.argument, CheckRole::Argument);
      add(sources.mask, CheckRole::Constant);
      const bool is_unseen = own.flow.sources[FloatFlow::kShared].load.has_value();
      add(sources.product, CheckRole::Product,
          {.role = is_unseen ? CheckRole::UncheckedProduct : CheckRole::Product});
      for (const auto& [top, constant] : sources.constants) {
        if (!input.type.is_float() || !is_non_finite(top, input.type)) continue;
        add(constant, CheckRole::Constant);
        if (!sources.any()) add(at, CheckRole::Constant);
      }
      if (sources.has_step && !own.sites.contains({at, CheckRole::Untraced}))
        own.sites[{at, CheckRole::Untraced}] = untraced_site(plan, function, at);
    }
    if (step.kind == FlowKind::Load)
      site = {.role = CheckRole::Load, .inputs = {step.result.type.format}};
    if (step.kind == FlowKind::Atomic) site.role = CheckRole::Atomic;
    if (step.kind == FlowKind::Select) site = {.role = CheckRole::Selection};
    const bool is_origin = step.kind == FlowKind::Select
                               ? step.site != 0
                               : step.kind == FlowKind::Make || site.role != CheckRole::Arithmetic;
    step.site = is_origin ? plan.add_site(function, at, std::move(site)) : 0;
  }

  /// One in each basic block is near enough.
  uint32_t untraced_site(CheckPlan& plan, size_t function, size_t at) {
    const std::pair block(function, plan.slice.functions[function].cfg.block_of(at));
    if (!untraced_.contains(block))
      untraced_[block] = plan.add_site(function, at, {.role = CheckRole::Untraced});
    return untraced_[block];
  }

  void note_write(abi::CheckNeeds& needs, const CodeSite& site) const {
    if (!site.access && !site.copy) return;
    const AccessKind kind = site.access ? site.access->kind : site.copy->kind;
    if (kind == AccessKind::kLoad ||
        (site.space != Space::kGlobal && site.space != Space::kGeneric))
      return;
    const std::optional<size_t> operand = site.access ? site.access->address : site.copy->address;
    const Roots roots =
        operand ? functions_[site.function].pointers.of_address(site.origin, *operand) : Roots();
    const Root* root = roots.only();
    if (root != nullptr && root->kind == Root::Kind::Parameter) {
      if (std::ranges::count(needs.written, root->word) == 0) needs.written.push_back(root->word);
    } else if (root == nullptr || root->kind != Root::Kind::Variable) {
      needs.writes_elsewhere = true;
    }
  }

  std::deque<NanFunction> functions_;
  std::map<std::pair<size_t, BlockId>, uint32_t> untraced_;
};

}  // namespace

std::shared_ptr<const Check> plan_nan(CheckPlan& plan) {
  auto check = std::make_shared<NanCheck>(plan);
  return plan.has_sites() ? check : nullptr;
}

}  // namespace ptxprobe::injector
