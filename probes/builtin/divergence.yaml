# Which branches send the lanes of a warp different ways?
#
# Such a warp runs both sides, one after the other. A bounds check that splits only the last warp of
# a large grid stays below the threshold.
params:
  divergence_percent: 25  # Report a line whose branches split the warp more often than this.
probes:
  - name: divergence
    detail: true
    at: branch
    level: warp
    by: [kernel, location]
    aggregate:
      split: sum(divergent)
      branches: count()
    report:
      let:
        percent: 100.0 * split / branches
      having: percent > divergence_percent
      order_by: split
      top: 5
      message: >-
        {location} in {kernel}: the warp splits at {percent:.0f}% of these branches
        ({split:,} of {branches:,}). Put threads that go the same way in the same warp.
