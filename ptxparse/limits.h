// Size limits on input, each far above what compilers produce. docs/limits.md lists them.
// Most stop a small input from expanding into a great deal of time or memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ptxparse {

inline constexpr size_t kMaxPtxBytes = size_t{1} << 30;  ///< Of one module.
inline constexpr size_t kMaxScopeDepth = 1024;
inline constexpr int kMaxOperandDepth = 200;

/// In one declaration. Each name in `.reg .b32 a, b;` gets a copy of the qualifiers.
inline constexpr size_t kMaxQualifiers = 16;
inline constexpr size_t kMaxQualifierBytes = 64;
inline constexpr size_t kMaxAttributes = 4;  ///< And as many arguments for each.

/// The labels that all `L<N>` in a module's target lists expand to, and the length of such an `L`.
inline constexpr size_t kMaxRangeTargets = size_t{1} << 16;
inline constexpr size_t kMaxRangePrefixBytes = 1024;

/// In one function. A `brx.idx` counts once for each entry of its list.
inline constexpr size_t kMaxBranchTargets = size_t{1} << 20;
inline constexpr size_t kMaxLoopDepth = 256;
inline constexpr size_t kMaxLiveRanges = size_t{1} << 23;

/// An image's entries may together unpack to this much, plus this many times the image's size.
inline constexpr uint64_t kMaxUnpackedBytes = uint64_t{2} << 30;
inline constexpr uint64_t kMaxUnpackedRatio = 64;

}  // namespace ptxparse
