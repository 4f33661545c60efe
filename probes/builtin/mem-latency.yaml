# Which global loads take long to arrive?
#
# Each load is timed on its own, so loads that would overlap don't while they are probed.
params:
  mem_latency_cycles: 150  # Report a line whose average load takes longer than this,
  mem_latency_percent: 10  # if it has more than this share of all the waiting.
probes:
  - name: mem_latency
    at: load
    when: space == "global"
    level: warp
    by: [kernel, location]
    aggregate:
      cycles: sum(latency)
      loads: count()
      spread: hist(latency)
    report:
      let:
        average: f64(cycles) / loads
        percent: 100.0 * cycles / total(cycles)
      having: average > mem_latency_cycles && percent > mem_latency_percent
      order_by: cycles
      top: 5
      message: >-
        {location} in {kernel}: a load takes {average:,.0f} cycles on average, {percent:.0f}% of
        all waiting for loads. `ptxprobe profile` says whether other warps hide that, and what causes it.
