// Lends launches the shards of a twin's row: see runtime/abi/row_shards.h. Each stream has a pool,
// so the order of that stream says when its shards can be lent again.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/abi/layout.h"
#include "runtime/agent/driver.h"

namespace ptxprobe::agent {

class Context;
struct TwinPart;

/// Thread-safe.
class RowShards : NonCopyable {
  struct Pool;

 public:
  static constexpr uint32_t kPools = 4;
  static constexpr uint32_t kPoolRuns = 128;
  /// The pools, then their locks.
  static constexpr uint32_t kBytes = kPools * kPoolRuns * (abi::kRunBytes + 4);

  /// Keep it until Context::end_launch() has been called.
  class Loan : NonCopyable {
   public:
    Loan(RowShards& owner, Pool& pool, abi::LentShards lent)
        : shards(lent), owner_(owner), pool_(pool) {}
    ~Loan();
    /// The driver has taken the launch.
    void commit() { is_launched_ = true; }

    const abi::LentShards shards;

   private:
    RowShards& owner_;
    Pool& pool_;
    bool is_launched_ = false;
  };

  /// There are kBytes of zeros at `offset` from the counters.
  RowShards(CUdeviceptr counters, const abi::CellCounts& cells, uint32_t offset)
      : counters_(counters), cells_(cells), offset_(offset) {}

  /// For the next launch of `part` in `stream`, in which it may launch the merge kernel first.
  /// Leaves `loan` empty if no pool can be had. Throws DriverError.
  void lend(Context& context, const TwinPart& part, CUstream stream, uint64_t warps,
            std::optional<Loan>& loan);
  /// Adds what has to be merged before a flush.
  void add_jobs(std::vector<abi::MergeJob>& jobs);

 private:
  struct Pool {
    std::optional<unsigned long long> stream;  ///< Its id, since a handle can be reused.
    uint32_t next_run = 0;
    uint32_t used_runs = 0;  ///< The most so far.
    bool is_lent = false;    ///< To a launch that the driver has yet to take.
    /// The backlog does not know of its merge kernel until a launch has followed that.
    bool ends_with_merge = false;
  };

  Pool* pool_for(Context& context, const TwinPart& part, unsigned long long stream);
  abi::MergeJob job_for(const Pool& pool) const;

  const CUdeviceptr counters_;
  const abi::CellCounts cells_;
  const uint32_t offset_;
  std::mutex mutex_;
  std::array<Pool, kPools> pools_;
};

}  // namespace ptxprobe::agent
