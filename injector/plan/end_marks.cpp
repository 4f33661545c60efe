#include "injector/plan/end_marks.h"

#include "probes/term_builder.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

void add_end_marks(Plan& plan, const KernelSites& sites) {
  abi::SiteTable& table = plan.table;
  if (table.emitters.empty()) return;
  plan.is_flight_recorder = true;
  table.cells.scratch_bytes = 4 * kWarpSlots;
  // Whatever emits is counted, and marks are counted where nobody looks.
  const uint32_t spare_cell = table.cells.total();
  ++table.cells.maxima;

  // The steps at one site run in the order of their probes.
  const uint32_t probe = table.probes.back();
  const auto emitter = static_cast<uint32_t>(table.emitters.size());
  table.emitters.push_back({.site = {.probe = probe, .at = std::string(abi::kEndMark)}});
  const Action marks{.trigger = probes::build::boolean(true),
                     .level = probes::Level::Warp,
                     .is_guarded = true,
                     .emits = true};
  for (const Site& site : sites.all()) {
    if (site.point != probes::AttachPoint::KernelExit) continue;
    plan.steps.push_back(
        {site.as(probes::AttachPoint::WarpExit), probe, marks, emitter, spare_cell});
  }
}

}  // namespace ptxprobe::injector
