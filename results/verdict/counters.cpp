#include "results/verdict/counters.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace ptxprobe {

std::span<const KnownCounter> known_counters() {
  // clang-format off
  static constexpr auto kCounters = std::to_array<KnownCounter>({
      {"memory", "l1_hit_rate", "l1tex__t_sector_hit_rate.pct"},
      {"memory", "l2_hit_rate", "lts__t_sector_hit_rate.pct"},
      {"memory", "dram_bytes", "dram__bytes.sum"},
      {"memory", "dram_bytes_per_second", "dram__bytes.sum.per_second"},
      {"memory", "dram_use", "dram__throughput.avg.pct_of_peak_sustained_elapsed"},
      {"memory", "l2_use", "lts__t_sectors.avg.pct_of_peak_sustained_elapsed"},
      {"memory", "l1_use", "l1tex__data_pipe_lsu_wavefronts.avg.pct_of_peak_sustained_elapsed"},
      {"memory", "l1_sectors", "l1tex__t_sectors.sum"},
      {"memory", "local_load_sectors", "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum"},
      {"memory", "local_store_sectors", "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum"},
      {"compute", "instructions", "sm__inst_executed.sum"},
      {"compute", "active_lanes", "smsp__thread_inst_executed_per_inst_executed.ratio"},
      // sm__issue_active is nearly the same, and would take a third pass on Hopper.
      {"compute", "issue_use", "sm__inst_executed.avg.pct_of_peak_sustained_elapsed"},
      {"compute", "fma_use", "sm__inst_executed_pipe_fma.avg.pct_of_peak_sustained_elapsed"},
      {"compute", "alu_use", "sm__inst_executed_pipe_alu.avg.pct_of_peak_sustained_elapsed"},
      {"compute", "fp64_use", "sm__inst_executed_pipe_fp64.avg.pct_of_peak_sustained_elapsed"},
      {"compute", "xu_use", "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_elapsed"},
      {"compute", "lsu_use", "sm__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_elapsed"},
      {"compute", "tensor_use", "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"},
      {"compute", "fma_instructions", "sm__inst_executed_pipe_fma.sum"},
      {"compute", "lsu_instructions", "sm__inst_executed_pipe_lsu.sum"},
      {"occupancy", "occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active"},
      {"occupancy", "sm_active", "sm__cycles_active.avg.pct_of_peak_sustained_elapsed"},
      {"occupancy", "duration_ns", "gpu__time_duration.sum"},
  });
  // clang-format on
  return kCounters;
}

const KnownCounter* find_counter(std::string_view name) {
  const auto found = std::ranges::find(known_counters(), name, &KnownCounter::name);
  return found != known_counters().end() ? &*found : nullptr;
}

std::vector<std::string> metrics_of(const std::vector<std::string>& words) {
  std::vector<std::string> metrics;
  const auto add = [&](std::string_view metric) {
    if (std::ranges::count(metrics, metric) == 0) metrics.emplace_back(metric);
  };
  for (const std::string& word : words) {
    bool is_known = false;
    for (const KnownCounter& counter : known_counters()) {
      if (word != counter.set && word != counter.name) continue;
      is_known = true;
      add(counter.metric);
    }
    if (is_known) continue;
    if (word.find("__") == std::string::npos || word.find('.') == std::string::npos) {
      throw std::runtime_error(fmt::format(
          "--counters takes memory, compute, occupancy, or NVIDIA's names with their suffix, such "
          "as dram__bytes_read.sum; not '{}'",
          word));
    }
    // NVIDIA's tools count these by changing the kernel's code.
    if (word.find("_sass_") != std::string::npos) {
      throw std::runtime_error(fmt::format(
          "'{}' is no hardware counter; a probe such as -p inst-mix counts that", word));
    }
    add(word);
  }
  return metrics;
}

}  // namespace ptxprobe
