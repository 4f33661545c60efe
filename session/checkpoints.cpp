#include "session/checkpoints.h"

#include <algorithm>

#include "recording/recorder.h"
#include "support/sleep.h"
#include "support/terminal.h"

namespace ptxprobe::session {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Checkpoints take at most one part in this many of the time, and lag by as much of the run.
constexpr double kParts = 20;
constexpr Seconds kLongestLag(60);
constexpr double kMostBytesPerSecond = 64 << 10;

void keep_recording(const std::stop_token& stop, SpecSet& specs, recording::TraceRecorder& trace) {
  const Clock::time_point start = Clock::now();
  const auto age = [&] { return Seconds(Clock::now() - start); };
  Seconds due(0);
  while (sleep_unless_stopped(stop, std::chrono::seconds(1))) {
    trace.writer().flush_host_events();
    const Seconds before = age();
    if (before < due) continue;
    double bytes = 0;
    specs.with_results(
        [&](const Results& so_far) { bytes = static_cast<double>(trace.checkpoint(so_far)); });
    due = before + std::max({std::min(before / kParts, kLongestLag), (age() - before) * kParts,
                             Seconds(bytes / kMostBytesPerSecond)});
  }
}

}  // namespace

std::jthread start_checkpoints(SpecSet& specs, recording::TraceRecorder& trace) {
  return std::jthread([&](const std::stop_token& stop) {
    try {
      keep_recording(stop, specs, trace);
    } catch (const std::exception& error) {
      print_notice(std::string("warning: the trace gets no more checkpoints: ") + error.what());
    }
  });
}

}  // namespace ptxprobe::session
