// Hooks on kernel launches.
#include <algorithm>
#include <span>

#include "runtime/agent/hooks/intercept.h"
#include "runtime/agent/profile/launch_turn.h"

namespace ptxprobe::agent {
namespace {

/// Whether it is a programmatic dependent launch, which may overlap the kernel before it.
bool may_overlap(const CUlaunchConfig& config) {
  if (config.attrs == nullptr) return false;
  return std::any_of(config.attrs, config.attrs + config.numAttrs, [](const auto& attribute) {
    return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
           attribute.value.programmaticStreamSerializationAllowed != 0;
  });
}

TracedCall trace_launch(HostTrace* trace, const PlannedLaunch& planned) {
  const std::shared_ptr<Kernel>& kernel = planned.handle().kernel;
  return {trace, abi::HostKind::Launch, kernel ? kernel->name.c_str() : "(unknown)"};
}

void log_launch(TracedCall& traced, PlannedLaunch& planned, const CUlaunchConfig& config) {
  abi::HostEvent& event = traced.event();
  event.launch = planned.number();
  event.grid = {config.gridDimX, config.gridDimY, config.gridDimZ};
  event.block = {config.blockDimX, config.blockDimY, config.blockDimZ};
  event.bytes = config.sharedMemBytes;
  event.was_probed = planned.twin() != nullptr;
  traced.from(planned);
  traced.log();
}

CUresult capture_launch(const HookCall& call, Stream stream, CUfunction function,
                        Arguments arguments) {
  const CUresult result = call.proceed();
  Agent& agent = call.agent;
  if (result != CUDA_SUCCESS || !(may_need(abi::Need::Stacks) || may_need(abi::Need::Buffers)))
    return result;
  quietly([&] {
    Capture capture{&HostStacks::get().take()};
    if (may_need(abi::Need::Buffers)) {
      capture.tensors = std::make_shared<const Pointees>(
          agent.buffers.capture({agent.driver, agent.modules.identify(function), arguments}));
    }
    agent.graphs.captured.add(agent.driver, stream, std::move(capture));
  });
  return result;
}

/// `submit(function, arguments)` makes the program's call with the original or its twin.
CUresult run_launch(const HookCall& call, const CUlaunchConfig& config, CUfunction function,
                    Arguments arguments, const auto& submit) {
  const Stream stream = call.stream(config.hStream);
  if (function == nullptr) return call.proceed();
  if (call.agent.is_capturing(stream)) return capture_launch(call, stream, function, arguments);
  if (!call.agent.is_attached()) return call.proceed();
  std::optional<LaunchTurn> turn;
  if (Profiler* profiler = call.agent.profiler())
    quietly(
        [&] { turn.emplace(*profiler, call.agent.modules.identify(function), config, stream); });
  PlannedLaunch planned(call.agent,
                        {function,
                         LaunchShape::of(config),
                         stream,
                         arguments,
                         {},
                         turn && turn->is_chosen(),
                         turn ? &turn->handle() : nullptr},
                        {}, true);
  HostTrace* trace = call.agent.host_trace();
  if (trace == nullptr && !turn) {  // The usual case, which must be fast.
    const CUresult result = planned.submit(std::cref(submit));
    if (result == CUDA_SUCCESS) call.agent.after_launch(planned);
    return result;
  }
  TracedCall traced = trace_launch(trace, planned);
  traced.timed_in(stream);
  if (turn) traced.event().was_counted = turn->admit(planned.twin() != nullptr);
  const auto timed = [&](CUfunction chosen, Arguments passed) {
    return traced.make([&] { return submit(chosen, passed); });
  };
  const CUresult result = planned.submit(std::cref(timed));
  if (turn) turn->spent_in_driver(traced.event().host_time());
  if (result != CUDA_SUCCESS) return result;
  // The timing event after the previous kernel was recorded before this launch was known.
  if (trace != nullptr && may_overlap(config)) trace->log.count(&abi::HostCounts::serialised);
  log_launch(traced, planned, config);
  call.agent.after_launch(planned);
  return result;
}

/// A cooperative launch has no `extra`.
CUresult launch_kernel(const HookCall& call, CUfunction function, unsigned gx, unsigned gy,
                       unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                       CUstream stream, void** pointers, auto... extra) {
  const auto submit = [&](CUfunction chosen, Arguments passed) {
    return call.proceed_with(chosen, gx, gy, gz, bx, by, bz, shared, stream, passed.pointers,
                             static_cast<decltype(extra)>(passed.extra)...);
  };
  return run_launch(call, {gx, gy, gz, bx, by, bz, shared, stream}, function, {pointers, extra...},
                    submit);
}

CUresult launch_configured(const HookCall& call, const CUlaunchConfig* config, CUfunction function,
                           void** pointers, void** extra) {
  if (config == nullptr) return call.proceed();
  return run_launch(call, *config, function, {pointers, extra},
                    [&](CUfunction chosen, Arguments passed) {
                      return call.proceed_with(config, chosen, passed.pointers, passed.extra);
                    });
}

/// The deprecated calls run unprobed, and are only counted.
void launched_legacy(const HookCall& call, CUfunction function, int /*width*/ = 0,
                     int /*height*/ = 0, CUstream handle = nullptr) {
  const Stream stream{handle};
  if (!call.agent.is_attached() || call.agent.is_capturing(stream)) return;
  PlannedLaunch planned(call.agent, {.function = function, .stream = stream},
                        {abi::Outcome::LegacyLaunch});
  planned.commit();
  log_launch(trace_launch(call.agent.host_trace(), planned).in(stream), planned, {});
}

void launched_on_devices(const HookCall& call, CUDA_LAUNCH_PARAMS* launches, unsigned count,
                         unsigned) {
  for (const auto& each : std::span(launches, count))
    launched_legacy(call, each.function, 0, 0, each.hStream);
}

}  // namespace

PTXPROBE_LAUNCH_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent
