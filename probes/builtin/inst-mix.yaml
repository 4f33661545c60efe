# What kinds of instruction does each kernel execute, and which lines use the slow kinds?
#
# Counts are of PTX instructions, or in lifted code of machine instructions, once for each warp.
params:
  inst_mix_percent: 10  # Report a line whose slow instructions are more than this share of all.
probes:
  - name: inst_mix
    at: &everywhere [instruction, branch]  # `branch` adds those that no lane takes.
    level: warp
    by: kernel
    aggregate:
      instructions: count()
      branches: sum(mnemonic in ("bra", "brx"))
      memory: sum(has(access))
      tensor: sum(opcode ~ "mma.*" || opcode ~ "*.mma*")

  - name: inst_mix_slow
    detail: true
    at: *everywhere
    level: warp
    by: {kernel: kernel, file: user_file, line: user_line}
    aggregate:
      instructions: count()
      doubles: sum(opcode ~ "*.f64*" && mnemonic in ("add", "sub", "mul", "fma", "mad", "cvt", "rcp", "sqrt"))
      conversions: sum(mnemonic == "cvt" && opcode ~ "*.f64*" && opcode ~ "*.f32*")
      # The approximate divisions are cheap.
      divisions: sum(mnemonic in ("div", "rem") && !(opcode ~ "*.approx*" || opcode ~ "*.full*"))
    report:
      let:
        percent: 100.0 * (doubles + divisions) / total(instructions)
      having: percent > inst_mix_percent
      order_by: percent
      top: 5
      message: >-
        {file:name}:{line} in {kernel}: {doubles:,} double-precision operations and {divisions:,}
        divisions are {percent:.0f}% of all instructions. Look for a double-precision constant, or a
        divisor that could be a constant.
