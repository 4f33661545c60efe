// Launch parameters that only the host can supply: the phase, and a map of the program's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace ptxprobe::abi {

/// Lies between the LaunchContext and the thresholds, in a twin that has LaunchNeeds.
struct LaunchFacts {
  uint64_t phase;        ///< The number of the path; 0 outside any phase.
  uint64_t phase_tests;  ///< A bit for each of LaunchNeeds::phase_tests that holds.
  uint64_t memory_map;   ///< The address of `map_entries` map_entry() words, and then UINT64_MAX.
  uint32_t map_entries;  ///< They are sorted, and the first begins at 0.
  uint32_t first_step;   ///< Of the binary search: `map_entries` rounded down to a power of two.
};

/// The value of `bounds`, as an index into its choices.
enum class Bounds : uint32_t { Inside, Outside, Unknown };

inline constexpr uint32_t kBoundsBits = 2;
/// A look-up in a memory map clamps higher addresses to this one.
inline constexpr uint64_t kLastMappedAddress = uint64_t{1} << 60;

/// One entry of a memory map: `bounds` holds for the addresses from `begin` up to the next entry.
constexpr uint64_t map_entry(uint64_t begin, Bounds bounds) {
  return begin << kBoundsBits | static_cast<uint32_t>(bounds);
}

/// Manifests store these numbers.
enum class PhaseRelation : uint32_t {
  Equals,       ///< phase == text
  Matches,      ///< phase ~ text
  IsMatchedBy,  ///< text ~ phase
};

struct PhaseTest {
  PhaseRelation relation = PhaseRelation::Equals;
  std::string text;

  auto members() { return std::tie(relation, text); }
  bool operator==(const PhaseTest&) const = default;
};

inline constexpr size_t kMaxPhaseTests = 64;

/// Which LaunchFacts a twin reads.
struct LaunchNeeds {
  bool phase = false;
  std::vector<PhaseTest> phase_tests;

  bool memory_map = false;
  std::vector<std::string> variables;  ///< Of the module and of the twin's, in device memory.
  bool uses_heap = false;              ///< It calls `malloc` or `free`.
  bool uses_driver_memory = false;     ///< The address of a parameter, or a grid's barrier.

  bool any() const { return phase || memory_map; }
  uint32_t facts_bytes() const { return any() ? sizeof(LaunchFacts) : 0; }
  auto members() {
    return std::tie(phase, phase_tests, memory_map, variables, uses_heap, uses_driver_memory);
  }
};

}  // namespace ptxprobe::abi
