#include "runtime/agent/checks/check_memory.h"

#include <algorithm>

#include "runtime/agent/launch/context.h"

namespace ptxprobe::agent {
namespace {

/// By abi::Check. The watch has that of `hang`.
constexpr std::array<uint64_t, 3> kScratchBytes = {
    uint64_t{abi::kOriginShards} * abi::kOriginShardBytes, abi::kNotedPages * sizeof(uint64_t),
    abi::kShadowBytes};
/// Holds the lists of far more launches than the driver queues.
constexpr size_t kListBytes = size_t{8} << 20;

}  // namespace

void CheckMemory::prepare(const abi::CheckNeeds& needs) {
  if (needs.checks == 0) return;
  const std::lock_guard lock(mutex_);
  if (!allocations_) allocations_.emplace(context_.driver(), context_.garbage());
  if (!lists_.host && needs.names_buffers())
    lists_ = allocations_->pin(context_.client().allocate(kListBytes));
  for (size_t i = 0; i < kScratchBytes.size(); ++i) {
    if (scratch_[i] != 0 || !needs.has(static_cast<abi::Check>(i))) continue;
    const CUdeviceptr memory = allocations_->allocate(kScratchBytes[i]);
    context_.driver().fill.must(memory, 0, kScratchBytes[i], context_.stream());
    scratch_[i] = memory;
  }
  if (needs.has(abi::Check::Hang) && !watch_) {
    scratch_[static_cast<size_t>(abi::Check::Hang)] =
        watch_.emplace(context_, *allocations_).states();
    is_watching_ = true;
  }
}

void CheckMemory::fill(abi::CheckFacts& facts) {
  const std::lock_guard lock(mutex_);
  if (watch_) watch_->note_launch();
  std::ranges::copy(scratch_, facts.scratch);
}

CUdeviceptr CheckMemory::write_list(abi::BufferList list, std::span<const abi::BufferNote> notes) {
  const std::lock_guard lock(mutex_);
  const size_t bytes = sizeof list + notes.size_bytes();
  if (next_list_ + bytes > kListBytes) next_list_ = 0;
  list.count = notes.size();
  *lists_.host->at<abi::BufferList>(next_list_) = list;
  std::ranges::copy(notes, lists_.host->at<abi::BufferNote>(next_list_ + sizeof list));
  return lists_.device + std::exchange(next_list_, next_list_ + bytes);
}

}  // namespace ptxprobe::agent
