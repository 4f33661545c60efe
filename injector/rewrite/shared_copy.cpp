#include "injector/rewrite/shared_copy.h"

#include <algorithm>
#include <string>
#include <utility>

namespace ptxprobe::injector {

using namespace ptxparse;

bool StepCode::agree(const ReadyStep& a, const ReadyStep& b, const SnippetArg& arg) const {
  const Operand x = argument(a, arg);
  const Operand y = argument(b, arg);
  return x.name == y.name && x.value == y.value;
}

bool StepCode::are_alike(const ReadyStep& a, const ReadyStep& b) const {
  return &a.step->snippet == &b.step->snippet && a.step->is_called == b.step->is_called &&
         std::ranges::all_of(a.step->snippet.args, [&](const SnippetArg& arg) {
           return !arg.changes() || agree(a, b, arg);
         });
}

std::vector<StepGroup> group_alike(std::span<const ReadyStep> steps, const StepCode& code,
                                   const std::function<bool(const CompiledStep&)>& may_share,
                                   bool keeps_order) {
  std::vector<StepGroup> groups;
  for (const ReadyStep& ready : steps) {
    const auto first = keeps_order && !groups.empty() ? groups.end() - 1 : groups.begin();
    const auto found = std::find_if(first, groups.end(), [&](const StepGroup& group) {
      const ReadyStep& other = *group.front();
      return may_share(*ready.step) && may_share(*other.step) && code.are_alike(other, ready);
    });
    (found != groups.end() ? *found : groups.emplace_back()).push_back(&ready);
  }
  // A loop's checked mask makes its copy larger.
  constexpr size_t kLeastTurns = 4;
  std::vector<StepGroup> kept;
  for (StepGroup& group : groups) {
    if (group.size() >= kLeastTurns) {
      kept.push_back(std::move(group));
    } else {
      for (const ReadyStep* ready : group) kept.push_back({ready});
    }
  }
  return kept;
}

// Another part of the warp may join these lanes while it is at another step, so the copy can't read
// `activemask`. With the lane's own bit ORed in, ptxas checks the mask: see WarpBuilder::mask().
SharedCopy::SharedCopy(BodyBuilder& out, const StepGroup& group, const StepCode& code)
    : out_(out),
      group_(group),
      code_(code),
      lanes_(writer_.b32(
          "or.b32", {writer_.active_lanes(), writer_.b32("mov.u32", {name("%lanemask_eq")})})) {
  const ReadyStep& first = *group.front();
  for (const SnippetArg& arg : first.step->snippet.args) {
    const auto agrees = [&](const ReadyStep* own) { return code.agree(first, *own, arg); };
    if (std::ranges::all_of(group, agrees)) continue;
    for (const auto& [base, own] : registers_) {
      if (const auto offset = distance(arg, base)) derived_.try_emplace(arg, own, *offset);
    }
    if (!derived_.contains(arg)) registers_[arg] = writer_.fresh(plain_type(arg.bits()));
  }
}

std::optional<int64_t> SharedCopy::distance(const SnippetArg& arg, const SnippetArg& base) const {
  if (arg.bits() != base.bits()) return std::nullopt;
  std::optional<int64_t> common;
  for (const ReadyStep* step : group_) {
    const Operand x = code_.argument(*step, arg);
    const Operand y = code_.argument(*step, base);
    if (x.kind != OperandKind::kInteger || y.kind != OperandKind::kInteger ||
        common.value_or(x.value - y.value) != x.value - y.value)
      return std::nullopt;
    common = x.value - y.value;
  }
  return common;
}

void SharedCopy::select(const ReadyStep& step, const std::optional<Guard>& guard) {
  for (const auto& [arg, own] : registers_)
    writer_.add_if(guard, "mov." + plain_type(arg.bits()), {own, code_.argument(step, arg)});
}

void SharedCopy::run(const std::function<void(const BodyBuilder::Binder&)>& write) {
  std::map<SnippetArg, Operand> all = registers_;
  for (const auto& [arg, sum] : derived_) {
    all[arg] = writer_.make(plain_type(arg.bits()), "add.s" + std::to_string(arg.bits()),
                            {sum.first, integer(sum.second)});
  }
  const size_t first = out_.position();
  write([&](const SnippetArg& arg) {
    const auto found = all.find(arg);
    return found != all.end() ? found->second : code_.argument(*group_.front(), arg);
  });
  out_.replace_active_masks(first, lanes_);
  writer_.add("bar.warp.sync", {lanes_});
}

void run_in_turn(BodyBuilder& out, const StepGroup& group, const StepCode& code) {
  const ReadyStep& first = *group.front();
  if (group.size() == 1)
    return code.write(*first.step,
                      [&](const SnippetArg& arg) { return code.argument(first, arg); });

  SharedCopy copy(out, group, code);
  CodeWriter writer(out);
  const Operand turn = writer.b32("mov.b32", {integer(0)});
  const Operand holds = writer.fresh("pred");
  writer.repeat([&] {
    copy.select(first);
    for (uint32_t i = 1; i < group.size(); ++i) {
      writer.add("setp.eq.u32", {holds, turn, integer(i)});
      copy.select(*group[i], Guard{holds.name});
    }
    copy.run([&](const BodyBuilder::Binder& bind) { code.write(*first.step, bind); });
    writer.add("add.u32", {turn, turn, integer(1)});
    return writer.test("setp.lt.u32", {turn, unsigned_integer(group.size())});
  });
}

}  // namespace ptxprobe::injector
