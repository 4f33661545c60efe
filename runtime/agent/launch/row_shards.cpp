#include "runtime/agent/launch/row_shards.h"

#include <algorithm>
#include <bit>

#include "runtime/agent/launch/context.h"

namespace ptxprobe::agent {
namespace {

constexpr uint64_t kWarpsOfARun = 2048;
constexpr uint64_t kMostRunsOfALaunch = 32;

}  // namespace

RowShards::Loan::~Loan() {
  const std::lock_guard lock(owner_.mutex_);
  pool_.is_lent = false;
  if (is_launched_) pool_.ends_with_merge = false;
}

RowShards::Pool* RowShards::pool_for(Context& context, const TwinPart& part,
                                     unsigned long long stream) {
  auto* pool = std::ranges::find(pools_, stream, &Pool::stream);
  if (pool == pools_.end()) {
    if (!context.backlog()->has(part)) {  // All its launches are over.
      for (Pool& each : pools_) {
        if (!each.is_lent && !each.ends_with_merge) each.stream.reset();
      }
    }
    pool = std::ranges::find_if(pools_, [](const Pool& each) { return !each.stream; });
  }
  if (pool == pools_.end() || pool->is_lent) return nullptr;
  pool->stream = stream;
  return pool;
}

abi::MergeJob RowShards::job_for(const Pool& pool) const {
  const auto first_run = static_cast<uint32_t>(&pool - pools_.data()) * kPoolRuns;
  return {.counters = counters_,
          .runs_offset = offset_ + first_run * abi::kRunBytes,
          .locks_offset = offset_ + kPools * kPoolRuns * abi::kRunBytes + first_run * 4,
          .table_offset = static_cast<uint32_t>(cells_.slots_offset()),
          .runs = pool.used_runs,
          .slot_cells = cells_.slot_cells,
          .row = cells_.sharded_row};
}

void RowShards::lend(Context& context, const TwinPart& part, CUstream stream, uint64_t warps,
                     std::optional<Loan>& loan) {
  const ContextScope scope(context.driver(), context.handle());
  unsigned long long id = 0;
  if (!context.driver().stream_id.ok(stream, &id)) return;
  const auto runs =
      static_cast<uint32_t>(std::bit_ceil(std::min(warps / kWarpsOfARun, kMostRunsOfALaunch)));

  std::unique_lock lock(mutex_);
  Pool* pool = pool_for(context, part, id);
  if (pool == nullptr) return;
  const abi::MergeJob job = job_for(*pool);
  const bool is_full = pool->next_run + runs > kPoolRuns;
  const uint32_t first_run = is_full ? 0 : pool->next_run;
  pool->is_lent = true;
  loan.emplace(
      *this, *pool,
      abi::LentShards{job.runs_offset + first_run * abi::kRunBytes, runs * abi::kRunShards - 1});
  if (is_full) {
    lock.unlock();  // A launch waits if the stream's queue is full, and a flush must not.
    context.merge({&job, 1}, stream, true);
    lock.lock();
    pool->ends_with_merge = true;
  }
  pool->next_run = first_run + runs;
  pool->used_runs = std::max(pool->used_runs, pool->next_run);
}

void RowShards::add_jobs(std::vector<abi::MergeJob>& jobs) {
  const std::lock_guard lock(mutex_);
  for (const Pool& pool : pools_) {
    if (pool.used_runs != 0) jobs.push_back(job_for(pool));
  }
}

}  // namespace ptxprobe::agent
