# Which atomics have many lanes of a warp queueing for one address?
#
# It looks inside each warp. Warps that meet on an address with one lane each are not reported.
params:
  atomic_contention_lanes: 4  # Report a line with more lanes than this on one address, on average.
probes:
  - name: atomic_contention
    detail: true
    prefer_lifted: true  # ptxas combines some atomics.
    at: atomic
    level: warp
    by: [kernel, location]
    aggregate:
      queued: sum(same_addr_lanes - 1)  # Lanes behind the first, at the busiest address.
      atomics: count()
      worst: max(same_addr_lanes)
    report:
      let:
        lanes: 1 + f64(queued) / atomics
      having: lanes > atomic_contention_lanes
      order_by: queued
      top: 5
      message: >-
        {location} in {kernel}: {lanes:.1f} lanes of a warp update the same address, in
        {atomics:,} atomics. Combine their values first and let one lane do it.
