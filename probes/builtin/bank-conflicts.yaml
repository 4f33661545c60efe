# Which shared-memory accesses take extra passes because lanes meet in a bank?
#
# Shared memory has 32 banks of 4-byte words. Different words of one bank are served in turn.
params:
  bank_conflicts_passes: 0.5  # Report a line with more extra passes than this in an average access.
probes:
  - name: bank_conflicts
    detail: true
    prefer_lifted: true  # ptxas merges and removes accesses.
    at: memory
    # The `space` of a cp.async is that of its global side.
    when: has(bank_conflicts) && (has(shared_addr) || space == "shared")
    level: warp
    by: [kernel, location]
    aggregate:
      conflicts: sum(bank_conflicts)
      accesses: count()
      worst: max(bank_conflicts)
    report:
      let:
        per_access: f64(conflicts) / accesses
      having: per_access > bank_conflicts_passes
      order_by: conflicts
      top: 5
      message: >-
        {location} in {kernel}: bank conflicts add {per_access:.1f} passes to each access
        ({conflicts:,} in all). Pad the array's rows or swizzle its index.
