#include "injector/rewrite/unusual_steps.h"

#include <string>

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

  void run_alone(const ReadyStep& ready, bool is_only_step) {
    const auto write = [&] {
      run(ready, [&](const SnippetArg& arg) { return steps_.argument(ready, arg); });
    };
    is_only_step ? write() : code_.if_nonzero(code_.b32("and.b32", {bits_, bit_of(ready)}), write);
  }

  void run_in_loop(const StepGroup& group) {
    SharedCopy copy(out_, group, steps_);
    const std::string again = out_.fresh_label();
    const std::string body = out_.fresh_label();
    const std::string done = out_.fresh_label();
    code_.add(make_label(again));
    for (const ReadyStep* ready : group) {
      CodeWriter own(out_);
      own.if_nonzero(own.b32("and.b32", {bits_, bit_of(*ready)}), [&] {
        own.add("xor.b32", {bits_, bits_, bit_of(*ready)});
        copy.select(*ready);
        own.add("bra", {name(body)});
      });
    }
    code_.add("bra", {name(done)});
    code_.add(make_label(body));
    copy.run([&](const BodyBuilder::Binder& bind) { run(*group.front(), bind); });
    code_.add("bra", {name(again)});
    code_.add(make_label(done));
  }

 private:
  static Operand bit_of(const ReadyStep& ready) { return integer(ready.pass().lane_bit()); }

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
  const auto may_share = [&](const CompiledStep&) { return shares_copies; };
  for (const StepGroup& group : group_alike(steps, code, may_share, false))
    group.size() == 1 ? writer.run_alone(*group.front(), steps.size() == 1)
                      : writer.run_in_loop(group);
}

}  // namespace ptxprobe::injector
