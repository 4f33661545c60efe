// Sizes and inputs that the compatibility scenarios and their tests share.
#pragma once

#include <vector>

#include "tests/gpu/scenarios/facts.h"

namespace scenario {

/// `dependent_launch` launches this many pairs of kernels.
constexpr unsigned kDependentPairs = 4;

/// The thread whose assertion fails in the second launch of `failed_assertion`.
constexpr unsigned kFailingThread = 33;

/// Too many for one block, so that CUB sorts them with its Onesweep kernel.
constexpr unsigned kSortedKeys = 10000;

/// The first `count` input words, stably sorted by their lowest byte.
inline std::vector<unsigned> words_by_low_byte(unsigned count) {
  std::vector<unsigned> sorted;
  for (unsigned byte = 0; byte < 256; ++byte) {
    for (unsigned i = 0; i < count; ++i) {
      if (word(i) % 256 == byte) sorted.push_back(word(i));
    }
  }
  return sorted;
}

/// Thread t of `stamp` stores this. Each version of its module has other code under the same names.
constexpr unsigned stamp_value(unsigned version, unsigned ticket, unsigned t) {
  return version * 1'000'000 + ticket * 1000 + t;
}

/// `contexts` has this many, and launches `stamp` kStampsEach times in each.
constexpr unsigned kContexts = 3;
constexpr unsigned kStampsEach = 6;

constexpr unsigned kGreenContexts = 3;

/// `reloaded` loads this many versions of its module.
constexpr unsigned kVersions = 4;

/// One warp runs `take_turns`. Each of its lanes stores kStoresPerTurn times in each turn.
constexpr unsigned kTurns = 3;
constexpr unsigned kStoresPerTurn = 32;
constexpr unsigned kTurnWords = kTurns * kStoresPerTurn * 32;

}  // namespace scenario
