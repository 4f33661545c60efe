// The problems that make a NaN or an Inf.
#include <algorithm>
#include <cmath>

#include "samples/problems/problems.h"

namespace sample::problems {
namespace {

/// Prints the checksum of `buffer`, or ends the program unless `count` of its values are not
/// finite.
void verify_non_finite(const char* name, const DriverBuffer<float>& buffer, unsigned count) {
  const std::vector<float> values = buffer.read();
  require(std::ranges::count_if(values, [](float x) { return !std::isfinite(x); }) == count,
          "the expected number of results are NaN or Inf");
  print_checksum(name, values);
}

}  // namespace

void nan_softmax(const Module& module, bool fixed) {
  constexpr unsigned kLarge = 20 * 32 + 5;
  std::vector<float> values(kThreads, 1);
  values[kLarge] = 100;
  const DriverBuffer<float> scores("scores", values);
  const DriverBuffer<float> out("out", kThreads);
  module.run("softmax", kBlocks, kBlockSize, scores.get(), out.get(), fixed);
  const std::vector<float> weights = out.read();
  for (unsigned i = 0; i < kThreads; ++i) {
    const unsigned row = i / 32;
    if (i == kLarge && !fixed) continue;
    double expected = i % 32 <= row ? 1.0 / (row + 1) : 0;
    if (row == kLarge / 32) expected = i == kLarge ? 1 : 0;
    require(std::abs(weights[i] - expected) < 1e-5, "each weight is that of a softmax");
  }
  verify_non_finite("out", out, fixed ? 0 : 1);
}

void nan_types(const Module& module, bool fixed) {
  std::vector<float> values(32, 2);
  if (!fixed) std::ranges::copy(std::vector<float>{0, 300, 1e5F, 1e30F}, values.begin() + 1);
  const DriverBuffer<float> in("in", values);
  const DriverBuffer<float> out("out", 8 * 32);
  module.run("every_type", 1, 32, in.get(), out.get());
  verify_non_finite("out", out, fixed ? 0 : 8);

  const DriverBuffer<float> scores("scores", {-INFINITY, fixed ? 1 : -INFINITY});
  const DriverBuffer<float> weights("weights", 2);
  module.run("masked_row", 1, 2, scores.get(), weights.get());
  verify_non_finite("weights", weights, fixed ? 0 : 2);
}

void nan_tensor(const Module& module, bool fixed) {
  constexpr unsigned kOnes = 0x3f803f80;
  constexpr unsigned kHuge = 0x7e007e00;
  constexpr unsigned kNans = 0x7fc07fc0;
  const unsigned pair = fixed ? kOnes : kHuge;
  const DriverBuffer<float> out("out", 128);
  // A NaN that comes in as an argument. Four lanes hold the results of its row.
  module.run("mma_product", 1, 32, out.get(), kOnes, kNans);
  verify_non_finite("passed on", out, 4);
  module.run("mma_product", 1, 32, out.get(), pair, pair);
  verify_non_finite("mma", out, fixed ? 0 : 32);
  module.run("wgmma_product", 1, 128, out.get(), pair);
  verify_non_finite("wgmma", out, fixed ? 0 : 128);
}

}  // namespace sample::problems
