// Records of unified memory. Each launch has a fault that takes a second, and a migration.
#include <cupti_activity.h>

#include <algorithm>
#include <vector>

#include "tests/standin/tools/cupti.h"

using namespace ptxprobe::standin;

namespace {

using Record = CUpti_ActivityUnifiedMemoryCounter2;

struct Activity {
  CUpti_BuffersCallbackRequestFunc borrow = nullptr;
  CUpti_BuffersCallbackCompleteFunc give_back = nullptr;
  bool is_enabled = false;
  std::vector<Record> records;
};

Activity& activity() {
  static auto* only = new Activity;
  return *only;
}

}  // namespace

void ptxprobe::standin::page_launch(const ObservedLaunch& launch) {
  const nlohmann::json bytes = reply("/migrates");
  if (!activity().is_enabled || bytes.is_null() || launch.kernel.starts_with("ptxprobe_")) return;
  const auto add = [&](CUpti_ActivityUnifiedMemoryCounterKind kind, uint64_t value) {
    activity().records.push_back({.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
                                  .counterKind = kind,
                                  .value = value,
                                  .start = 0,
                                  .end = 1'000'000'000,
                                  .address = launch.first_argument});
  };
  add(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, 1);
  add(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD, bytes);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*) {
  return enter_cupti([] {});
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  return enter_cupti([] {});
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc borrow,
                                           CUpti_BuffersCallbackCompleteFunc give_back) {
  return enter_cupti([&] { activity() = {borrow, give_back}; });
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig*,
                                                       uint32_t) {
  return enter_cupti([] {});
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind) {
  return enter_cupti([] { activity().is_enabled = true; });
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind) {
  return enter_cupti([] { activity().is_enabled = false; });
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
  return enter_cupti([] {
    const std::vector<Record> records = std::exchange(activity().records, {});
    uint8_t* buffer = nullptr;
    size_t bytes = 0;
    size_t most_records = 0;
    activity().borrow(&buffer, &bytes, &most_records);
    insist(records.size() * sizeof(Record) <= bytes, "the test's records fit in one buffer");
    std::ranges::copy(records, reinterpret_cast<Record*>(buffer));
    activity().give_back(nullptr, 0, buffer, bytes, records.size() * sizeof(Record));
  });
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  return enter_cupti(
      [&] { *dropped = reply("/drops").is_null() ? 0 : reply("/drops").get<size_t>(); });
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* next =
      *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + sizeof(Record);
  if (next == buffer + bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}
