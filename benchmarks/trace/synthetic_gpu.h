// Keeps the mirrors of an H100's rings full of records of one address for each lane.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/abi/layout.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe {

enum class Addresses {
  Regular,    ///< As saxpy: each warp makes three coalesced accesses.
  Sparse,     ///< As a sparse product with rows of 4 to 11 entries, and a vector of 4 MiB.
  Scattered,  ///< Each is a random float of 1 GiB.
};

/// Each mirror is written once, and then published again and again. So it takes next to no time
/// from the drain, but unlike a GPU it leaves what fits of the 66 MiB in the processor's caches.
class SyntheticGpu {
 public:
  static constexpr abi::MirrorLayout kLayout = {132 * 64, abi::kMaxMirrorBytes};

  explicit SyntheticGpu(Addresses addresses);

  /// Of its records, for probe 0.
  static abi::SiteTable site_table();

  std::byte* region() { return region_.data(); }
  /// Those in all the mirrors together.
  uint64_t records() const { return records_; }
  uint64_t events() const { return events_; }

  /// Publishes each mirror `rounds` times, as soon as it is empty.
  void run(uint32_t rounds);

 private:
  std::vector<std::byte> region_ = std::vector<std::byte>(kLayout.size());
  uint64_t records_ = 0;
  uint64_t events_ = 0;
};

}  // namespace ptxprobe
