// Small kernels that make ptxas use every form of the table, and the inputs that they run on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ptxparse/image.h"

namespace ptxprobe::lifter {

struct Case {
  std::string kernel;       ///< Its name.
  std::string code;         ///< The lines that it is about.
  bool is_uniform = false;  ///< Its inputs are the first row of the table.
  bool is_exact = true;     ///< Its PTX defines every bit, so the interpreter can judge it.
  uint32_t threads = 0;     ///< In a block.
};

struct CaseModule {
  ptxparse::Architecture architecture;
  std::string ptx;
  std::vector<Case> cases;
};

/// The files of `tests/lifter/cases`, without their extension.
std::vector<std::string> case_families();

/// The cases of one family that the architecture has. `tests/lifter/cases/README.md` has the
/// format.
CaseModule case_module(const std::string& family, uint32_t sm);

inline constexpr uint32_t kCaseBlockThreads = 64;  ///< Twice that for a warpgroup.
inline constexpr uint32_t kCaseDynamicSharedBytes = 256;
inline constexpr uint32_t kCaseThreadWords =
    24;  ///< Its inputs, which it may overwrite, then its results.
inline constexpr uint32_t kCaseTableBytes = 2048;  ///< The inputs that a whole block shares.

/// Edge values of integers, floats and halves, mixed with random ones: 48 bytes for each of `count`
/// threads, at a stride of `stride` words.
std::vector<uint32_t> case_inputs(uint32_t count, uint32_t stride);

}  // namespace ptxprobe::lifter
