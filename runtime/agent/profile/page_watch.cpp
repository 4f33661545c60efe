#include "runtime/agent/profile/page_watch.h"

#include <cupti_activity.h>

#include <sstream>

#include "runtime/abi/profile_messages.h"

namespace ptxprobe::agent {
namespace {

/// Later versions of the record only add members.
using PagingRecord = CUpti_ActivityUnifiedMemoryCounter2;

constexpr size_t kRecordBufferBytes = size_t{1} << 20;

/// CUPTI's callbacks take no argument of ours.
constinit std::atomic<PageWatch*> only_watch = nullptr;

std::string address_text(uint64_t address) {
  std::ostringstream text;
  text << "0x" << std::hex << address;
  return text.str();
}

void add_record(std::map<std::string, uint64_t>& sums, const PagingRecord& record) {
  const uint64_t time = record.end > record.start ? record.end - record.start : 0;
  switch (record.counterKind) {
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD:
      sums["bytes_to_device"] += record.value;
      return;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH:
      sums["bytes_to_host"] += record.value;
      sums["to_host_ns"] += time;
      return;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD:
      sums["bytes_between_devices"] += record.value;
      return;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT:
      ++sums["cpu_faults"];
      return;
    case CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT:
      sums["gpu_faults"] += record.value;
      sums["gpu_fault_ns"] += time;
      return;
    default: return;
  }
}

}  // namespace

PageWatch::PageWatch(Cupti cupti, Client& client) : cupti_(cupti), client_(client) {
  // There is one receiver of records in a process, and a program that has one also subscribes.
  CUpti_SubscriberHandle subscriber = nullptr;
  PTXPROBE_CUPTI(cupti_, cuptiSubscribe, &subscriber, nullptr, nullptr);
  PTXPROBE_CUPTI(cupti_, cuptiUnsubscribe, subscriber);

  const auto lend = [](uint8_t** buffer, size_t* bytes, size_t* most_records) {
    *buffer = static_cast<uint8_t*>(std::malloc(kRecordBufferBytes));
    *bytes = *buffer != nullptr ? kRecordBufferBytes : 0;
    *most_records = 0;
  };
  const auto take_back = [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
    if (PageWatch* watch = only_watch) quietly([&] { watch->take(buffer, used); });
    std::free(buffer);
  };
  PTXPROBE_CUPTI(cupti_, cuptiActivityRegisterCallbacks, lend, take_back);
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  for (const auto kind : {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT})
    counters.push_back(
        {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
  PTXPROBE_CUPTI(cupti_, cuptiActivityConfigureUnifiedMemoryCounter, counters.data(),
                 counters.size());
  PTXPROBE_CUPTI(cupti_, cuptiActivityEnable, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  only_watch = this;
}

void PageWatch::add(uint64_t address, const Allocation& allocation) {
  if (is_finished_) return;
  allocations_->insert_or_assign(address, allocation);
  client_.send(abi::AddReadings{allocation.device,
                                abi::MeasurementKind::Paging,
                                address_text(address),
                                allocation.stack,
                                {{"bytes", static_cast<double>(allocation.bytes)}}});
}

void PageWatch::remove(uint64_t address) {
  if (is_finished_ || !allocations_->contains(address)) return;
  PTXPROBE_CUPTI(cupti_, cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  allocations_->erase(address);
}

void PageWatch::collect() {
  if (!is_finished_ && !allocations_->empty())
    PTXPROBE_CUPTI(cupti_, cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void PageWatch::finish(bool is_exiting) {
  if (is_finished_.exchange(true)) return;
  PTXPROBE_CUPTI(cupti_, cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  // It takes 2 s.
  if (!is_exiting)
    PTXPROBE_CUPTI(cupti_, cuptiActivityDisable, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  only_watch = nullptr;
  size_t dropped = 0;
  PTXPROBE_CUPTI(cupti_, cuptiActivityGetNumDroppedRecords, nullptr, 0, &dropped);
  if (dropped != 0) {
    client_.send(
        abi::Warn{"CUPTI dropped " + std::to_string(dropped) + " records of unified memory", true});
  }
}

void PageWatch::take(uint8_t* records, size_t bytes) {
  const std::map<uint64_t, Allocation> allocations = allocations_.copy();
  std::map<uint64_t, std::map<std::string, uint64_t>> sums;  // By allocation; 0 for the rest.
  CUpti_Activity* next = nullptr;
  while (PTXPROBE_TRY_CUPTI(cupti_, cuptiActivityGetNextRecord, records, bytes, &next) ==
         CUPTI_SUCCESS) {
    if (next->kind != CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) continue;
    const auto& record = *reinterpret_cast<const PagingRecord*>(next);
    const auto after = allocations.upper_bound(record.address);
    const bool is_known = after != allocations.begin() &&
                          record.address - std::prev(after)->first < std::prev(after)->second.bytes;
    add_record(sums[is_known ? std::prev(after)->first : 0], record);
  }
  for (const auto& [address, values] : sums) {
    const Allocation allocation = find_or_default(allocations, address);
    abi::AddReadings message{allocation.device, abi::MeasurementKind::Paging,
                             address != 0 ? address_text(address) : "(other)", allocation.stack};
    for (const auto& [name, value] : values)
      message.readings.push_back({name, static_cast<double>(value)});
    client_.send(std::move(message));
  }
}

}  // namespace ptxprobe::agent
