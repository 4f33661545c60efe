// The instruction modifiers that the interpreter understands, as a set that is quick to test.
#pragma once

#include <algorithm>
#include <bitset>
#include <iterator>
#include <string_view>

namespace ptxprobe::standin {

// clang-format off
inline constexpr std::string_view kModifierNames[] = {
    "hi", "lo", "wide", "cc", "sat", "ftz", "approx", "full", "shiftamt", "l", "r", "wrap",
    "clamp", "rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi",
    "eq", "ne", "lt", "le", "gt", "ge", "ls", "hs", "equ", "neu", "ltu", "leu", "gtu", "geu", "num",
    "nan", "finite", "infinite", "number", "notanumber", "normal", "subnormal",
    "and", "or", "xor", "add", "inc", "dec", "min", "max", "cas", "exch", "popc", "noftz",
    "global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func",
    "to", "v2", "v4", "v8",
    "weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "mmio", "cta", "gpu", "gl",
    "sys", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt",
    "uni", "idx", "sync", "aligned", "arrive", "red", "warp", "up", "down", "bfly", "all", "any",
    "ballot", "relu", "NaN", "pack", "satfinite", "async", "commit_group", "wait_group", "wait_all",
    "L1", "L2", "wait", "launch_dependents", "row", "col", "trans", "m8n8", "x1", "x2", "x4",
    "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64", "sp", "sp::ordered_metadata", "mma_async", "fence",
    "cluster", "shared::cluster", "proxy", "mbarrier", "mbarrier_init", "init", "inval", "arrive_drop",
    "expect_tx", "complete_tx", "test_wait", "try_wait", "parity", "noinc",
    "bulk", "bulk_group", "read", "reduce", "prefetch", "tensor", "tile", "1d", "2d", "3d", "4d", "5d",
    "tensormap", "tensormap::generic", "mbarrier::complete_tx::bytes", "multicast::cluster",
    "L2::cache_hint"};
// clang-format on

/// A modifier's name, looked up at compile time: a misspelt one doesn't build.
class Modifier {
 public:
  consteval Modifier(const char* name) {
    while (kModifierNames[index_] != name) ++index_;
  }
  size_t index() const { return index_; }

 private:
  size_t index_ = 0;
};

class Modifiers {
 public:
  /// Adds `name` (with no dot). False if the interpreter doesn't know it.
  bool add(std::string_view name) {
    const auto* found = std::ranges::find(kModifierNames, name);
    if (found == std::end(kModifierNames)) return false;
    present_.set(found - std::begin(kModifierNames));
    return true;
  }
  bool has(Modifier modifier) const { return present_[modifier.index()]; }

 private:
  std::bitset<std::size(kModifierNames)> present_;
};

}  // namespace ptxprobe::standin
