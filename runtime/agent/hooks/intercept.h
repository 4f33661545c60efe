// Generates the exported hook functions from the rows of hook_list.h.
//
// A row's handler takes a HookCall and then the driver function's arguments. If it returns a
// CUresult, it must make the program's call itself, and must not throw. If it returns void, it runs
// after the call has succeeded, and its exceptions are dropped.
#pragma once

#include <tuple>
#include <type_traits>

#include "runtime/agent/host/traced_call.h"

namespace ptxprobe::agent {

/// One intercepted call.
struct HookCall {
  Agent& agent;
  const HookInfo& hook;
  void* real;  ///< The driver's function.
  const Proceed& proceed;

  /// As proceed(), with other arguments of exactly the same types.
  template <class... Parameters>
  CUresult proceed_with(Parameters... arguments) const {
    const LaunchGate::Pass pass(hook.name);
    return reinterpret_cast<CUresult (*)(Parameters...)>(real)(arguments...);
  }
  /// What `handle` means to this variant of the function.
  Stream stream(CUstream handle = nullptr) const {
    return {handle == nullptr && hook.is_per_thread ? CU_STREAM_PER_THREAD : handle};
  }
  TracedCall traced(abi::HostKind kind) const { return {agent.host_trace(), kind, hook.name}; }
};

template <class Handler, class... Parameters>
CUresult intercept(Hook hook, const Handler& handler, Parameters... arguments) {
  const Process* process = Process::get();
  if (process == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  void* real = process->hooks.real(hook);
  if (real == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  const HookInfo& info = describe(hook);
  const auto pass_on = [&] {
    const LaunchGate::Pass pass(info.name);
    return reinterpret_cast<CUresult (*)(Parameters...)>(real)(arguments...);
  };
  if (!process->hooks.is_active(hook)) return pass_on();
  const InsideAgent inside;
  const std::shared_ptr<Agent> agent = inside.is_nested() ? nullptr : Agent::get();
  if (!agent) return pass_on();

  const Proceed proceed = std::cref(pass_on);  // By reference, so that it allocates nothing.
  const HookCall call{*agent, info, real, proceed};
  if constexpr (std::is_void_v<decltype(handler(call))>) {
    const CUresult result = pass_on();
    if (result == CUDA_SUCCESS) quietly([&] { handler(call); });
    return result;
  } else {
    return handler(call);
  }
}

template <class... Parameters>
std::tuple<Parameters...> parameters_of(CUresult (*)(Parameters...));

}  // namespace ptxprobe::agent

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define PTXPROBE_EACH_0(F, T)
#define PTXPROBE_EACH_1(F, T) F(T, 0)
#define PTXPROBE_EACH_2(F, T) PTXPROBE_EACH_1(F, T), F(T, 1)
#define PTXPROBE_EACH_3(F, T) PTXPROBE_EACH_2(F, T), F(T, 2)
#define PTXPROBE_EACH_4(F, T) PTXPROBE_EACH_3(F, T), F(T, 3)
#define PTXPROBE_EACH_5(F, T) PTXPROBE_EACH_4(F, T), F(T, 4)
#define PTXPROBE_EACH_6(F, T) PTXPROBE_EACH_5(F, T), F(T, 5)
#define PTXPROBE_EACH_7(F, T) PTXPROBE_EACH_6(F, T), F(T, 6)
#define PTXPROBE_EACH_8(F, T) PTXPROBE_EACH_7(F, T), F(T, 7)
#define PTXPROBE_EACH_9(F, T) PTXPROBE_EACH_8(F, T), F(T, 8)
#define PTXPROBE_EACH_10(F, T) PTXPROBE_EACH_9(F, T), F(T, 9)
#define PTXPROBE_EACH_11(F, T) PTXPROBE_EACH_10(F, T), F(T, 10)
#define PTXPROBE_PARAMETER(T, i) std::tuple_element_t<i, decltype(parameters_of(T()))> argument##i
#define PTXPROBE_ARGUMENT(T, i) argument##i

/// The arguments follow `handler`.
#define PTXPROBE_HOOK_BODY(id, handler, ...)                                                       \
  const auto run = [&](const HookCall& call) { return handler(call __VA_OPT__(, ) __VA_ARGS__); }; \
  return intercept(Hook::id, run __VA_OPT__(, ) __VA_ARGS__);

#define PTXPROBE_HOOK_FUNCTION(id, Pointer, each, handler)            \
  CUresult id(each(PTXPROBE_PARAMETER, Pointer)) {                    \
    PTXPROBE_HOOK_BODY(id, handler, each(PTXPROBE_ARGUMENT, Pointer)) \
  }                                                                   \
  static_assert(std::is_same_v<decltype(&id), Pointer>, "wrong parameter count");

/// Defines a row's hooks. Pass it to a list, in namespace ptxprobe::agent.
#define PTXPROBE_DEFINE_HOOK(name, suffix, version, count, when, handler, ...)                 \
  PTXPROBE_HOOK_FUNCTION(hook_##name##suffix, PFN_##name##_v##version, PTXPROBE_EACH_##count,  \
                         handler)                                                              \
  __VA_OPT__(PTXPROBE_HOOK_FUNCTION(hook_##name##suffix##__VA_ARGS__, PFN_##name##_v##version, \
                                    PTXPROBE_EACH_##count, handler))
// NOLINTEND(bugprone-macro-parentheses)
