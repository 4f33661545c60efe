# The rules of `ptxprobe profile`: which probes a kernel gets, and what a fix would gain.
# docs/profile.md lists the columns. Add rules, or replace one by its name, with --rules FILE.
rules:
  # ---- A kernel's lines

  - name: strided_access
    for: line
    probe: coalescing
    probe_when: stall_long_scoreboard + stall_lg_throttle + stall_drain > 0.25
    let:
      waiting: stall_long_scoreboard + stall_lg_throttle + stall_drain
    having: used > 1.5 * needed
    gain_ns: gpu_ns * waiting * (used - needed) / total(used)
    message: >-
      {location} in {kernel}: this line uses {used / needed:.1f}x the sectors that its bytes need.
      Give neighbouring threads neighbouring addresses.

  - name: bank_conflicts
    for: line
    probe: bank_conflicts
    probe_when: stall_mio_throttle + stall_short_scoreboard > 0.2
    let:
      waiting: stall_mio_throttle + stall_short_scoreboard
    having: conflicts > 0.5 * accesses
    gain_ns: gpu_ns * waiting * conflicts / total(conflicts + accesses)
    message: >-
      {location} in {kernel}: bank conflicts add {conflicts / accesses:.1f} passes to each access to
      shared memory. Pad the array's rows or swizzle its index.

  - name: divergence
    for: line
    probe: divergence
    probe_when: active_lanes < 26
    having: split > 0.25 * branches
    gain_ns: gpu_ns * (1 - active_lanes / 32) * min(1, compute_use / 0.7) * split / total(split)
    message: >-
      {location} in {kernel}: the warp splits at {split / branches:.0%} of these branches, and each
      side runs with the other's lanes idle. Put threads that go the same way in the same warp.

  - name: contended_atomics
    for: line
    probe: atomic_contention
    probe_when: stall_long_scoreboard + stall_lg_throttle + stall_drain > 0.25 && !(dram_use > 0.5)
    let:
      waiting: stall_long_scoreboard + stall_lg_throttle + stall_drain
    having: queued > 3 * atomics
    gain_ns: gpu_ns * waiting * queued / total(queued + atomics)
    message: >-
      {location} in {kernel}: {1 + queued / atomics:.1f} lanes of a warp update the same address, one
      after the other. Combine their values first and let one thread of the block do it.

  - name: accidental_doubles
    for: line
    probe: inst_mix_slow
    probe_when: fp64_use > 0.02 && max(xu_use, fp64_use) > 0.2
    having: conversions > 0.3 * doubles
    gain_ns: gpu_ns * max(xu_use, fp64_use) * doubles / total(doubles)
    message: >-
      {location} in {kernel}: this line converts floats to doubles and back, in
      {conversions / total(instructions):.0%} of the kernel's instructions. Write its constants with
      an f, and call float functions.

  - name: uneven_barrier
    for: line
    probe: barrier_wait
    probe_when: stall_barrier > 0.25 && max(memory_use, compute_use) < 0.6
    having: cycles > 1000 * waits && cycles > 0.2 * total(cycles)
    gain_ns: gpu_ns * stall_barrier * (1 - max(memory_use, compute_use)) * cycles / total(cycles)
    message: >-
      {location} in {kernel}: warps wait {cycles / waits:,.0f} cycles at this barrier on average.
      Share the work before it evenly among the warps.

  # ---- Whole kernels

  - name: spills
    for: kernel
    let:
      share: (local_load_sectors + local_store_sectors) / l1_sectors
    having: local_bytes > 0 && share > 0.1
    gain_ns: gpu_ns * share * (1 - compute_use)
    message: >-
      {location} in {kernel}: local memory, {local_bytes:,.0f} bytes a thread, is {share:.0%} of the
      kernel's traffic. Allow it more than {registers} registers, keep fewer values alive, or index
      its arrays with constants.

  - name: low_occupancy
    for: kernel
    let:
      busiest: max(memory_use, compute_use)
      waiting: stall_long_scoreboard + stall_short_scoreboard + stall_wait
    having: possible_occupancy <= 0.5 && grid_blocks > sms * blocks_per_sm && busiest < 0.5 && !(tensor_use > 0.1)
    gain_ns: gpu_ns * waiting * (1 - max(busiest / 0.8, possible_occupancy))
    message: >-
      {location} in {kernel}: only {possible_occupancy:.0%} of an SM's warps fit, too few to hide their
      waits, and no unit is over {busiest:.0%} busy. The limit is its {occupancy_limit}: it has
      {registers} registers, {shared_bytes:,.0f} bytes of shared memory and {block_threads} threads a block.

  - name: tail
    for: kernel
    having: sm_active < 0.7 && grid_blocks >= sms && duration_ns * (1 - sm_active) > 15000
    gain_ns: gpu_ns * (1 - sm_active / 0.95)
    message: >-
      {location} in {kernel}: an SM has work for only {sm_active:.0%} of the kernel's time, as a few of
      its {grid_blocks:,.0f} blocks end long after the rest. Split the long blocks, or start them first.

  - name: small_grid
    for: kernel
    having: grid_blocks < 0.7 * sms && bound != "launch" && !(memory_use > 0.6) && !(kernel ~ "nccl*")
    gain_ns: (gpu_ns - 8000 * launches) * (1 - grid_blocks / sms)
    message: >-
      {location} in {kernel}: a grid of {grid_blocks} leaves most of the {sms} SMs idle. Split the
      work into more blocks.

  - name: little_reuse
    for: kernel
    let:
      loads: lsu_instructions / fma_instructions
    having: max(l1_use, lsu_use) > 0.6 && dram_use < 0.4 && loads > 0.5 && fma_use > 0.05
    gain_ns: gpu_ns * 0.5 * (max(l1_use, lsu_use) - fma_use)
    message: >-
      {location} in {kernel}: it has {loads:.1f} loads and stores for each multiply-add, which keep L1
      and shared memory {max(l1_use, lsu_use):.0%} busy. Let each thread compute several results from
      the values that it has loaded.

  - name: unaligned_product
    for: kernel
    having: kernel ~ "*cutlass*tensorop*f16*gemm*_align1>" || kernel ~ "*cutlass*tensorop*f16*gemm*_align2>"
    gain_ns: gpu_ns * (1 - tensor_use / 0.7)
    message: >-
      {location} in {kernel}: a size or an address of this matrix product is not aligned, so cuBLAS
      chose a kernel that keeps the tensor cores {tensor_use:.0%} busy. Pad its sizes to multiples of 8.

  # ---- The host

  - name: tiny_launches
    for: call
    having: kind == "launch" && calls >= 500 && gpu_ns < 12000 * calls
    gain_ns: 0.5 * gpu_ns + min(idle_ns, host_ns)
    message: >-
      {location}: {calls:,.0f} launches take {gpu_ns / calls / 1000:.1f} us each on the GPU, most of it
      the launch itself. Give each more work, fuse them, or replay them as a graph.

  - name: needless_wait
    for: call
    having: calls >= 5 && lost_overlap_ns > 0
    gain_ns: lost_overlap_ns
    message: >-
      {location}: the host waits for the GPU here {calls:,.0f} times, and the GPU then waits for the
      host's next work. Unless the result is needed at once, wait later or less often.

  - name: pageable_copy
    for: call
    having: kind == "pageable_copy" && bytes > 65536 * calls
    gain_ns: gpu_ns - 1e9 * bytes / link_bytes_per_second
    message: >-
      {location}: copies of pageable memory reach {bytes / gpu_ns:.1f} GB/s, where the link can carry
      {link_bytes_per_second / 1e9:.0f}. Pin it, with cudaHostAlloc or pin_memory=True.

  - name: thrashing
    for: allocation
    let:
      moved: bytes_to_device + bytes_between_devices
      # CUPTI times the host's copies, but not its faults. They are taken to cost what the GPU's do.
      host_fault_ns: max(to_host_ns, gpu_fault_ns * bytes_to_host / moved)
    having: moved > 3 * bytes
    gain_ns: (gpu_fault_ns + host_fault_ns) * (1 - bytes / moved)
    message: >-
      {location}: this unified memory moved to a GPU {moved / bytes:.0f}
      times over, in {gpu_faults:,.0f} GPU and {cpu_faults:,.0f} CPU faults. Keep its users on one side,
      or move it with cudaMemPrefetchAsync.

  - name: throttling
    for: device
    having: throttled > 0.2
    gain_ns: gpu_ns * throttled * (1 - sm_clock_mhz / max_sm_clock_mhz)
    message: >-
      {device} was slowed for power or heat in {throttled:.0%} of the readings, to
      {sm_clock_mhz:.0f} of {max_sm_clock_mhz:.0f} MHz on average. Check its power limit and its cooling.
