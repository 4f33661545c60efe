// Times one of the program's driver calls, and logs it as a host event.
#pragma once

#include <memory>
#include <optional>

#include "runtime/agent/background.h"
#include "runtime/agent/host/host_trace.h"

namespace ptxprobe::agent {

/// Nothing here throws. Without a `trace` it only makes the call.
class TracedCall : NonCopyable {
 public:
  TracedCall(HostTrace* trace, abi::HostKind kind, const char* name);
  ~TracedCall() { stop_timing(); }

  abi::HostEvent& event() { return entry_.event; }

  /// These say where it happens. Null is the current context.
  TracedCall& in(CUcontext context);
  TracedCall& in(Stream stream);
  /// As in(), and what it puts in the stream is timed. The stream must not be capturing.
  TracedCall& timed_in(Stream stream);

  /// Makes the call. After a failure it may be tried again.
  template <class Call>
  CUresult make(const Call& call) {
    if (trace_ == nullptr) return call();
    begin();
    const CUresult result = call();
    end(result == CUDA_SUCCESS);
    return result;
  }

  void log();
  /// `is_owned`: it is freed with its context.
  void log_allocation(bool is_owned);
  /// make(), and log() if it succeeds.
  template <class Call>
  CUresult make_and_log(const Call& call) {
    const CUresult result = make(call);
    if (result == CUDA_SUCCESS) log();
    return result;
  }

 private:
  void begin();
  void end(bool has_succeeded);
  void stop_timing();

  HostTrace* trace_;
  abi::HostEntry entry_;
  Stream stream_;
  std::shared_ptr<GpuTimer> timer_;
  std::optional<GpuTimer::Events> events_;
};

}  // namespace ptxprobe::agent
