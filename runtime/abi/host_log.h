// How host events get from the agent to ptxprobe: a ring in shared memory, which outlives the
// process.
//
//   | HostLogHeader | ...read====written... |      a position counts bytes and never wraps
// Writing  One thread at a time copies in an EntryHeader and the entry's bytes (wire.h), then
//          stores `written` (release). With no room it sends ReadHostLog, or drops the entry and
//          counts it.
// Reading  ptxprobe stores `read` (release) once the entries before it have reached their sink.
// Crashes  A call is logged when it returns and a range when it begins. Its GPU times or its end
//          follow in a HostEnding, so the event survives even if that never comes.
//
// Times in the log are those of CLOCK_MONOTONIC. ptxprobe moves them to the axis of host events.
#pragma once

#include <chrono>
#include <cstdint>
#include <tuple>

#include "runtime/abi/host_events.h"

namespace ptxprobe::abi {

inline constexpr uint64_t kHostLogBytes = uint64_t{4} << 20;
inline constexpr uint64_t kHostLogStart = 4096;  ///< Of the ring, after the header.

inline uint64_t log_time() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Counts of what could not be logged as an event.
struct HostCounts {
  uint64_t dropped = 0;         ///< Events.
  uint64_t unmatched_pops = 0;  ///< And ends of ranges that were not open.
  uint64_t ignored_ranges = 0;  ///< Too many were open.
  uint64_t serialised = 0;      ///< Programmatic dependent launches, which timing keeps apart.
  uint64_t unaligned = 0;       ///< Contexts whose %globaltimer could not be read.
};

struct HostLogHeader {
  alignas(64) uint64_t written;
  alignas(64) uint64_t read;
  alignas(64) HostCounts counts;
};

enum class EntryType : uint32_t { Event, Ending, Clock };

struct EntryHeader {
  EntryType type = EntryType::Event;
  uint32_t bytes = 0;  ///< That follow.
};

struct HostEntry {
  static constexpr EntryType kType = EntryType::Event;
  uint64_t id = 0;  ///< 0 if no HostEnding follows.
  HostEvent event;

  uint32_t stack = 0;

  auto members() { return std::tie(id, event, stack); }
};

/// For a phase, `end` is its pop. Otherwise these are the GPU's times, or 0 if they can't be had.
struct HostEnding {
  static constexpr EntryType kType = EntryType::Ending;
  uint64_t id = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
  bool is_unpopped = false;  ///< The phase ended with its thread.

  auto members() { return std::tie(id, begin, end, is_unpopped); }
};

struct ClockEntry {
  static constexpr EntryType kType = EntryType::Clock;
  ClockAlignment clock;
  bool has_offset = true;

  auto members() { return std::tie(clock, has_offset); }
};

}  // namespace ptxprobe::abi
