// gpu-scenarios: the runtime-API program that the GPU tests probe. Runs the scenario it is given.
#include <string>
#include <string_view>

#include "tests/gpu/scenarios/scenarios.h"

namespace scenario {
namespace {

struct Entry {
  std::string_view name;
  void (*run)();
};

constexpr Entry kScenarios[] = {
    {"variables", variables},
    {"generic_constant", generic_constant},
    {"device_printf", device_printf},
    {"large_sines", large_sines},
    {"fused_pairs", fused_pairs},
    {"carry_chain", carry_chain},
    {"overwritten_address", overwritten_address},
    {"guarded_accesses", guarded_accesses},
    {"device_functions", device_functions},
    {"deep_recursion", deep_recursion},
    {"exit_in_callee", exit_in_callee},
    {"return_before_barrier", return_before_barrier},
    {"return_before_shuffle", return_before_shuffle},
    {"one_branch", one_branch},
    {"generic_spaces", generic_spaces},
    {"typed_values", typed_values},
    {"atomics", atomics},
    {"parameters", parameters},
    {"many_registers", many_registers},
    {"cooperative", cooperative},
    {"large_shared", large_shared},
    {"clusters", clusters},
    {"architecture", architecture},
    {"repeated_launches", repeated_launches},
    {"streams_and_threads", streams_and_threads},
    {"device_reset", device_reset},
    {"exit_unsynchronised", exit_unsynchronised},
    {"abort_after_synchronising", abort_after_synchronising},
    {"graph_captured", graph_captured},
    {"graph_by_hand", graph_by_hand},
    {"graph_updates", graph_updates},
    {"graph_memory", graph_memory},
    {"graph_attributes", graph_attributes},
    {"graph_limits", graph_limits},
    {"launch_during_capture", launch_during_capture},
    {"waiting_kernel", waiting_kernel},
    {"wait_for_records", wait_for_records},
    {"per_thread_stream", per_thread_stream},
    {"sass_only", sass_only},
    {"function_pointer", function_pointer},
    {"warp_specialised", warp_specialised},
    {"wgmma_nan", wgmma_nan},
    {"staggered_exits", staggered_exits},
    {"tile_product", tile_product},
    {"live_registers", live_registers},
    {"zero_fill", zero_fill},
    {"bulk_copies", bulk_copies},
    {"late_arrival", late_arrival},
    {"distributed_shared_memory", distributed_shared_memory},
    {"access_patterns", access_patterns},
    {"pointer_chase", pointer_chase},
    {"merged_accesses", merged_accesses},
    {"whole_matrices", whole_matrices},
    {"textures", textures},
    {"failed_assertion", failed_assertion},
    {"virtual_calls", virtual_calls},
    {"dependent_launch", dependent_launch},
    {"debug_build", debug_build},
    {"separate_compilation", separate_compilation},
    {"mismatched_ptx", mismatched_ptx},
    {"thrust_and_cub", thrust_and_cub},
};

}  // namespace
}  // namespace scenario

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == "flood" && argc == 4) {
    scenario::flood(std::stoul(argv[2]), std::stoul(argv[3]));
    return 0;
  }
  for (const auto& entry : scenario::kScenarios) {
    if (entry.name != name) continue;
    entry.run();
    return 0;
  }
  std::fprintf(stderr, "usage: gpu-scenarios flood BLOCKS ROUNDS\n");
  for (const auto& entry : scenario::kScenarios) {
    std::fprintf(stderr, "       gpu-scenarios %s\n", std::string(entry.name).c_str());
  }
  return 2;
}
