// Size limits on input, each far above what compilers produce. docs/limits.md lists them.
// Most guard a place where a little text or a few bytes would cost a great deal of time or memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ptxparse {

inline constexpr size_t kMaxPtxBytes = size_t{1} << 30;  ///< Of one module.
inline constexpr size_t kMaxScopeDepth = 1024;
inline constexpr int kMaxOperandDepth = 200;

/// Each name in `.reg .b32 a, b;` gets a copy of what precedes the first.
inline constexpr size_t kMaxQualifiers = 16;
inline constexpr size_t kMaxQualifierBytes = 64;
inline constexpr size_t kMaxAttributes = 4;  ///< And as many arguments for each.

/// What the `L<N>` in a module's target lists stand for, and the length of such an `L`.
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
