# In which loops do most lanes of a warp sit idle while a few go on?
#
# A warp stays in a loop until its last lane leaves. For warps that wait for other warps, see
# barrier-wait and warp-timeline.
params:
  loop_imbalance_ratio: 1.5  # Report a loop where a warp makes this many times its threads' trips.
probes:
  - name: loop_imbalance
    detail: true
    at: loop
    level: warp
    by: [kernel, location]
    aggregate:
      warp_trips: count()
      thread_trips: sum(active_lanes)
      warps: sum(iteration == 0)  # Those that entered the loop.
      threads: 'sum(iteration == 0 ? active_lanes : 0)'
    report:
      let:
        per_warp: f64(warp_trips) / warps
        per_thread: f64(thread_trips) / threads
      having: per_warp > loop_imbalance_ratio * per_thread
      order_by: warps * (per_warp - per_thread)
      top: 5
      message: >-
        {location} in {kernel}: a warp makes {per_warp:.1f} trips of this loop, but its average
        thread needs {per_thread:.1f}. Sort the work by length, or share long items among lanes.
