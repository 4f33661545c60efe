# Where did the NaN that I see come from?
#
# An origin counts only if a NaN or an Inf leaves the kernel because of it, so an overflow inside a
# sigmoid or a mask of -inf is none. The origin of the first NaN comes first, and Infs that led to
# no NaN come last.
params:
  nan_least: 1  # Report a line where it happened in at least this many warp executions.
probes:
  - name: nan
    detail: true
    check: nan
    report:
      having: times >= nan_least
      order_by: "has(nan_time) ? -nan_time : -first_time - (1 << 62)"
      top: 10
      message: >-
        {location} in {kernel}: {what} (launch {launch}, block {block}, thread {thread}; warp
        executions: {times:,}).
