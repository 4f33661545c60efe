#include "injector/rewrite/shared_copy.h"

#include <algorithm>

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
  return groups;
}

SharedArguments::SharedArguments(CodeWriter& writer, const StepGroup& group, const StepCode& code)
    : writer_(writer), first_(*group.front()), code_(code) {
  for (const SnippetArg& arg : first_.step->snippet.args) {
    const auto agrees = [&](const ReadyStep* own) { return code.agree(first_, *own, arg); };
    if (!std::ranges::all_of(group, agrees)) registers_[arg] = writer.fresh(plain_type(arg.bits()));
  }
}

void SharedArguments::select(const ReadyStep& step, const std::optional<Guard>& guard) const {
  for (const auto& [arg, own] : registers_)
    writer_.add_if(guard, "mov." + plain_type(arg.bits()), {own, code_.argument(step, arg)});
}

BodyBuilder::Binder SharedArguments::binder() const {
  return [this](const SnippetArg& arg) {
    const auto found = registers_.find(arg);
    return found != registers_.end() ? found->second : code_.argument(first_, arg);
  };
}

void run_in_turn(BodyBuilder& out, const StepGroup& group, const StepCode& code) {
  CodeWriter writer(out);
  const SharedArguments arguments(writer, group, code);
  const auto write = [&] { code.write(*group.front()->step, arguments.binder()); };
  if (group.size() == 1) return write();

  const Operand lanes = writer.active_lanes();
  const Operand turn = writer.b32("mov.b32", {integer(0)});
  const Operand holds = writer.fresh("pred");
  writer.repeat([&] {
    arguments.select(*group.front());
    for (uint32_t i = 1; i < group.size(); ++i) {
      writer.add("setp.eq.u32", {holds, turn, integer(i)});
      arguments.select(*group[i], Guard{holds.name});
    }
    write();
    // Lanes that part in the snippet must not start the next turn apart.
    writer.add("bar.warp.sync", {lanes});
    writer.add("add.u32", {turn, turn, integer(1)});
    return writer.test("setp.lt.u32", {turn, unsigned_integer(group.size())});
  });
}

}  // namespace ptxprobe::injector
