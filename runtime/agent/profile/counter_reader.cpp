#include "runtime/agent/profile/counter_reader.h"

#include <cupti_target.h>

#include <cmath>

namespace ptxprobe::agent {
namespace {

std::shared_ptr<CUpti_Profiler_Host_Object> make_host_object(Cupti cupti, const char* chip) {
  CUpti_Profiler_Host_Initialize_Params make{CUpti_Profiler_Host_Initialize_Params_STRUCT_SIZE,
                                             nullptr, CUPTI_PROFILER_TYPE_RANGE_PROFILER, chip};
  PTXPROBE_CUPTI(cupti, cuptiProfilerHostInitialize, &make);
  return {make.pHostObject, [cupti](CUpti_Profiler_Host_Object* host) {
            CUpti_Profiler_Host_Deinitialize_Params end{
                CUpti_Profiler_Host_Deinitialize_Params_STRUCT_SIZE, nullptr, host};
            quietly([&] { PTXPROBE_CUPTI(cupti, cuptiProfilerHostDeinitialize, &end); });
          }};
}

void add_metrics(Cupti cupti, CUpti_Profiler_Host_Object* host, std::vector<const char*> names) {
  CUpti_Profiler_Host_ConfigAddMetrics_Params add{
      CUpti_Profiler_Host_ConfigAddMetrics_Params_STRUCT_SIZE, nullptr, host, names.data(),
      names.size()};
  PTXPROBE_CUPTI(cupti, cuptiProfilerHostConfigAddMetrics, &add);
}

}  // namespace

CounterSchedule::CounterSchedule(Cupti library, CUdevice device,
                                 const std::vector<std::string>& wanted)
    : cupti(library) {
  CUpti_Profiler_Initialize_Params start{CUpti_Profiler_Initialize_Params_STRUCT_SIZE};
  PTXPROBE_CUPTI(cupti, cuptiProfilerInitialize, &start);
  CUpti_Device_GetChipName_Params chip{CUpti_Device_GetChipName_Params_STRUCT_SIZE, nullptr,
                                       static_cast<size_t>(device)};
  PTXPROBE_CUPTI(cupti, cuptiDeviceGetChipName, &chip);
  const auto choose = [&](const std::vector<std::string>& chosen) {
    names = chosen;
    pointers_.clear();
    for (const std::string& name : names) pointers_.push_back(name.c_str());
    host_ = make_host_object(cupti, chip.pChipName);
    add_metrics(cupti, host_.get(), pointers_);
  };
  if (!quietly([&] { choose(wanted); })) {
    const auto trial = make_host_object(cupti, chip.pChipName);
    std::vector<std::string> known;
    for (const std::string& name : wanted) {
      const bool is_known = quietly([&] { add_metrics(cupti, trial.get(), {name.c_str()}); });
      (is_known ? known : unknown).push_back(name);
    }
    names.clear();
    if (known.empty()) return;
    choose(known);
  }

  CUpti_Profiler_Host_GetConfigImageSize_Params size{
      CUpti_Profiler_Host_GetConfigImageSize_Params_STRUCT_SIZE, nullptr, host_.get()};
  PTXPROBE_CUPTI(cupti, cuptiProfilerHostGetConfigImageSize, &size);
  configuration_.resize(size.configImageSize);
  CUpti_Profiler_Host_GetConfigImage_Params image{
      CUpti_Profiler_Host_GetConfigImage_Params_STRUCT_SIZE, nullptr, host_.get(),
      configuration_.size(), configuration_.data()};
  PTXPROBE_CUPTI(cupti, cuptiProfilerHostGetConfigImage, &image);
  CUpti_Profiler_Host_GetNumOfPasses_Params count{
      CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE, nullptr, configuration_.size(),
      configuration_.data()};
  PTXPROBE_CUPTI(cupti, cuptiProfilerHostGetNumOfPasses, &count);
  passes = count.numOfPasses;
}

CounterReader::CounterReader(CounterSchedule& schedule, CUcontext context) : schedule_(schedule) {
  CUpti_RangeProfiler_Enable_Params enable{CUpti_RangeProfiler_Enable_Params_STRUCT_SIZE, nullptr,
                                           context};
  PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerEnable, &enable);
  profiler_ = enable.pRangeProfilerObject;
}

CounterReader::~CounterReader() {
  const LaunchGate::Closed closed;
  CUpti_RangeProfiler_Disable_Params disable{CUpti_RangeProfiler_Disable_Params_STRUCT_SIZE,
                                             nullptr, profiler_};
  quietly([&] { PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerDisable, &disable); });
}

void CounterReader::begin_pass(size_t pass) {
  if (data_.empty()) {
    CUpti_RangeProfiler_GetCounterDataSize_Params size{
        CUpti_RangeProfiler_GetCounterDataSize_Params_STRUCT_SIZE,
        nullptr,
        profiler_,
        schedule_.pointers_.data(),
        schedule_.pointers_.size(),
        kMostLaunches,
        kMostLaunches};
    PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerGetCounterDataSize, &size);
    data_.resize(size.counterDataSize);
  }
  if (pass == 0) {
    std::ranges::fill(data_, 0);
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params clear{
        CUpti_RangeProfiler_CounterDataImage_Initialize_Params_STRUCT_SIZE, nullptr, profiler_,
        data_.size(), data_.data()};
    PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerCounterDataImageInitialize, &clear);
  }
  CUpti_RangeProfiler_SetConfig_Params settings{
      .structSize = CUpti_RangeProfiler_SetConfig_Params_STRUCT_SIZE,
      .pRangeProfilerObject = profiler_,
      .configSize = schedule_.configuration_.size(),
      .pConfig = schedule_.configuration_.data(),
      .counterDataImageSize = data_.size(),
      .pCounterDataImage = data_.data(),
      .range = CUPTI_AutoRange,
      .replayMode = CUPTI_UserReplay,
      .maxRangesPerPass = kMostLaunches,
      .numNestingLevels = 1,
      .minNestingLevel = 1,
      .passIndex = pass,
      .targetNestingLevel = 1};
  PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerSetConfig, &settings);
  CUpti_RangeProfiler_Start_Params start{CUpti_RangeProfiler_Start_Params_STRUCT_SIZE, nullptr,
                                         profiler_};
  PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerStart, &start);
}

bool CounterReader::end_pass() {
  CUpti_RangeProfiler_Stop_Params stop{CUpti_RangeProfiler_Stop_Params_STRUCT_SIZE, nullptr,
                                       profiler_};
  PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerStop, &stop);
  CUpti_RangeProfiler_DecodeData_Params decode{CUpti_RangeProfiler_DecodeData_Params_STRUCT_SIZE,
                                               nullptr, profiler_};
  PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerDecodeData, &decode);
  return stop.isAllPassSubmitted != 0;
}

bool CounterReader::skip_passes(size_t first) {
  bool is_through = false;
  for (size_t pass = first; pass < schedule_.passes; ++pass) {
    begin_pass(pass);
    is_through = end_pass();
  }
  return is_through;
}

size_t CounterReader::launches() const {
  CUpti_RangeProfiler_GetCounterDataInfo_Params info{
      CUpti_RangeProfiler_GetCounterDataInfo_Params_STRUCT_SIZE, nullptr, data_.data(),
      data_.size()};
  PTXPROBE_CUPTI(cupti_, cuptiRangeProfilerGetCounterDataInfo, &info);
  return info.numTotalRanges;
}

std::vector<abi::Reading> CounterReader::readings(size_t launch) const {
  std::vector<double> values(schedule_.names.size());
  CUpti_Profiler_Host_EvaluateToGpuValues_Params evaluate{
      CUpti_Profiler_Host_EvaluateToGpuValues_Params_STRUCT_SIZE,
      nullptr,
      schedule_.host_.get(),
      data_.data(),
      data_.size(),
      launch,
      schedule_.pointers_.data(),
      values.size(),
      values.data()};
  PTXPROBE_CUPTI(cupti_, cuptiProfilerHostEvaluateToGpuValues, &evaluate);
  std::vector<abi::Reading> all;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) all.push_back({schedule_.names[i], values[i]});
  }
  return all;
}

}  // namespace ptxprobe::agent
