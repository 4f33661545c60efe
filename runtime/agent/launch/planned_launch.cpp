#include "runtime/agent/launch/planned_launch.h"

#include "runtime/agent/agent.h"
#include "runtime/agent/launch/text_tests.h"

namespace ptxprobe::agent {
namespace {

using abi::Outcome;

/// Whether `--phase` lets the calling thread's launches be probed now.
bool is_in_chosen_phase(const Client& client) {
  if (client.settings().phases.empty()) return true;
  const std::shared_ptr<const PhasePath> path = Phases::current();
  return path && path->is_selected_for(client);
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
    : agent_(agent), launch_(launch), number_(agent.process.launches) {
  agent.hold_if_stopping();
  try {
    decide(refusal, is_metered);
  } catch (const std::exception& error) {
    fall_back(error);
  }
  if (agent.buffers.is_following() && handle_.kernel) quietly([&] { note_writes(); });
}

void PlannedLaunch::decide(const Decision& refusal, bool is_metered) {
  handle_ = launch_.known != nullptr ? *launch_.known : agent_.modules.identify(launch_.function);
  // How many trials an autotuner makes varies, so launch filters don't count them.
  const bool is_trial = is_autotuning();
  Client& client = agent_.client();
  if (!is_trial && is_in_chosen_phase(client)) {
    index_.emplace(handle_.kernel->launches);
  }
  decision_.outcome = handle_.kernel->select(client, agent_.driver);
  if (decision_.outcome == Outcome::Probed && !index_) {
    decision_.outcome = is_trial ? Outcome::Autotuning : Outcome::PhaseFilter;
  }
  if (decision_.outcome == Outcome::Probed && client.settings().profile.is_guided &&
      !launch_.is_chosen)
    decision_.outcome = Outcome::NotChosen;
  if (decision_.outcome == Outcome::Probed && handle_.kernel->depends_on_stack()) {
    decision_.outcome = handle_.kernel->select_for(stack(), client);
  }
  if (decision_.outcome != Outcome::Probed) return;
  decision_ =
      client.settings().filter.admits(index_->number()) ? refusal : Decision{Outcome::LaunchFilter};
  if (decision_.outcome == Outcome::Probed || decision_.outcome == Outcome::OverBudget) {
    context_ = context_for(agent_, handle_, launch_.stream);
  }
  if (decision_.outcome == Outcome::Probed && is_metered) {
    charge_ =
        agent_.budget().ask(handle_.kernel->meter, static_cast<double>(launch_.shape.grid_blocks));
    decision_.outcome = charge_.refusal();
  }
  if (decision_.outcome == Outcome::Probed) choose_twin(is_metered);
}

PlannedLaunch::~PlannedLaunch() {
  if (twin_arguments_) context_->end_launch(*part_, nullptr);
}

uint32_t PlannedLaunch::stack() {
  if (stack_ == nullptr) stack_ = &HostStacks::get().take();
  if (!is_stack_announced_) agent_.stacks.announce(*stack_, agent_.client());
  is_stack_announced_ = true;
  return stack_->number;
}

const TwinPart& PlannedLaunch::choose_part(LoadedTwin& twin) {
  if (!twin.code().is_by_stack) return *twin.parts->find_or_add(*context_, 0, true);
  if (const TwinPart* own = twin.parts->find_or_add(*context_, stack(), false)) return *own;
  const HostStack& later = HostStacks::get().later_stacks();
  agent_.stacks.announce(later, agent_.client());
  return *twin.parts->find_or_add(*context_, later.number, true);
}

void PlannedLaunch::fill_texts(abi::LaunchFacts& facts, const abi::TwinCode& code) {
  const abi::StackTexts no_stack;
  const std::string no_phase;
  const std::shared_ptr<const PhasePath> path =
      code.needs.phase ? agent_.phase_facts.current(agent_.client()) : nullptr;
  if (path) facts.phase = path->number;
  if (code.needs.text_tests.empty()) return;
  facts.text_tests = make_text_tests(
      code.needs.text_tests, path ? path->text : no_phase,
      is_stack_announced_ ? agent_.stacks.texts_of(*stack_, agent_.client()) : no_stack);
}

uint32_t PlannedLaunch::place() {
  if (place_ == 0) {
    stack();
    const bool is_checked = twin() || decision_.outcome == Outcome::NoSites;
    place_ = agent_.buffers.place_of_launch(*handle_.kernel, is_checked, *stack_);
  }
  return place_;
}

void PlannedLaunch::prepare_checks() {
  const abi::LaunchNeeds& needs = twin()->code().needs;
  abi::BufferList list{number()};
  LaunchBuffers buffers{.extents = {{}}};
  if (needs.checks.names_buffers()) {
    buffers = agent_.buffers.describe({agent_.driver, handle_, launch_.arguments},
                                      launch_.capture.tensors.get(), needs);
    list.place = place();
    agent_.buffers.warn_once(needs.checks);
  }
  checks_ = LaunchChecks::of(*context_, *twin(), *part_, buffers, list);
}

void PlannedLaunch::note_writes() {
  const abi::CheckNeeds* needs = twin() ? &twin()->code().needs.checks : nullptr;
  if (needs != nullptr && !needs->has(abi::Check::Nan)) needs = nullptr;
  agent_.buffers.note_launch({agent_.driver, handle_, launch_.arguments},
                             launch_.capture.tensors.get(), needs, place(), number());
}

abi::LentShards PlannedLaunch::borrow_shards() {
  // A merge kernel would be counted with the program's in a profile.
  if (!part_->row_shards || agent_.profiler() != nullptr) return {};
  const uint64_t warps = launch_.shape.grid_blocks * divide_up(launch_.shape.block_threads, 32);
  part_->row_shards->lend(*context_, *part_, launch_.stream.handle, warps, loan_);
  return loan_ ? loan_->shards : abi::LentShards{};
}

void PlannedLaunch::choose_twin(bool is_metered) {
  decision_ = handle_.kernel->choose(context_, handle_, launch_.shape);
  if (!decision_.twin) return;
  LoadedTwin& twin = *decision_.twin;
  const abi::TwinCode& code = twin.code();
  if (code.stack.factor != 0) {
    const ContextScope scope(agent_.driver, context_->handle());
    context_->stack_limit().make_room(code.stack, [&] { context_->require_idle(); });
  }
  agent_.begin_probing();

  part_ = &choose_part(twin);
  TwinContext context = twin.context_for(*part_, number_.number(), agent_.client().header());
  if (code.needs.any()) fill_texts(context.facts.emplace(), code);
  std::call_once(twin.notes_variables, [&] {
    for (const auto& [address, bytes] : twin.variables) {
      agent_.memory_facts.map().add_variable(address, bytes);
      agent_.buffers.add_variable(address, bytes);
    }
  });
  if (code.needs.checks.checks != 0) prepare_checks();
  context.checks = checks_.bytes;
  if (code.needs.memory_map)
    memory_map_ = agent_.memory_facts.fill(*context.facts, twin, *context_);
  // A graph keeps its nodes' arguments, and runs them in no one stream's order.
  if (code.cells.sharded_row.exists())
    context.shards = is_metered ? borrow_shards() : abi::LentShards{};
  twin_arguments_.emplace(launch_.arguments, code.parameter_count, twin.context_offset, context);
  try {
    context_->begin_launch({decision_.twin, part_});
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
  if (twin_arguments_) context_->end_launch(*part_, nullptr);
  twin_arguments_.reset();
  loan_.reset();
  place_ = 0;
  decision_ = {Outcome::DriverError};
  quietly([&] { decision_ = Decision::of(error); });
}

void PlannedLaunch::commit() {
  if (twin_arguments_) {
    const StreamKey stream = launch_.stream.key_with_kind(agent_.driver);
    context_->end_launch(*part_, &stream);
    twin_arguments_.reset();
    if (loan_) loan_->commit();
    loan_.reset();
  }
  number_.keep();
  if (index_) index_->keep();
  if (handle_.kernel) quietly([&] { handle_.kernel->tally(agent_.client(), decision_); });
}

}  // namespace ptxprobe::agent
