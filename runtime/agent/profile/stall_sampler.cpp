#include "runtime/agent/profile/stall_sampler.h"

#include <ranges>
#include <span>

namespace ptxprobe::agent {
namespace {

/// Each SM is sampled every 2^16 cycles. That is 4 million samples a second from an H100, and CUPTI
/// decodes about 25 million.
constexpr uint32_t kPeriodExponent = 16;
/// It holds at least a second of them. Each MiB adds half a millisecond to the first start.
constexpr size_t kHardwareBufferBytes = size_t{64} << 20;
constexpr uint32_t kDecodePeriodMs = 20;
constexpr size_t kBatchInstructions = 4096;

}  // namespace

void StallSampler::Batch::reserve(size_t reason_count) {
  instructions.resize(kBatchInstructions, {sizeof(CUpti_PCSamplingPCData)});
  reasons.resize(kBatchInstructions * reason_count);
  for (size_t i = 0; i < instructions.size(); ++i)
    instructions[i].stallReason = &reasons[i * reason_count];
  data = {
      .size = sizeof data, .collectNumPcs = instructions.size(), .pPcData = instructions.data()};
}

StallSampler::StallSampler(Cupti cupti, const Context& context) : cupti_(cupti), context_(context) {
  CUpti_PCSamplingEnableParams enable{CUpti_PCSamplingEnableParamsSize, nullptr, context.handle()};
  PTXPROBE_CUPTI(cupti_, cuptiPCSamplingEnable, &enable);
  try {
    read_reasons();
    configure();
  } catch (const CuptiError&) {
    disable();
    throw;
  }
}

StallSampler::~StallSampler() { disable(); }

void StallSampler::disable() {
  const LaunchGate::Closed closed;
  CUpti_PCSamplingDisableParams own{CUpti_PCSamplingDisableParamsSize, nullptr, context_.handle()};
  quietly([&] { PTXPROBE_CUPTI(cupti_, cuptiPCSamplingDisable, &own); });
}

void StallSampler::read_reasons() {
  constexpr std::string_view kPrefix = "smsp__pcsamp_warps_issue_stalled_";
  size_t count = 0;
  CUpti_PCSamplingGetNumStallReasonsParams ask{CUpti_PCSamplingGetNumStallReasonsParamsSize,
                                               nullptr, context_.handle(), &count};
  PTXPROBE_CUPTI(cupti_, cuptiPCSamplingGetNumStallReasons, &ask);
  std::vector<uint32_t> indexes(count);
  std::vector<char> text(count * CUPTI_STALL_REASON_STRING_SIZE);
  std::vector<char*> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = &text[i * CUPTI_STALL_REASON_STRING_SIZE];
  CUpti_PCSamplingGetStallReasonsParams list{CUpti_PCSamplingGetStallReasonsParamsSize,
                                             nullptr,
                                             context_.handle(),
                                             count,
                                             indexes.data(),
                                             names.data()};
  PTXPROBE_CUPTI(cupti_, cuptiPCSamplingGetStallReasons, &list);
  for (size_t i = 0; i < count; ++i) {
    // The others count some of the same samples again.
    const std::string_view name = names[i];
    if (name.starts_with(kPrefix) && !name.ends_with("_not_issued"))
      reasons_[indexes[i]] = name.substr(kPrefix.size());
  }
  staging_.reserve(count);
  batch_.reserve(count);
}

void StallSampler::configure() {
  const auto keys = std::views::keys(reasons_);
  std::vector<uint32_t> indexes(keys.begin(), keys.end());
  std::array<CUpti_PCSamplingConfigurationInfo, 6> settings = {{
      {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD,
       .attributeData = {.samplingPeriodData = {kPeriodExponent}}},
      {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON,
       .attributeData = {.stallReasonData = {indexes.size(), indexes.data()}}},
      {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE,
       .attributeData = {.hardwareBufferSizeData = {kHardwareBufferBytes}}},
      {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER,
       .attributeData = {.samplingDataBufferData = {&staging_.data}}},
      {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL,
       .attributeData = {.enableStartStopControlData = {1}}},
      {.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN,
       .attributeData = {.workerThreadPeriodicSleepSpanData = {kDecodePeriodMs}}},
  }};
  CUpti_PCSamplingConfigurationInfoParams all{CUpti_PCSamplingConfigurationInfoParamsSize, nullptr,
                                              context_.handle(), settings.size(), settings.data()};
  PTXPROBE_CUPTI(cupti_, cuptiPCSamplingSetConfigurationAttribute, &all);
}

void StallSampler::start() {
  CUpti_PCSamplingStartParams own{CUpti_PCSamplingStartParamsSize, nullptr, context_.handle()};
  PTXPROBE_CUPTI(cupti_, cuptiPCSamplingStart, &own);
  is_running_ = true;
  context_.client().send(
      abi::AddStalls{.device = static_cast<uint32_t>(context_.device().ordinal), .goes_on = true});
}

void StallSampler::stop() {
  if (!std::exchange(is_running_, false)) return;
  CUpti_PCSamplingStopParams own{CUpti_PCSamplingStopParamsSize, nullptr, context_.handle()};
  PTXPROBE_CUPTI(cupti_, cuptiPCSamplingStop, &own);
  collect();
}

void StallSampler::collect() {
  const CUpti_PCSamplingData& data = batch_.data;
  for (bool has_more = true; has_more;) {
    abi::AddStalls stalls{.device = static_cast<uint32_t>(context_.device().ordinal),
                          .goes_on = is_running_};
    CUpti_PCSamplingGetDataParams get{CUpti_PCSamplingGetDataParamsSize, nullptr, context_.handle(),
                                      &batch_.data};
    const CUptiResult result = PTXPROBE_TRY_CUPTI(cupti_, cuptiPCSamplingGetData, &get);
    if (result == CUPTI_ERROR_OUT_OF_MEMORY) {
      stalls.has_overflowed = true;
      return context_.client().send(std::move(stalls));
    }
    cupti_.check("cuptiPCSamplingGetData", result);
    stalls.dropped = data.droppedSamples;
    for (const CUpti_PCSamplingPCData& own : std::span(data.pPcData, data.totalNumPcs)) {
      abi::InstructionSamples& samples = stalls.instructions.emplace_back();
      samples.function = own.functionName != nullptr ? own.functionName : "(unknown)";
      samples.offset = own.pcOffset;
      for (const auto& [index, count] : std::span(own.stallReason, own.stallReasonCount)) {
        const auto reason = reasons_.find(index);
        if (reason != reasons_.end() && count != 0)
          samples.reasons.push_back({reason->second, static_cast<double>(count)});
      }
    }
    has_more = data.remainingNumPcs != 0 && data.totalNumPcs != 0;
    context_.client().send(std::move(stalls));
  }
}

}  // namespace ptxprobe::agent
