# Which accesses leave the tensor, allocation or array that their pointer came from?
#
# One that lands in a live neighbour counts, and so does one to freed memory. The finding arrives
# even if the access faults.
probes:
  - name: out_of_bounds
    detail: true
    check: out-of-bounds
    report:
      order_by: -first_time
      top: 10
      message: >-
        {location} in {kernel}: {what} (launch {launch}, block {block}, thread {thread}; accesses:
        {accesses:,}).
