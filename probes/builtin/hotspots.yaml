# Which lines execute the most instructions?
#
# Counts are of PTX instructions, or in lifted code of machine instructions,
# once for each warp. They measure work, not time.
params:
  hotspots_percent: 50  # Report a line with more than this share of all instructions.
probes:
  - name: hotspots
    at: [instruction, branch]  # `branch` adds those that no lane takes.
    level: warp
    by:
      kernel: kernel
      # Without lines, a row is ten instructions.
      file: 'has(user_line) ? user_file : has(pc) ? "SASS" : "PTX"'
      line: 'has(user_line) ? user_line : has(pc) ? pc / 160 * 160 : ptx_line / 10 * 10'
    aggregate:
      executed: count()
    report:
      let:
        percent: 100.0 * executed / total(executed)
      having: percent > hotspots_percent
      order_by: executed
      top: 5
      message: >-
        {file:name}:{line} in {kernel}: this line executes {percent:.0f}% of all instructions
        ({executed:,}). `ptxprobe profile` says whether instructions are what bounds the kernel.
