// The scenarios of the gpu-scenarios program. Each checks its own results against the CPU.
#pragma once

#include "samples/common/runtime_api.h"
#include "tests/gpu/scenarios/facts.h"

namespace scenario {

using sample::Buffer;
using sample::check;
using sample::note;
using sample::require;
using sample::tabulate;
using sample::verify;

/// The `count` input words that most scenarios read.
inline std::vector<unsigned> words(unsigned count = kThreads) {
  return tabulate<unsigned>(count, word);
}

/// An attribute of the first device.
inline unsigned device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

// variables.cu
void variables();
void generic_constant();
void device_printf();
void large_sines();

// hazards.cu
void fused_pairs();
void carry_chain();
void overwritten_address();
void guarded_accesses();

// control.cu
void device_functions();
void deep_recursion();
void exit_in_callee();
void return_before_barrier();
void return_before_shuffle();
void one_branch();
void staggered_exits();

// values.cu
void generic_spaces();
void typed_values();
void atomics();
void parameters();

// operands.cu
void tile_product();
void live_registers();

// hopper.cu
void zero_fill();
void bulk_copies();
void late_arrival();
void distributed_shared_memory();

// warp_specialised.cu
void warp_specialised();
void wgmma_nan();

// resources.cu
void many_registers();
void cooperative();
void large_shared();
void clusters();
void architecture();

// launches.cu
void repeated_launches();
void streams_and_threads();
void device_reset();
void exit_unsynchronised();
void abort_after_synchronising();
void launch_during_capture();
void waiting_kernel();

// features.cu
void textures();
void failed_assertion();
void virtual_calls();

// graphs.cu
void graph_captured();
void graph_by_hand();
void graph_updates();
void graph_memory();
void graph_attributes();
void graph_limits();

// merged_accesses.cu
void merged_accesses();
void whole_matrices();

// rings.cu
void flood(unsigned blocks, unsigned rounds);
void wait_for_records();

// One file each, since each needs a module or compiler flags of its own.
void per_thread_stream();
void sass_only();
void function_pointer();
void access_patterns();
void pointer_chase();
void dependent_launch();
void debug_build();
void separate_compilation();
void mismatched_ptx();
void thrust_and_cub();

}  // namespace scenario
