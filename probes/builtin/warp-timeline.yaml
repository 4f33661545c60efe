# When and where does each warp run, how full is the GPU, and does a launch end in a long tail?
#
# Times are nanoseconds on the GPU's timer. The tail starts when the last warp to start would end,
# had it the average lifetime. -D warp_timeline_all=1 reports the occupancy of launches without one.
params:
  warp_timeline_percent: 30  # Report a launch whose tail is more than this share of it,
  warp_timeline_ns: 20000  # and longer than this.
  warp_timeline_all: 0
  warp_timeline_slots: 0  # The warps that an SM can hold; 0 asks the device.
vars: {started: u64, first_line: u32}
probes:
  - name: warp_timeline_start
    detail: true
    at: kernel.entry
    set:
      started: time
      first_line: 'has(line) ? line : has(pc) ? pc : ptx_line'

  - name: warp_timeline
    detail: true
    at: warp.exit
    capture: {start: started, end: time, sm: sm}
    by:
      kernel: kernel
      file: 'has(line) ? file : has(pc) ? "SASS" : "PTX"'  # As `location` does.
      line: first_line
      pid: pid
      launch: launch
    aggregate:
      warps: count()
      blocks: sum(warp == 0)
      last_sm: max(sm)
      slots: 'max(warp_timeline_slots ? warp_timeline_slots : warp_slots)'
      warp_ns: sum(time - started)
      first_start: min(started)
      last_start: max(started)
      last_end: max(time)
    report:
      let:
        span: last_end - first_start
        tail: max(last_end - last_start - f64(warp_ns) / warps, 0)
        percent: 100 * tail / span
        sms: min(blocks, last_sm + 1)  # Those that got a block.
        occupancy: 100.0 * warp_ns / span / sms / slots
      having: warp_timeline_all || percent > warp_timeline_percent && tail > warp_timeline_ns
      order_by: tail
      top: 5
      message: >-
        {file:name}:{line} in {kernel}: launch {launch} spends the last {percent:.0f}% of its
        {span:,} ns on its slowest warps; achieved occupancy is {occupancy:.1f}% on {sms} SMs. A long
        tail means that some blocks have more work than others.
