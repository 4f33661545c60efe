// The range profiler. Each pass reads ten metrics. One that the replies lack is the launch's
// number of blocks, and one with "unknown" in its name is refused.
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <cmath>
#include <map>
#include <vector>

#include "tests/standin/tools/cupti.h"

using namespace ptxprobe::standin;

struct CUpti_Profiler_Host_Object {
  size_t metrics = 0;
};

/// A range is one launch.
struct CUpti_RangeProfiler_Object {
  struct Range {
    ObservedLaunch launch;
    size_t passes = 0;
  };

  CUcontext context = nullptr;
  std::vector<Range> ranges;
  size_t passes = 0;
  size_t pass = 0;
  size_t position = 0;
  bool is_running = false;
  bool is_spoilt = false;
};

namespace {

constexpr size_t kMetricsInPass = 10;

std::map<CUcontext, CUpti_RangeProfiler_Object>& profilers() {
  static auto* all = new std::map<CUcontext, CUpti_RangeProfiler_Object>;
  return *all;
}

/// Counter data holds only its context.
CUpti_RangeProfiler_Object& profiler_of(const uint8_t* data) {
  return profilers().at(*reinterpret_cast<const CUcontext*>(data));
}

}  // namespace

void ptxprobe::standin::count_launch(const ObservedLaunch& launch) {
  const auto found = profilers().find(launch.context);
  if (found == profilers().end() || !found->second.is_running) return;
  insist_on_original(launch);
  CUpti_RangeProfiler_Object& profiler = found->second;
  // The agent can't always keep its own kernels out, and must then not use the readings.
  profiler.is_spoilt |= launch.kernel.starts_with("ptxprobe_");
  if (profiler.is_spoilt) return;
  if (profiler.pass == 0) profiler.ranges.push_back({launch});
  insist(profiler.position < profiler.ranges.size(), "no pass has more launches than the first");
  CUpti_RangeProfiler_Object::Range& range = profiler.ranges[profiler.position++];
  insist(range.launch.kernel == launch.kernel && range.launch.blocks == launch.blocks &&
             range.passes++ == profiler.pass,
         "each pass has the same launches");
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) {
  return enter_cupti([] {});
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* own) {
  return enter_cupti([&] { own->pChipName = "stand-in"; });
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params* own) {
  return enter_cupti([&] { own->pHostObject = new CUpti_Profiler_Host_Object; });
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params* own) {
  return enter_cupti([&] { delete own->pHostObject; });
}

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params* own) {
  for (const std::string_view name : std::span(own->ppMetricNames, own->numMetrics)) {
    if (name.find("unknown") != std::string_view::npos) return CUPTI_ERROR_INVALID_METRIC_NAME;
  }
  return enter_cupti([&] { own->pHostObject->metrics += own->numMetrics; });
}

/// A configuration has a byte for each pass.
CUptiResult cuptiProfilerHostGetConfigImageSize(
    CUpti_Profiler_Host_GetConfigImageSize_Params* own) {
  return enter_cupti([&] {
    own->configImageSize = (own->pHostObject->metrics + kMetricsInPass - 1) / kMetricsInPass;
  });
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params*) {
  return enter_cupti([] {});
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params* own) {
  return enter_cupti([&] { own->numOfPasses = own->configImageSize; });
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(
    CUpti_Profiler_Host_EvaluateToGpuValues_Params* own) {
  return enter_cupti([&] {
    insist(!profiler_of(own->pCounterDataImage).is_spoilt, "no flush is among the launches");
    const auto& [launch, passes] = profiler_of(own->pCounterDataImage).ranges.at(own->rangeIndex);
    for (size_t i = 0; i < own->numMetrics; ++i) {
      const nlohmann::json value =
          reply("/counters/" + launch.kernel + '/' + own->ppMetricNames[i]);
      own->pMetricValues[i] =
          value.is_null() ? static_cast<double>(launch.blocks) : value.get<double>();
      if (i / kMetricsInPass >= passes) own->pMetricValues[i] = NAN;
    }
  });
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* own) {
  return switch_cupti([&] {
    insist(!profilers().contains(own->ctx), "a context has one range profiler");
    own->pRangeProfilerObject = &(profilers()[own->ctx] = {own->ctx});
  });
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params* own) {
  return switch_cupti([&] { profilers().erase(own->pRangeProfilerObject->context); });
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(
    CUpti_RangeProfiler_GetCounterDataSize_Params* own) {
  return enter_cupti([&] { own->counterDataSize = sizeof(uintptr_t); });
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params* own) {
  return enter_cupti([&] {
    *reinterpret_cast<CUcontext*>(own->pCounterData) = own->pRangeProfilerObject->context;
    own->pRangeProfilerObject->ranges.clear();
    own->pRangeProfilerObject->is_spoilt = false;
  });
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* own) {
  return enter_cupti([&] {
    insist(own->replayMode == CUPTI_UserReplay, "no kernel is replayed");
    insist(own->passIndex == own->pRangeProfilerObject->pass, "the passes come in order");
    own->pRangeProfilerObject->passes = own->configSize;
  });
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params* own) {
  return switch_cupti([&] {
    CUpti_RangeProfiler_Object& profiler = *own->pRangeProfilerObject;
    insist(!has_sampler(profiler.context), "sampling is disabled while it counts");
    profiler.is_running = true;
    profiler.position = 0;
  });
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params* own) {
  return switch_cupti([&] {
    CUpti_RangeProfiler_Object& profiler = *own->pRangeProfilerObject;
    profiler.is_running = false;
    profiler.pass = (profiler.pass + 1) % profiler.passes;
    own->isAllPassSubmitted = profiler.pass == 0 ? 1 : 0;
  });
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params*) {
  return enter_cupti([] {});
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(
    CUpti_RangeProfiler_GetCounterDataInfo_Params* own) {
  return enter_cupti(
      [&] { own->numTotalRanges = profiler_of(own->pCounterDataImage).ranges.size(); });
}
