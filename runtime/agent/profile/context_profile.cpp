#include "runtime/agent/profile/context_profile.h"

#include <ranges>

#include "runtime/agent/agent.h"
#include "runtime/agent/profile/launch_needs.h"

namespace ptxprobe::agent {
namespace {

constexpr uint32_t kMostRounds = 3;
constexpr size_t kMostDimensions = 64;  ///< That are remembered for a kernel.
/// Before that many launches, a review waits until no new kernels have come since the last chance.
constexpr uint64_t kSteadyAfter = 4096;
/// Going from counters to samples and back takes 0.3 s, so sampling waits for so many launches that
/// are not wanted.
constexpr uint64_t kLongLull = 1024;
constexpr uint64_t kShortLull = 8;
/// Once kSteadyAfter launches have been sampled, more of the same tell little. So after counters,
/// sampling waits until the change costs 2% of the time, or for a launch of a less sampled kind.
constexpr std::chrono::seconds kSamplingRest{5};
constexpr uint64_t kEnoughSampledAlike = 4;

}  // namespace

ContextProfile::ContextProfile(Profiler& profiler, std::shared_ptr<Context> owner)
    : context(std::move(owner)),
      profiler_(profiler),
      settings_(context->client().settings().profile),
      can_sample_(settings_.samples_stalls),
      can_count_(!settings_.counters.empty()) {
  std::array<char, 32> bus = {};
  context->driver().pci_bus_id(bus.data(), bus.size() - 1, context->device().ordinal);
  context->client().send(abi::AddDevice{device(), bus.data()});
}

bool ContextProfile::await_idle() {
  return profiler_.agent.process.idle_waits.await(context->owner()) == Activity::Idle;
}

std::unique_ptr<LaunchGate::Closed> ContextProfile::await_quiet() {
  if (!await_idle()) return nullptr;
  // What is left to flush, the timer would flush later, with a kernel that spoils a pass.
  if (!round_ || !round_->is_in_pass()) context->drain();
  auto closed = std::make_unique<LaunchGate::Closed>();
  return await_idle() ? std::move(closed) : nullptr;
}

void ContextProfile::introduce(const std::shared_ptr<Kernel>& kernel, const HostStack* stack) {
  if (!introduced_.insert(kernel).second) return;
  Client& client = context->client();
  if (stack != nullptr) profiler_.agent.stacks.announce_for_lines(*stack, client);
  Image* image = kernel->image().get();
  const bool is_open = image != nullptr && !image->is_closed();
  if (is_open && can_sample_) image->send(client);
  client.send(abi::AddKernel{kernel->name, context->device().sm,
                             is_open && can_sample_ ? image->id : 0,
                             stack != nullptr ? stack->number : 0, is_open});
}

ContextProfile::KernelState& ContextProfile::state_of(const ProfiledLaunch& launch) {
  const auto [entry, is_new] = kernels_.try_emplace(launch.key.kernel);
  KernelState& state = entry->second;
  Client& client = context->client();
  if (is_new) {
    state.kernel = launch.handle.kernel;
    state.needs_counters = can_count_ && !settings_.is_guided;
    introduce(state.kernel, can_sample_ ? &HostStacks::get().take() : nullptr);
  }
  if (!state.is_described && state.fits(launch.key)) {
    state.is_described = true;
    quietly([&] {
      client.send(abi::AddReadings{device(), abi::MeasurementKind::Launch, state.kernel->name, 0,
                                   launch_needs(*context, launch.handle, launch.shape)});
    });
  }
  return state;
}

void ContextProfile::review() {
  if (launches_ < kSteadyAfter) {  // Later, the latest launches make no difference.
    if (!await_idle()) return;
    sample(false);
    if (HostTrace* trace = profiler_.agent.running_host_trace()) trace->harvest();
  } else {
    collect();
  }
  abi::Review request{device(), can_sample_};
  for (const KernelState& state : std::views::values(kernels_)) {
    if (state.needs_counters && can_count_) request.uncounted.push_back(state.kernel->name);
  }
  bool has_more = false;  // Without counters, probes can be chosen at once.
  for (const abi::KernelPlan& plan : context->client().ask(std::move(request)).plans) {
    has_more |= plan.probed_launches == 0 && !can_count_;
    for (KernelState& state : std::views::values(kernels_)) {
      if (state.kernel->name != plan.kernel) continue;
      state.is_described = false;
      state.dimensions = plan.dimensions;
      state.needs_counters = plan.probed_launches == 0 && can_count_;
      state.launches_to_probe = plan.probed_launches;
    }
  }
  if (has_more) review();
}

bool ContextProfile::plan(const ProfiledLaunch& launch) {
  const bool is_in_pass = round_ && round_->is_in_pass();
  if (launches_ >= next_review_ && !round_) {
    next_review_ = 2 * launches_;
    const bool is_steady = std::exchange(reviewed_kernels_, kernels_.size()) == kernels_.size();
    if (is_steady || launches_ >= kSteadyAfter) review();
  }
  KernelState& state = state_of(launch);
  if (state.launches_to_probe == 0 || !state.fits(launch.key) || is_in_pass) return false;
  --state.launches_to_probe;
  last_wanted_ = launches_;
  return true;
}

void ContextProfile::with_sampler(const std::function<void()>& work) {
  const std::lock_guard lock(sampler_mutex_);
  try {
    work();
  } catch (const CuptiError& error) {
    can_sample_ = false;
    sampler_.reset();
    context->client().send(abi::AddStalls{device()});
    profiler_.report(error);
  }
  is_sampling_ = sampler_ && sampler_->is_running();
}

void ContextProfile::end_sampler() {
  with_sampler([&] {
    if (sampler_) sampler_->stop();
    sampler_.reset();
  });
}

void ContextProfile::with_counters(const std::function<void()>& work) try {
  const RelaxedScope scope(context->driver(), context->handle());
  work();
} catch (const CuptiError& error) {
  can_count_ = false;
  round_.reset();
  reader_.reset();
  next_review_ = launches_;
  profiler_.report(error);
}

void ContextProfile::sample(bool is_on) {
  if (!can_sample_ || is_on == is_sampling_ || (is_on && pending_twins != 0)) return;
  const auto quiet = await_quiet();
  if (!quiet) {
    if (!is_on)
      Agent::report(
          {"some stall samples are of probed launches, since the GPU kept running", true});
    return;
  }
  with_sampler([&] {
    if (!can_sample_) return;
    const RelaxedScope scope(context->driver(), context->handle());
    if (!is_on) return sampler_->stop();
    reader_.reset();
    if (!sampler_) sampler_.emplace(profiler_.cupti(), *context);
    sampler_->start();
  });
}

bool ContextProfile::admit(const ProfiledLaunch& launch, bool is_probed) {
  KernelState& state = state_of(launch);
  if (!can_count_ && !settings_.is_guided) {
    sample(!is_probed);
    return false;
  }
  if (can_count_) history_.add(launch.key);
  std::optional<uint64_t> period;
  if (state.last_launches.size() == kMostDimensions) state.last_launches.clear();
  const auto [entry, is_first] =
      state.last_launches.try_emplace(launch.key.dimensions, ++launches_);
  auto& [last, longest_gap, sampled] = entry->second;
  if (!is_first)
    period = longest_gap = std::max(longest_gap, launches_ - std::exchange(last, launches_));

  if (is_probed) {
    admit_graph(true);
    return false;
  }
  if (count(launch, period)) {
    last_wanted_ = launches_;
    last_counted_ = Clock::now();
    return true;
  }
  const bool may_rest = reader_ && sampled_launches_ >= kSteadyAfter &&
                        sampled >= kEnoughSampledAlike &&
                        Clock::now() < last_counted_ + kSamplingRest;
  if (!may_rest && !expects_counting()) sample(true);
  if (is_sampling_) {
    ++sampled;
    ++sampled_launches_;
  }
  return false;
}

bool ContextProfile::expects_counting() const {
  if (round_ || !reader_) return round_.has_value();
  if (next_pass_ > launches_) return true;
  if (settings_.is_guided && launches_ >= next_review_) return true;
  const bool wants_more = std::ranges::any_of(std::views::values(kernels_), [](const auto& each) {
    return each.needs_counters || each.launches_to_probe != 0;
  });
  return launches_ - last_wanted_ <= (wants_more            ? kLongLull
                                      : settings_.is_guided ? 0
                                                            : kShortLull);
}

void ContextProfile::admit_graph(bool is_probed) {
  if (round_ && round_->is_in_pass()) with_counters([&] { end_pass(); });
  if (is_probed || !round_) sample(!is_probed);
}

bool ContextProfile::needs_counters(const LaunchKey& launch) const {
  const KernelState& state = kernels_.at(launch.kernel);
  return state.needs_counters && state.fits(launch);
}

void ContextProfile::begin_round_if_due(const LaunchKey& launch, std::optional<uint64_t> period) {
  if (!next_pass_) {
    const LaunchWindow window =
        history_.cheapest_window(std::bind_front(&ContextProfile::needs_counters, this),
                                 CounterReader::kMostLaunches, CounterReader::kSetUpLaunches);
    next_pass_ = launches_ + window.start;
    next_round_launches_ = window.length;
  }
  if (launches_ < next_pass_) return;
  const bool is_foreseen = launches_ == next_pass_ && next_round_launches_ != 0;
  round_.emplace(launch, period, is_foreseen ? next_round_launches_ : CounterReader::kMostLaunches);
  is_round_spoilt_ = false;
  is_round_cold_ = !period;
  // In a pass, a kernel that waits for one in another stream would wait for ever.
  rehearsals_ = launch.stream != nullptr && launch.stream != CU_STREAM_LEGACY ? 1 : 0;
  ++kernels_.at(launch.kernel).rounds;
}

bool ContextProfile::is_pass_due() {
  if (!next_pass_) next_pass_ = launches_ + history_.next_start(round_->launches());
  return launches_ >= next_pass_;
}

bool ContextProfile::is_round_full() const {
  if (!settings_.is_guided || round_->finished_passes() != 0) return false;
  return std::ranges::all_of(kernels_, [&](const auto& entry) {
    const auto is_it = [&](const LaunchKey& key) {
      return key.kernel == entry.first && entry.second.fits(key);
    };
    return !entry.second.needs_counters || std::ranges::any_of(round_->launches(), is_it);
  });
}

bool ContextProfile::count(const ProfiledLaunch& launch, std::optional<uint64_t> period) {
  KernelState& state = kernels_.at(launch.key.kernel);
  if (!can_count_) state.needs_counters = false;
  if (!round_ && !state.needs_counters) return false;
  with_counters([&] {
    if (round_ && round_->is_in_pass()) {
      if (!is_round_spoilt_ && !is_round_full() && round_->take(launch.key)) {
        is_round_cold_ |= !period;
        return;
      }
      if (!end_pass()) return;
    }
    if (next_pass_ > launches_) return;
    if (round_ && launch.key != round_->anchor() && !round_->waits_on(launch.key) && await_idle())
      end_round(true);
    if (!round_ && needs_counters(launch.key)) begin_round_if_due(launch.key, period);
    if (!round_ || launch.key != round_->anchor() || !is_pass_due() || !begin_pass()) return;
    round_->begin_pass();
    next_pass_.reset();
  });
  return round_ && round_->is_in_pass();
}

bool ContextProfile::begin_pass() {
  const auto quiet = pending_launches == 0 && pending_twins == 0 ? await_quiet() : nullptr;
  if (!quiet) return false;
  if (round_->finished_passes() < rehearsals_) return true;
  end_sampler();
  if (!schedule_) {
    schedule_.emplace(profiler_.cupti(), context->device().ordinal, settings_.counters);
    for (const std::string& name : schedule_->unknown) {
      Agent::report(
          {name + " is no counter of this GPU; `ncu --query-metrics-mode all` lists them", true});
    }
    if (schedule_->names.empty()) throw CuptiError("none of the counters is known");
    context->client().send(abi::AddReadings{device(),
                                            abi::MeasurementKind::Launch,
                                            "",
                                            0,
                                            {{"passes", static_cast<double>(schedule_->passes)}}});
  }
  const size_t passes = std::exchange(passes_of_broken_round_, 0);
  if (reader_ && passes != 0 && !reader_->skip_passes(passes)) reader_.reset();
  if (!reader_) reader_.emplace(*schedule_, context->handle());
  flushes_before_pass_ = context->flushes_launched();
  reader_->begin_pass(round_->finished_passes() - rehearsals_);
  return true;
}

bool ContextProfile::end_pass() {
  const bool is_rehearsal = round_->finished_passes() < rehearsals_;
  const auto quiet = await_quiet();
  if (!quiet) {
    if (is_rehearsal) {
      throw CuptiError(
          "the GPU kept running, and would run only one kernel at a time while it counts");
    }
    is_round_spoilt_ = true;
    return false;
  }
  round_->end_pass();
  if (is_rehearsal) return true;
  reader_->end_pass();
  // CUPTI knows the launches only by their order, so it must have seen just the same ones.
  const size_t passes = round_->finished_passes() - rehearsals_;
  is_round_spoilt_ |= context->flushes_begun() != flushes_before_pass_;
  is_round_spoilt_ |= passes == 1 && reader_->launches() > round_->launches().size();
  if (is_round_spoilt_ || passes == schedule_->passes) end_round(!is_round_spoilt_);
  return true;
}

void ContextProfile::end_round(bool is_usable) {
  const size_t passes =
      round_->finished_passes() - std::min(round_->finished_passes(), rehearsals_);
  const bool is_whole = schedule_ && passes == schedule_->passes;
  const std::vector<LaunchKey>& launches = round_->launches();
  const size_t usable =
      is_usable && passes != 0 ? std::min(launches.size(), reader_->launches()) : 0;
  for (size_t i = 0; i < usable; ++i) {
    if (!needs_counters(launches[i])) continue;
    KernelState& state = kernels_.at(launches[i].kernel);
    context->client().send(abi::AddReadings{device(), abi::MeasurementKind::Counter,
                                            state.kernel->name, 0, reader_->readings(i)});
    state.needs_counters = !is_whole || is_round_cold_;
  }
  KernelState& anchor = kernels_.at(round_->anchor().kernel);
  anchor.needs_counters &= anchor.rounds < kMostRounds;
  if (!is_whole && passes != 0) passes_of_broken_round_ = passes;
  round_.reset();
  next_pass_.reset();
  next_review_ = launches_;
}

void ContextProfile::collect() {
  with_sampler([&] {
    if (is_sampling_) sampler_->collect();
  });
}

void ContextProfile::finish() {
  const bool uses_cupti = can_sample_.exchange(false) || reader_;
  can_count_ = false;
  // CUPTI would wait for the kernels without a timeout.
  const auto quiet = uses_cupti ? await_quiet() : nullptr;
  if (!quiet) return collect();
  with_counters([&] {
    if (round_ && round_->is_in_pass()) end_pass();
    if (round_) end_round(true);
    reader_.reset();
  });
  end_sampler();
}

}  // namespace ptxprobe::agent
