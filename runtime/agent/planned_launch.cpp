#include "runtime/agent/planned_launch.h"

#include "runtime/agent/agent.h"
#include "runtime/agent/background.h"
#include "runtime/agent/python/interpreter.h"

namespace ptxprobe::agent {

using abi::Outcome;

PlannedLaunch::PlannedLaunch(Agent& agent, const Launch& launch, const Verdict& refusal,
                             bool is_metered)
    : agent_(agent), launch_(launch), number_(agent.launches()) {
  agent.hold_if_stopping();
  try {
    handle_ = agent.modules().identify(launch.function);
    // How many trials an autotuner makes varies, so launch filters don't count them.
    const bool is_trial = is_autotuning();
    if (!is_trial && agent.is_in_chosen_phase()) index_.emplace(handle_.kernel->launches());
    Session& session = agent.session();
    verdict_.outcome = handle_.kernel->select(session, agent.driver());
    if (verdict_.outcome == Outcome::Probed && !index_) {
      verdict_.outcome = is_trial ? Outcome::Autotuning : Outcome::PhaseFilter;
    }
    if (verdict_.outcome != Outcome::Probed) return;
    verdict_ = session.settings().filter.admits(index_->number()) ? refusal
                                                                  : Verdict{Outcome::LaunchFilter};
    if (verdict_.outcome == Outcome::Probed || verdict_.outcome == Outcome::OverBudget) {
      context_ = agent.context_for(handle_, launch.stream);
    }
    if (verdict_.outcome == Outcome::Probed && is_metered) {
      turn_ = agent.budget().ask(handle_.kernel->meter(),
                                 static_cast<double>(launch.shape.grid_blocks));
      verdict_.outcome = turn_.refusal();
    }
    if (verdict_.outcome == Outcome::Probed) choose_twin();
  } catch (const std::exception& error) {
    fall_back(error);
  }
}

PlannedLaunch::~PlannedLaunch() {
  if (twin_arguments_) context_->end_launch(*verdict_.twin, nullptr);
}

void PlannedLaunch::choose_twin() {
  verdict_ = handle_.kernel->choose(context_, handle_, launch_.shape);
  if (!verdict_.twin) return;
  const Twin& twin = *verdict_.twin;
  if (twin.stack.factor != 0) {
    const ContextScope scope(agent_.driver(), context_->handle());
    context_->stack_limit().make_room(twin.stack, [&] { context_->require_idle(); });
  }
  agent_.begin_probing();

  TwinContext context = twin.context_for(number_.number(), agent_.session().header());
  if (twin.needs.any()) context.facts = gather_facts(*verdict_.twin);
  twin_arguments_.emplace(launch_.arguments, twin.parameter_count, twin.context_offset, context);
  try {
    context_->begin_launch(verdict_.twin);
  } catch (const std::exception&) {
    twin_arguments_.reset();
    throw;
  }
}

abi::LaunchFacts PlannedLaunch::gather_facts(Twin& twin) {
  abi::LaunchFacts facts{};
  if (twin.needs.phase) agent_.phase_facts().fill(facts, twin.needs, agent_.session());
  if (twin.needs.memory_map) memory_map_ = agent_.memory_facts().fill(facts, twin, *context_);
  return facts;
}

CUfunction PlannedLaunch::function() const {
  return twin_arguments_ ? verdict_.twin->function : launch_.function;
}

Arguments PlannedLaunch::arguments() const {
  return twin_arguments_ ? twin_arguments_->get() : launch_.arguments;
}

CUresult PlannedLaunch::submit(const Submit& call) {
  turn_.begin(context_, launch_.stream, twin_arguments_.has_value());
  CUresult result = CUDA_SUCCESS;
  try {
    // A CUkernel runs in its stream's context whichever is current, and so must its twin.
    std::optional<ContextScope> scope;
    if (twin_arguments_ && handle_.is_kernel && launch_.stream.handle != nullptr) {
      scope.emplace(agent_.driver(), context_->handle());
    }
    result = call(function(), arguments());
    if (result != CUDA_SUCCESS && twin_arguments_) {
      throw DriverError("launching the probed kernel", result);
    }
  } catch (const std::exception& error) {
    fall_back(error);
    result = call(function(), arguments());
  }
  turn_.end();
  if (result == CUDA_SUCCESS) commit();
  return result;
}

void PlannedLaunch::fall_back(const std::exception& error) {
  if (twin_arguments_) context_->end_launch(*verdict_.twin, nullptr);
  twin_arguments_.reset();
  verdict_ = {Outcome::DriverError};
  quietly([&] { verdict_ = Verdict::of(error); });
}

void PlannedLaunch::commit() {
  if (twin_arguments_) {
    const StreamKey stream = launch_.stream.key();
    context_->end_launch(*verdict_.twin, &stream);
    twin_arguments_.reset();
  }
  number_.keep();
  if (index_) index_->keep();
  if (handle_.kernel) quietly([&] { handle_.kernel->tally(agent_.session(), verdict_); });
}

}  // namespace ptxprobe::agent
