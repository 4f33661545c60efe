# Which global accesses lie outside every allocation that is live at the launch?
#
# One that begins inside and ends outside counts. One that lands in another allocation does not, and
# a framework's caching allocator hides its tensors' bounds. The summary warns of memory that could
# not be checked.
#
# An access that faults takes the counts of its launch along. With --flight-recorder its event is
# out before that.
probes:
  - name: out_of_bounds
    at: memory
    when: bounds == "outside"
    limit: 1000  # Of events. The counts go on.
    capture: [access, addr, size, file, line]
    by: [kernel, location, access]
    aggregate:
      accesses: count()
      lowest: min(addr)
    report:
      order_by: accesses
      top: 10
      message: >-
        {location} in {kernel}: {access} outside every live allocation, from address
        {lowest:#x} (accesses: {accesses:,}). Check the index against the size, and that the
        buffer is not freed.
