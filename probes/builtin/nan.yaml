# Where was a NaN or an Inf first made from finite inputs?
#
# Only arithmetic is watched, so an Inf that a mask moves, selects or carries along is not reported.
# The earliest line comes first. If nothing came from finite inputs, it reports the NaNs that came
# from an Inf, as when every element of a softmax's row is masked.
#
# `abs(x) < inf` tests for a finite number here, because isnan() would read an integer as a float.
params:
  nan_least: 1  # Report a line where it happened in at least this many warp executions.
probes:
  - name: nan
    detail: true
    at: instruction
    when:
      any:
        - all:
            - any:  # Instructions that can make one:
                - type ~ "*f*" && mnemonic in ("add", "sub", "mul", "fma", "mad", "div", "rcp")
                - mnemonic in ("sqrt", "rsqrt", "ex2", "lg2", "sin", "cos")
                - opcode ~ "cvt*f16*.*" && !(type ~ "*e*")  # Not from 8-bit floats such as e4m3.
                - opcode ~ "cvt*.f32.f64"
            - not: all(abs(dst) < inf)
            - all(abs(srcs) < inf) || isnan(dst) && !isnan(srcs)
        - all:  # A tensor-core result depends on the inputs of other lanes too.
            - mnemonic == "mma" || opcode ~ "wmma.mma*"
            - type ~ "f*" || type ~ "ue*"  # A block-scaled product ends in the type of its scales.
            - not: all(abs(dst) < inf)
            - warp_min(all(abs(srcs) < inf))
        - all:  # The results of wgmma become safe to read here. Its inputs are out of sight.
            - opcode ~ "wgmma.wait_group*" && has(dst)
            - not: all(abs(dst) < inf)
        - all:  # No probe can read tcgen05's results, so the summary reports a gap for it.
            - opcode ~ "tcgen05.mma*" && !(opcode ~ "*kind::i8*") && has(dst)
            - not: all(abs(dst) < inf)
    level: warp
    by: [kernel, location, opcode]
    # Each aggregate adds code to every floating-point instruction, so there are few.
    aggregate:
      times: count()
      # CUDA's logarithms make the NaN for a negative x as fma(x, inf, inf).
      from_finite: >-
        sum(mnemonic != "wgmma" && all(abs(srcs) < inf)
            || mnemonic == "fma" && abs(src(0)) < inf && src(1) == inf && src(2) == inf)
      first_time: min(time)
    report:
      let:
        unchecked: opcode ~ "wgmma*"
        made: >-
          unchecked ? "a NaN or Inf, from inputs that were not checked"
          : from_finite > 0 ? "a NaN or Inf from finite inputs" : "a NaN from an Inf"
      having: times >= nan_least && (from_finite > 0 || unchecked || total(from_finite) == 0)
      order_by: -first_time
      top: 10
      message: >-
        {location} in {kernel}: {opcode} made {made} (warp executions: {times:,}). Check its inputs
        for a zero divisor, a negative argument or a value too large for the type.
