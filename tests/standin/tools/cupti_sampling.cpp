// PC sampling. All samples of a kernel are at its first instruction.
#include <cupti_pcsampling.h>

#include <array>
#include <map>
#include <set>

#include "tests/standin/tools/cupti.h"

using namespace ptxprobe::standin;

namespace {

constexpr std::array kReasons = {"selected", "long_scoreboard", "long_scoreboard_not_issued",
                                 "membar"};

struct Sampler {
  bool is_running = false;
  std::map<std::string, uint32_t> launches;  ///< Of each kernel, since its samples were taken.
  std::set<std::string> names;               ///< That have been handed out.
  bool has_dropped = false;
};

std::map<CUcontext, Sampler>& samplers() {
  static auto* all = new std::map<CUcontext, Sampler>;
  return *all;
}

Sampler& sampler_of(CUcontext context) {
  insist(has_sampler(context), "sampling has been enabled");
  return samplers().at(context);
}

}  // namespace

bool ptxprobe::standin::has_sampler(CUcontext context) { return samplers().contains(context); }

void ptxprobe::standin::sample_launch(const ObservedLaunch& launch) {
  if (!has_sampler(launch.context) || !sampler_of(launch.context).is_running) return;
  insist_on_original(launch);
  ++sampler_of(launch.context).launches[launch.kernel];
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams* own) {
  return switch_cupti(
      [&] { insist(samplers().try_emplace(own->ctx).second, "sampling is enabled only once"); });
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams* own) {
  return switch_cupti([&] { samplers().erase(own->ctx); });
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* own) {
  return enter_cupti([&] { *own->numStallReasons = kReasons.size(); });
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* own) {
  return enter_cupti([&] {
    for (uint32_t i = 0; i < own->numStallReasons; ++i) {
      own->stallReasonIndex[i] = i;
      std::snprintf(own->stallReasons[i], CUPTI_STALL_REASON_STRING_SIZE,
                    "smsp__pcsamp_warps_issue_stalled_%s", kReasons.at(i));
    }
  });
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams* own) {
  return enter_cupti([&] { sampler_of(own->ctx); });
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams* own) {
  return switch_cupti([&] { sampler_of(own->ctx).is_running = true; });
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams* own) {
  return switch_cupti([&] { sampler_of(own->ctx).is_running = false; });
}

/// Gives one kernel's samples at a time.
CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* own) {
  return enter_cupti([&] {
    Sampler& sampler = sampler_of(own->ctx);
    auto& data = *static_cast<CUpti_PCSamplingData*>(own->pcSamplingData);
    const bool drops = !std::exchange(sampler.has_dropped, true) && !reply("/drops").is_null();
    data.droppedSamples = drops ? reply("/drops").get<uint64_t>() : 0;
    data.totalNumPcs = data.remainingNumPcs = 0;
    if (sampler.launches.empty()) return;
    const auto entry = sampler.launches.extract(sampler.launches.begin());
    data.totalNumPcs = 1;
    data.remainingNumPcs = sampler.launches.size();
    CUpti_PCSamplingPCData& instruction = data.pPcData[0];
    instruction.functionName = const_cast<char*>(sampler.names.insert(entry.key()).first->c_str());
    instruction.pcOffset = 0;
    instruction.stallReasonCount = kReasons.size();
    for (uint32_t i = 0; i < kReasons.size(); ++i) {
      const nlohmann::json each = reply("/stalls/" + entry.key() + '/' + kReasons.at(i));
      instruction.stallReason[i] = {i, each.is_null() ? 0 : entry.mapped() * each.get<uint32_t>()};
    }
  });
}
