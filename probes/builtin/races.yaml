# Which accesses to shared memory by two warps, one a write, have no barrier between them?
#
# It goes by the order that the kernel's barriers impose, so it needs no luck in timing.
probes:
  - name: races
    detail: true
    check: races
    report:
      order_by: -first_time
      top: 10
      message: >-
        {location} in {kernel}: {what} (launch {launch}, block {block}, offset {offset:#x};
        accesses: {accesses:,}).
