# Which global addresses does each thread touch, and which warps reach all over memory?
#
# There is an event for every lane of every access. Narrow a long run with --kernel or --sample.
params:
  mem_trace_reach: 64KiB  # Report a line whose warps span more bytes than this on average,
  mem_trace_sectors: 16  # in more sectors than this.
probes:
  - name: mem_trace
    at: memory
    when: space == "global"
    capture: [addr, size, access, file, line, ptx_line]

  - name: mem_trace_scatter
    detail: true
    at: memory
    when: has(sectors) && space == "global"  # Bulk copies have no sectors.
    level: warp
    by: [kernel, location]
    aggregate:
      accesses: count()
      reach: avg(warp_max(addr) - warp_min(addr))
      pieces: avg(sectors)
    report:
      having: reach > mem_trace_reach && pieces > mem_trace_sectors
      order_by: accesses * pieces
      top: 5
      message: >-
        {location} in {kernel}: a warp's addresses are scattered over {reach:,.0f} bytes, in
        {pieces:.0f} sectors. Store together what is used together, or sort the indices.
