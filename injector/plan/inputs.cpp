// Decides how steps keep their inputs until they run.
#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "injector/analysis/async.h"
#include "injector/analysis/base_offsets.h"
#include "injector/plan/planning.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using probes::Field;
using probes::Op;
using probes::Term;

bool is_value(const Term& term) {
  return term.op == probes::Op::Operand && term.field == probes::Field::Value;
}

/// 0 unless the elements of the site's `value` fill 32-bit registers alike.
uint32_t values_in_word(const KernelSites& sites, const CodeSite& site) {
  const OperandElements elements = operand_elements(sites, site, probes::Field::Value);
  const uint32_t bits = probes::bit_width(elements.front().type);
  const uint32_t count = 32 / bits;
  if (count == 0 || elements.size() % count != 0) return 0;
  for (size_t i = 0; i < elements.size(); ++i) {
    const OperandElement& element = elements[i];
    if (probes::bit_width(element.type) != bits || element.position != i % count ||
        sites.view(site).register_bits(element.holder, site.statement) != 32)
      return 0;
  }
  return count;
}

bool falls_through(const CodeSite& site) {
  return site.is_instruction() && !site.ends_thread() && site.statement == site.origin &&
         !ptxparse::is_terminator(*site.instruction);
}

/// A note pays where the trigger would otherwise hold the program's values until its gate.
bool can_be_noted(const Step& step) {
  constexpr size_t kMostWords = 16;
  const auto is_of_instruction = [](const Term& term) {
    if (term.op == Op::Field) return term.field == Field::Addr;
    return term.op == Op::Operand && term.field != Field::Param && term.field != Field::Phase;
  };
  const auto needs_other_lanes = [](const Term& term) {
    if (term.op != Op::Field)
      return term.op == Op::WarpMin || term.op == Op::WarpMax || term.op == Op::WarpSum;
    const probes::FieldGroup group = probes::info(term.field).group;
    return group == probes::FieldGroup::Warp || group == probes::FieldGroup::Control;
  };
  const Action& action = step.action;
  if (!action.emits || !action.can_wait || action.sampling != Sampling::AfterTrigger ||
      action.words.size() > kMostWords || !falls_through(step.site) ||
      !any_node(action.trigger, is_of_instruction))
    return false;
  Action rest = action;
  rest.trigger = {};
  return !rest.has(needs_other_lanes);
}

/// About what its inputs would weigh in a batch.
size_t weight_of(const Step& step) {
  const size_t value_words = (step.action.access.lane_bytes + 3) / 4;
  return 1 + std::max<size_t>(value_words, 1) + (step.action.is_guarded ? kGuardWeight : 0);
}

/// About how many gates the steps of one basic block would need without notes.
size_t gates_for(const FunctionView& view, const std::vector<Step*>& steps) {
  size_t gates = 1;
  size_t weight = 0;
  size_t at = steps.front()->site.statement;
  for (const Step* step : steps) {
    bool is_cut = weight >= kMaxBatchWeight;
    for (; at < step->site.statement; ++at)
      is_cut |= view.instruction(at) != nullptr && reconverges_lanes(*view.instruction(at));
    gates += is_cut ? 1 : 0;
    weight = (is_cut ? 0 : weight) + weight_of(*step);
  }
  return gates;
}

void find_address_bases(const KernelSites& sites, std::deque<Draft>& drafts) {
  constexpr int64_t kFarthest = 1 << 30;  // So that a difference of two has 32 bits.
  std::optional<Bases> bases;             // Only the kernel's steps are in bundles.
  std::map<std::tuple<ptxparse::BlockId, ptxparse::RegisterId, size_t>, uint32_t> numbers;
  for (Draft& draft : drafts) {
    Step& step = draft.step;
    const CodeSite& site = step.site;
    if (!step.action.writes_inline || std::ranges::none_of(step.action.words, is_address) ||
        site.space != ptxparse::Space::kGlobal)
      continue;
    const FunctionView& view = sites.view(site);
    if (!bases) bases = find_bases(view);
    const auto found =
        bases->find({site.origin, site.access ? site.access->address : site.copy->address.value()});
    if (found == bases->end() || found->second.base == ptxparse::kNoRegister) continue;
    const BaseOffset& address = found->second;
    const auto offset = static_cast<int64_t>(address.offset);
    if (offset <= -kFarthest || offset >= kFarthest ||
        ptxparse::type_bits(view.symbols.register_info(address.base).variable->type) != 64)
      continue;
    step.address_base =
        numbers.try_emplace({site.block, address.base, address.written}, numbers.size() + 1)
            .first->second;
    step.address_offset = static_cast<int32_t>(offset);
  }
}

}  // namespace

void plan_inputs(const KernelSites& sites, std::deque<Draft>& drafts) {
  find_address_bases(sites, drafts);
  std::map<ptxparse::BlockId, std::vector<Step*>> by_block;  // Only the kernel's steps can wait.
  for (Draft& draft : drafts) {
    Step& step = draft.step;
    if (step.action.has(is_value)) step.action.values_in_word = values_in_word(sites, step.site);
    if (can_be_noted(step)) by_block[step.site.block].push_back(&step);
  }
  for (const auto& [block, steps] : by_block) {
    // A gate or two cost less, unless halves of registers are live across one: ptxas unpacks those.
    const auto is_packed = [](const Step* step) { return step->action.values_in_word > 1; };
    const size_t most_gates = std::ranges::any_of(steps, is_packed) ? 1 : 2;
    const bool is_noted = gates_for(sites.view(steps.front()->site), steps) > most_gates;
    for (Step* step : steps) step->action.is_noted = is_noted;
  }
}

}  // namespace ptxprobe::injector
