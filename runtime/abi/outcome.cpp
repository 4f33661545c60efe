#include "runtime/abi/outcome.h"

#include <array>

namespace ptxprobe::abi {

const OutcomeInfo& describe(Outcome outcome) {
  static constexpr std::array<OutcomeInfo, kOutcomeCount> kTable = {{
      {"probed", "", ""},
      {"not_selected", "no probe names it", "widen --kernel or the probes' `kernel`"},
      {"no_sites", "no probe matches a site in it",
       "see the matching sites with `ptxprobe list SPECS FILE`"},
      {"launch_filter", "the launch was filtered out",
       "change --launch-skip, --launch-count or --launch-every"},
      {"limit_reached", "its probes had reached their limits", "raise `limit`"},
      {"assembling", "its probed code was still being assembled",
       "run for longer, or without --max-overhead"},
      {"over_budget", "probing it would have cost too much", "raise --max-overhead"},
      {"phase_filter", "it was launched outside the chosen phases",
       "change --phase; --host-trace lists the program's phases"},
      {"autotuning", "an autotuner was timing it, and probes would change its choice",
       "none is needed: the kernel that it chooses is probed"},
      {"trigger_false", "no probe's `when` can hold for its `caller`, `op` and `module`",
       "change `when`; `by: [caller, op, module]` lists them"},
      {"not_chosen", "`profile` probes only a few launches, of the kernels that need it",
       "use `ptxprobe run` to probe them all"},
      {"no_ptx", "its module has no PTX",
       "rebuild with PTX for this GPU, such as with nvcc -arch=sm_90 for an H100; in PyTorch, use "
       "torch.compile"},
      {"ptx_mismatch", "its module's PTX is not what the running code was built from",
       "rebuild with PTX for the same architecture: -gencode "
       "arch=compute_XX,code=[sm_XX,compute_XX]; or use that PTX anyway with --allow-ptx-mismatch"},
      {"closed_library", "it is from one of NVIDIA's closed libraries, which may not be decoded",
       "probe the kernels before and after it; --host-trace still times it"},
      {"unliftable", "its machine code could not be turned into PTX",
       "build it with PTX for this GPU, or leave it out with --kernel"},
      {"bad_ptx", "its PTX could not be read", "see the error in place with `ptxprobe list FILE`"},
      {"unsupported_ptx", "its PTX uses something that cannot be probed safely",
       "change what the detail names, or leave the kernel out with --kernel"},
      {"indirect_call", "it uses function pointers or virtual calls",
       "call the functions directly"},
      {"external_call", "it calls a function that is defined in another module",
       "build it in one translation unit, without -rdc"},
      {"device_launch", "it launches other kernels, which run unprobed too",
       "launch those from the host to probe them"},
      {"module_state", "it uses module state that probed code cannot share",
       "pass that state as a kernel parameter"},
      {"fused_arithmetic", "probes could change which multiplies and adds are fused",
       "write fmaf() or __fmul_rn() at that line, or build with --fmad=false"},
      {"registers", "the probed code does not fit the launch's registers",
       "capture fewer fields, or use fewer probes at once"},
      {"assembly_failed", "the probed code could not be assembled",
       "check the assembler with `ptxprobe doctor`"},
      {"graph", "its place in a CUDA graph cannot be changed safely",
       "see docs/compatibility.md#cuda-graphs"},
      {"legacy_launch", "it was launched through a deprecated call", "use cuLaunchKernel"},
      {"busy", "probed code cannot be loaded while another kernel keeps running",
       "launch the kernel once before the long-running one starts"},
      {"driver_error", "a driver call failed while the probed code was being set up",
       "if memory ran out, lower --ring-size; otherwise see `ptxprobe doctor`"},
      {"detached", "the program had lost contact with ptxprobe",
       "keep ptxprobe running, and the program from closing descriptors that it did not open"},
  }};
  return kTable.at(static_cast<size_t>(outcome));
}

}  // namespace ptxprobe::abi
