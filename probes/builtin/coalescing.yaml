# Which global accesses fetch more 32-byte sectors than their bytes need?
#
# A warp that reads 32 neighbouring floats uses 4 sectors. With a stride it uses up to 32.
params:
  coalescing_waste: 1.5  # Report a line that uses more than this many times the sectors it needs.
probes:
  - name: coalescing
    detail: true
    at: memory
    when: has(sectors) && space == "global"  # Bulk copies have no sectors.
    level: warp
    by: [kernel, location, access]
    aggregate:
      used: sum(sectors)
      accesses: count()
      needed: sum(sectors_needed)
    report:
      let:
        waste: f64(used) / needed
      having: waste > coalescing_waste
      order_by: used - needed
      top: 5
      message: >-
        {location} in {kernel}: this {access} uses {waste:.1f}x the sectors it needs
        ({used:,} for {needed:,}). Give neighbouring threads neighbouring addresses.
