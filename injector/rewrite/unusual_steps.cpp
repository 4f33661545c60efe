#include "injector/rewrite/unusual_steps.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "injector/rewrite/code_writer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// With no more steps than this, each keeps its own copy, which is a little faster.
constexpr size_t kFewSteps = 48;

class UnusualSteps {
 public:
  UnusualSteps(const FunctionContext& context, const Operand& bits, const StepCode& steps)
      : out_(context.out), bits_(bits), steps_(steps) {}

  /// Whether one copy can serve both: they differ only in what it reads.
  bool are_alike(const ReadyStep& a, const ReadyStep& b) const {
    return &a.step->snippet == &b.step->snippet && a.step->is_called == b.step->is_called &&
           std::ranges::all_of(a.step->snippet.args, [&](const SnippetArg& arg) {
             return !arg.changes() || agree(a, b, arg);
           });
  }

  void run_alone(const ReadyStep& ready, bool is_only_step) {
    const auto write = [&] {
      run(ready, [&](const SnippetArg& arg) { return steps_.argument(ready, arg); });
    };
    is_only_step ? write() : code_.if_nonzero(code_.b32("and.b32", {bits_, bit_of(ready)}), write);
  }

  void run_in_loop(const std::vector<const ReadyStep*>& group) {
    const ReadyStep& first = *group.front();
    std::map<SnippetArg, Operand> varying;
    for (const SnippetArg& arg : first.step->snippet.args) {
      if (!std::ranges::all_of(group,
                               [&](const ReadyStep* own) { return agree(first, *own, arg); }))
        varying[arg] = code_.fresh(plain_type(arg.bits()));
    }
    const std::string again = out_.fresh_label();
    const std::string body = out_.fresh_label();
    const std::string done = out_.fresh_label();
    code_.add(make_label(again));
    for (const ReadyStep* ready : group) {
      CodeWriter own(out_);
      own.if_nonzero(own.b32("and.b32", {bits_, bit_of(*ready)}), [&] {
        own.add("xor.b32", {bits_, bits_, bit_of(*ready)});
        for (const auto& [arg, place] : varying)
          own.add("mov." + plain_type(arg.bits()), {place, steps_.argument(*ready, arg)});
        own.add("bra", {name(body)});
      });
    }
    code_.add("bra", {name(done)});
    code_.add(make_label(body));
    run(first, [&](const SnippetArg& arg) {
      const auto found = varying.find(arg);
      return found != varying.end() ? found->second : steps_.argument(first, arg);
    });
    code_.add("bra", {name(again)});
    code_.add(make_label(done));
  }

 private:
  static Operand bit_of(const ReadyStep& ready) { return integer(ready.pass().lane_bit()); }

  bool agree(const ReadyStep& a, const ReadyStep& b, const SnippetArg& arg) const {
    const Operand x = steps_.argument(a, arg);
    const Operand y = steps_.argument(b, arg);
    return x.name == y.name && x.value == y.value;
  }

  void run(const ReadyStep& ready, const BodyBuilder::Binder& bind) {
    const auto write = [&] { steps_.write(*ready.step, bind); };
    ready.step->action.is_guarded ? code_.if_any(bind({ArgKind::Guard}), write) : write();
  }

  BodyBuilder& out_;
  const Operand& bits_;
  const StepCode& steps_;
  CodeWriter code_{out_};
};

}  // namespace

void run_unusual_steps(const FunctionContext& context, std::span<const ReadyStep> steps,
                       const Operand& bits, const StepCode& code) {
  UnusualSteps writer(context, bits, code);
  // Inside a loop, ptxas would take this one to be hotter, and spill the program's registers for
  // it.
  const bool shares_copies = context.code.plan.steps.size() > kFewSteps &&
                             context.view.loops.depth(steps.front().step->site.block) == 0;
  std::vector<std::vector<const ReadyStep*>> groups;
  for (const ReadyStep& ready : steps) {
    const auto found = std::ranges::find_if(groups, [&](const auto& group) {
      return shares_copies && writer.are_alike(*group.front(), ready);
    });
    (found != groups.end() ? *found : groups.emplace_back()).push_back(&ready);
  }
  for (const std::vector<const ReadyStep*>& group : groups)
    group.size() == 1 ? writer.run_alone(*group.front(), steps.size() == 1)
                      : writer.run_in_loop(group);
}

}  // namespace ptxprobe::injector
