// Where events go on a timeline. Perfetto's and the HTML page's both follow this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "runtime/abi/host_events.h"
#include "runtime/collector/record.h"

namespace ptxprobe {

/// A row of the timeline.
struct Track {
  enum class Kind { Thread, Stream };

  Kind kind = Kind::Thread;
  std::string host;
  uint32_t pid = 0;
  uint32_t unit = 0;  ///< The thread, or the stream's device.
  uint64_t stream = 0;

  auto operator<=>(const Track&) const = default;
};

struct Slice {
  Track track;
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// The call on its thread, and then the GPU's work for it if that was timed.
std::vector<Slice> slices_of(const collector::Origin& origin, const abi::HostEvent& event);

/// Which of a probe's captures say when and where its events are, by index.
struct TimeCaptures {
  std::optional<size_t> time;   ///< Without it, events have no place in time.
  std::optional<size_t> begin;  ///< With it, an event lasts from then until `time`.
  std::optional<size_t> sm;

  /// A beginning is a variable that is only ever set to `time`, or a capture called `start` beside
  /// `time` as `end`.
  static TimeCaptures of(const probes::Spec& spec, const probes::Probe& probe);
};

/// Which of a record's words holds a capture, if at this site it is one integer known at run time.
std::optional<uint32_t> word_of(const abi::Emitter& emitter, std::optional<size_t> capture);

/// The index of the first capture that is just `field`.
std::optional<size_t> find_capture(const probes::Probe& probe, probes::Field field);

}  // namespace ptxprobe
