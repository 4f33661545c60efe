// Launch parameters that only the host can supply: the phase, tests of texts, and a map of the
// program's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "probes/placeholders.h"
#include "runtime/abi/checks.h"

namespace ptxprobe::abi {

/// Lies between the LaunchContext and the thresholds, in a twin that has LaunchNeeds.
struct LaunchFacts {
  uint64_t phase;       ///< The number of the path; 0 outside any phase.
  uint64_t text_tests;  ///< A bit for each of LaunchNeeds::text_tests that holds.
  /// The address of two tables, for `bounds` and for `allocation`. Each has `map_entries`
  /// map_entry() words, and then UINT64_MAX, which also fills up the shorter one.
  uint64_t memory_map;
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
enum class TextRelation : uint32_t {
  Equals,       ///< subject == text
  Matches,      ///< subject ~ text
  IsMatchedBy,  ///< text ~ subject
};

/// A test of `phase`, `caller`, `op` or `module`, which the agent makes at each launch.
struct TextTest {
  TextRelation relation = TextRelation::Equals;
  std::string text;  ///< It may be a placeholder too.
  std::string subject = probes::placeholder("phase");

  auto members() { return std::tie(relation, text, subject); }
  bool operator==(const TextTest&) const = default;
};

inline constexpr size_t kMaxTextTests = 64;

/// Eight bytes of a kernel's parameters, which may be a pointer.
struct ParameterWord {
  uint32_t argument = 0;
  uint32_t offset = 0;

  auto operator<=>(const ParameterWord&) const = default;
};

/// The buffers that CheckFacts::table lists. Manifests store these numbers.
enum class ExtentTable : uint32_t {
  None,
  Arguments,
  All,
  /// The kernel polls memory, and so may be handed a buffer at a place that was free at its launch.
  AllLive,
};

/// What the host must do for a twin's checks.
struct CheckNeeds {
  static constexpr size_t kMostExtents = 96;  ///< The parameters of old PTX end at 4 KiB.
  static constexpr size_t kMostFactsBytes =
      sizeof(CheckFacts) + (1 + kMostExtents) * sizeof(Extent);

  uint32_t checks = 0;  ///< A bit for each Check.
  std::vector<ParameterWord> extents;
  ExtentTable table = ExtentTable::None;
  // These three are for Check::Nan.
  std::vector<ParameterWord> written;
  bool writes_elsewhere = false;  ///< Through a pointer that is not known to be one of those.
  bool hides_values = false;      ///< A NaN may pass through it unseen.

  bool has(Check check) const { return (checks >> static_cast<uint32_t>(check) & 1) != 0; }
  bool names_buffers() const { return has(Check::Nan) || has(Check::Bounds); }
  uint32_t facts_bytes() const {
    return checks == 0 ? 0 : sizeof(CheckFacts) + (1 + extents.size()) * sizeof(Extent);
  }
  auto members() {
    return std::tie(checks, extents, table, written, writes_elsewhere, hides_values);
  }
};

/// Which LaunchFacts a twin reads.
struct LaunchNeeds {
  bool phase = false;
  std::vector<TextTest> text_tests;

  bool memory_map = false;
  std::vector<std::string> variables;  ///< Of the module and of the twin's, in device memory.
  bool uses_heap = false;              ///< It calls `malloc` or `free`.
  bool uses_driver_memory = false;     ///< The address of a parameter, or a grid's barrier.

  CheckNeeds checks;

  bool any() const { return phase || !text_tests.empty() || memory_map; }
  uint32_t facts_bytes() const { return any() ? sizeof(LaunchFacts) : 0; }
  auto members() {
    return std::tie(phase, text_tests, memory_map, variables, uses_heap, uses_driver_memory,
                    checks);
  }
};

}  // namespace ptxprobe::abi
