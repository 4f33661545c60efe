#include "runtime/agent/launch/planned_launch.h"

#include "runtime/agent/agent.h"

namespace ptxprobe::agent {
namespace {

using abi::Outcome;

/// Whether `--phase` lets the calling thread's launches be probed now.
bool is_in_chosen_phase(const std::vector<std::string>& globs) {
  if (globs.empty()) return true;
  const std::shared_ptr<const PhasePath> path = Phases::current();
  return path && path->is_selected_by(globs);
}

/// Where the kernel runs when launched in `stream`. Throws.
std::shared_ptr<Context> context_for(Agent& agent, const KernelHandle& handle, Stream stream) {
  CUcontext context = agent.driver.stream_context.get<CUcontext>(stream.handle);
  if (handle.context != nullptr && handle.context != context &&
      handle.context != primary_of_green(agent.driver, stream.handle)) {
    throw std::runtime_error("the function and the stream belong to different contexts");
  }
  if (auto known = agent.contexts.find(context)) return known;
  return agent.contexts.add(context, agent.client());
}

}  // namespace

PlannedLaunch::PlannedLaunch(Agent& agent, const Launch& launch, const Decision& refusal,
                             bool is_metered)
    : agent_(agent), launch_(launch), number_(agent.launches) {
  agent.hold_if_stopping();
  try {
    handle_ = agent.modules.identify(launch.function);
    // How many trials an autotuner makes varies, so launch filters don't count them.
    const bool is_trial = is_autotuning();
    Client& client = agent.client();
    if (!is_trial && is_in_chosen_phase(client.settings().phases)) {
      index_.emplace(handle_.kernel->launches);
    }
    decision_.outcome = handle_.kernel->select(client, agent.driver);
    if (decision_.outcome == Outcome::Probed && !index_) {
      decision_.outcome = is_trial ? Outcome::Autotuning : Outcome::PhaseFilter;
    }
    if (decision_.outcome != Outcome::Probed) return;
    decision_ = client.settings().filter.admits(index_->number()) ? refusal
                                                                  : Decision{Outcome::LaunchFilter};
    if (decision_.outcome == Outcome::Probed || decision_.outcome == Outcome::OverBudget) {
      context_ = context_for(agent, handle_, launch.stream);
    }
    if (decision_.outcome == Outcome::Probed && is_metered) {
      charge_ =
          agent.budget().ask(handle_.kernel->meter, static_cast<double>(launch.shape.grid_blocks));
      decision_.outcome = charge_.refusal();
    }
    if (decision_.outcome == Outcome::Probed) choose_twin();
  } catch (const std::exception& error) {
    fall_back(error);
  }
}

PlannedLaunch::~PlannedLaunch() {
  if (twin_arguments_) context_->end_launch(*decision_.twin, nullptr);
}

void PlannedLaunch::choose_twin() {
  decision_ = handle_.kernel->choose(context_, handle_, launch_.shape);
  if (!decision_.twin) return;
  LoadedTwin& twin = *decision_.twin;
  const abi::TwinCode& code = twin.code();
  if (code.stack.factor != 0) {
    const ContextScope scope(agent_.driver, context_->handle());
    context_->stack_limit().make_room(code.stack, [&] { context_->require_idle(); });
  }
  agent_.begin_probing();

  TwinContext context = twin.context_for(number_.number(), agent_.client().header());
  if (code.needs.any()) context.facts.emplace();
  if (code.needs.phase) agent_.phase_facts.fill(*context.facts, code.needs, agent_.client());
  if (code.needs.memory_map)
    memory_map_ = agent_.memory_facts.fill(*context.facts, twin, *context_);
  twin_arguments_.emplace(launch_.arguments, code.parameter_count, twin.context_offset, context);
  try {
    context_->begin_launch(decision_.twin);
  } catch (const std::exception&) {
    twin_arguments_.reset();
    throw;
  }
}

CUresult PlannedLaunch::submit(const Submit& call) {
  charge_.begin(context_, launch_.stream, twin_arguments_.has_value());
  CUresult result = CUDA_SUCCESS;
  try {
    // A CUkernel runs in its stream's context whichever is current, and so must its twin.
    std::optional<ContextScope> scope;
    if (twin_arguments_ && handle_.is_kernel && launch_.stream.handle != nullptr) {
      scope.emplace(agent_.driver, context_->handle());
    }
    result = call(function(), arguments());
    if (result != CUDA_SUCCESS && twin_arguments_) {
      throw DriverError("launching the probed kernel", result);
    }
  } catch (const std::exception& error) {
    fall_back(error);
    result = call(function(), arguments());
  }
  charge_.end();
  if (result == CUDA_SUCCESS) commit();
  return result;
}

void PlannedLaunch::fall_back(const std::exception& error) {
  if (twin_arguments_) context_->end_launch(*decision_.twin, nullptr);
  twin_arguments_.reset();
  decision_ = {Outcome::DriverError};
  quietly([&] { decision_ = Decision::of(error); });
}

void PlannedLaunch::commit() {
  if (twin_arguments_) {
    const StreamKey stream = launch_.stream.key_with_kind(agent_.driver);
    context_->end_launch(*decision_.twin, &stream);
    twin_arguments_.reset();
  }
  number_.keep();
  if (index_) index_->keep();
  if (handle_.kernel) quietly([&] { handle_.kernel->tally(agent_.client(), decision_); });
}

}  // namespace ptxprobe::agent
