// Reports the origin of a NaN or an Inf that leaves the kernel.
#pragma once

#include "runtime/device/checks/report.cuh"

namespace ptxprobe::device {

__device__ inline uint64_t origin_of(Arguments arguments, uint32_t site, bool is_nan) {
  // As abi::origin_offset().
  return arguments.scratch() + (site % abi::kOriginSites * 2 + is_nan) * sizeof(abi::Origin);
}

/// A value that is only passed on has one key for each kind, since it may flood the kernel.
__device__ inline uint64_t key_of_tag(Arguments arguments, uint32_t tag) {
  const uint64_t passed_on = uint64_t{1} << 32;
  if (tag >= abi::kNanTag)
    return (tag >> abi::kNanSiteShift & abi::kLoadedSite) != 0 ? passed_on : tag;
  if (tag >= abi::kMadeInfTag) return tag;
  if ((tag & abi::kLoadedSite) == 0) return 0;  // A mask.
  return passed_on * (2 + (load32(origin_of(arguments, tag, false)) >> 31));
}

/// The scratch memory is the block's part. The report has the Origin of the NaN, and of the Inf.
extern "C" __device__ __noinline__ void ptxprobe_report_nan(uint32_t request, uint32_t mask,
                                                            uint32_t tag) {
  const Arguments arguments{request};
  const uint64_t key = key_of_tag(arguments, tag);
  if (first_lane(__match_any_sync(mask, key)) == lane_id() && key != 0) {
    const Claim own = claim(arguments, key);
    count(arguments, own.slot);
    if (own.is_first) {
      const uint32_t nan_site = tag >> abi::kNanSiteShift;
#pragma unroll 1
      for (uint32_t i = 0; i < 4; ++i) {
        const uint64_t origin = origin_of(arguments, i < 2 ? nan_site : tag, i < 2);
        put_word(arguments, own.slot, i, load64(origin + i % 2 * 8));
      }
      const bool is_nan_loaded = (nan_site & abi::kLoadedSite) != 0;
      const uint64_t load = origin_of(arguments, is_nan_loaded ? nan_site : tag, is_nan_loaded);
      put_buffer(arguments, own.slot, load32(load + 4) | uint64_t{load32(load + 8)} << 32);
      store32(arguments.report(own.slot) + offsetof(Report, tag), tag);
      publish(arguments, own.slot, key);
    }
  }
  __syncwarp(mask);
}

}  // namespace ptxprobe::device
