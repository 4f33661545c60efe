# At which barriers do warps wait longest?
#
# It covers __syncthreads, named barriers, mbarrier waits and waits for wgmma. The cause of a long
# wait is in the code before the barrier, in the warp that arrives last.
params:
  barrier_wait_cycles: 2000  # Report a barrier whose average wait is longer than this.
probes:
  - name: barrier_wait
    at: barrier
    level: warp
    by: [kernel, location]
    aggregate:
      cycles: sum(elapsed)
      waits: count()
      longest: max(elapsed)
    report:
      let:
        average: f64(cycles) / waits
      having: average > barrier_wait_cycles
      order_by: cycles
      top: 5
      message: >-
        {location} in {kernel}: warps wait {average:,.0f} cycles at this barrier on average, and
        up to {longest:,}. Share the work before it evenly among the warps.
