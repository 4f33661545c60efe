// Reads traces, and gives their results to a format.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/format/chunks.h"
#include "results/format.h"

namespace ptxprobe::recording {

struct TraceInput {
  std::string name;
  /// Each source starts at the beginning. Both may throw std::runtime_error.
  std::function<trace::ByteSource()> open;
  bool can_reopen = true;  ///< Not a pipe.
};

/// `bytes` must outlive it.
TraceInput trace_in_memory(std::string_view bytes, std::string name = "trace");

struct ReplayHooks {
  /// Once there is something to report, and before the format is given any of it.
  std::function<void()> begin = [] {};
  /// With the bytes read so far, of all inputs.
  std::function<void(uint64_t)> progress = [](uint64_t) {};
  /// When all is read, before the format is finished.
  std::function<void()> end = [] {};
};

/// Gives `format` what is intact in `inputs`, merged, and finishes it. Whatever is missing is among
/// the gaps of the results. Throws std::runtime_error if an input can't be read, or if none has
/// anything of a trace. What is returned has no rows, findings or events, since its specs are gone.
Results replay(const std::vector<TraceInput>& inputs, Format& format,
               const ReplayHooks& hooks = {});

}  // namespace ptxprobe::recording
