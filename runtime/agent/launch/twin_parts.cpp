#include "runtime/agent/launch/twin_parts.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "runtime/agent/launch/context.h"
#include "runtime/agent/launch/twin.h"

namespace ptxprobe::agent {
namespace {

/// Of GPU memory in one context, for the rooms that its twins get after they are loaded.
constexpr uint64_t kMostGrownBytes = uint64_t{256} << 20;
/// A small twin starts with several rooms, which is all that most programs need.
constexpr uint64_t kFirstBytes = uint64_t{128} << 10;
constexpr uint64_t kMostFirstRooms = 4;
constexpr std::chrono::seconds kZeroingTimeout{10};

/// Their offsets have 32 bits.
bool has_row_shards(const abi::TwinCode& code) {
  return code.cells.sharded_row.exists() && code.cells.device_bytes() < INT32_MAX;
}

/// The GPU may be full of a kernel that waits for the present launch.
bool await_stream(Context& context, Clock::duration timeout) {
  const auto deadline = Clock::now() + timeout;
  while (true) {
    const CUresult state = context.driver().query_stream(context.stream());
    if (state == CUDA_SUCCESS) return true;
    if (state != CUDA_ERROR_NOT_READY) throw DriverError("cuStreamQuery", state);
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

}  // namespace

TwinParts::TwinParts(Context& context, const abi::TwinCode& code, const abi::LaunchContext& common)
    : code_(code),
      common_(common),
      counter_bytes_(round_up(code.cells.device_bytes(), 256)),
      device_bytes_(counter_bytes_ + (has_row_shards(code) ? RowShards::kBytes : 0)),
      // ptxprobe frees each part's pages.
      host_bytes_(round_up(code.cells.host_cells() * sizeof(uint64_t), sysconf(_SC_PAGESIZE))),
      allocations_(context.driver(), context.garbage()),
      context_bytes_(context.grown_bytes()) {
  if (device_bytes_ == 0) return;
  add_rooms(context, std::clamp<uint64_t>(kFirstBytes / device_bytes_, 1,
                                          code.is_by_stack ? kMostFirstRooms : 1));
}

TwinParts::~TwinParts() {
  *context_bytes_ -= grown_bytes_;
  for (const Room& room : rooms_) {
    if (room.totals.host)
      madvise(room.totals.host->at(room.totals_offset), host_bytes_, MADV_REMOVE);
  }
}

void TwinParts::add_rooms(Context& context, uint64_t count) {
  const CUdeviceptr counters = allocations_.allocate(count * device_bytes_);
  context.driver().fill.must(counters, 0, count * device_bytes_, context.stream());
  const Pinned totals = host_bytes_ != 0
                            ? allocations_.pin(context.client().allocate(count * host_bytes_))
                            : Pinned();
  for (uint64_t i = 0; i < count; ++i)
    rooms_.push_back({counters + i * device_bytes_, totals, i * host_bytes_});
}

bool TwinParts::grow(Context& context, bool is_needed) {
  const uint64_t left = kMostGrownBytes - std::min<uint64_t>(*context_bytes_, kMostGrownBytes);
  const uint64_t count = std::min<uint64_t>(parts_.size(), left / device_bytes_);
  if (count == 0 && !is_needed) return false;
  add_rooms(context, std::max<uint64_t>(count, 1));
  grown_bytes_ += count * device_bytes_;
  *context_bytes_ += count * device_bytes_;
  return true;
}

const TwinPart* TwinParts::find_or_add(Context& context, uint32_t stack, bool is_needed) {
  const std::lock_guard lock(mutex_);
  if (const auto known = parts_.find(stack); known != parts_.end()) return &known->second;
  if (device_bytes_ != 0 && (rooms_.empty() || is_zeroing_)) {
    const RelaxedScope scope(context.driver(), context.handle());
    if (!is_zeroing_ && !grow(context, is_needed)) return nullptr;
    is_zeroing_ = !await_stream(context, is_zeroing_ ? Clock::duration() : kZeroingTimeout);
    if (is_zeroing_) throw CannotProbe(abi::Outcome::Busy, "");
  }

  Client& client = context.client();
  TwinPart part{.launch_context = common_, .stack = stack};
  if (stack != 0)
    part.launch_context.first_emitter = client.ask(abi::SplitTwin{code_.twin, stack}).first_emitter;
  if (device_bytes_ != 0) {
    const Room room = rooms_.front();
    rooms_.pop_front();
    part.launch_context.counters = room.counters;
    if (has_row_shards(code_))
      part.row_shards = std::make_shared<RowShards>(room.counters, code_.cells, counter_bytes_);
    if (host_bytes_ != 0) {
      const abi::CellCounts& cells = code_.cells;
      client.send(abi::AddCounters{code_.twin, room.totals.host->offset() + room.totals_offset,
                                   common_.device, stack});
      part.fold = {.counters = room.counters,
                   .totals = room.totals.device + room.totals_offset,
                   .integer_end = cells.integer_sums,
                   .float_end = cells.integer_sums + cells.float_sums,
                   .end = cells.total(),
                   .shard_bytes = cells.shard_bytes(),
                   .slots = cells.slots,
                   .slot_cells = cells.slot_cells,
                   .shards = cells.shards,
                   .tally_cells = cells.tally_cells()};
    }
  }
  return &(parts_[stack] = part);
}

}  // namespace ptxprobe::agent
