// Shards for a row of a table with run-time keys. Compiled by nvcc too.
//
// If a key is the same throughout a launch, as `launch` is, all warps update one row, and atomics
// on one address take turns. So the agent lends such a launch some shards, which the twin updates
// in the row's place. The merge kernel moves them into the row.
//
// Each run of shards belongs to one launch, and has a lock. A shard has the row's cells. In a run's
// first shard the tag and the key follow, which the launch's first warp writes as it starts.
// Before a flush, the merge kernel takes the cells, perhaps under a running launch. Before shards
// are lent again, it runs in the program's stream, and takes their keys too.
#pragma once

#include <cstdint>

namespace ptxprobe::abi {

inline constexpr uint32_t kRowShardWords = 16;
inline constexpr uint32_t kRowShardBytes = kRowShardWords * 8;
inline constexpr uint32_t kRunShards = 32;
inline constexpr uint32_t kRunBytes = kRunShards * kRowShardBytes;

/// The table in which a twin's sharded row is kept, and the row's shape.
struct ShardedRow {
  uint32_t first_slot = 0;
  uint32_t slots = 0;  ///< 0 if the twin has no such row.
  uint32_t key_words = 0;
  uint32_t integer_end = 0;  ///< Where each kind of cell ends.
  uint32_t float_end = 0;
  uint32_t end = 0;
  uint32_t overflow_cell = 0;

  constexpr bool exists() const { return slots != 0; }
  constexpr uint32_t words() const { return end + 1 + key_words; }
};

/// Follows the thresholds in the parameter of a twin that has a ShardedRow.
struct LentShards {
  uint32_t offset;  ///< From the twin's counters.
  uint32_t mask;    ///< Their number less 1. With 0, the launch updates the row itself.
};

struct MergeJob {
  uint64_t counters;
  uint32_t runs_offset;  ///< These three are from `counters`.
  uint32_t locks_offset;
  uint32_t table_offset;
  uint32_t runs;
  uint32_t slot_cells;
  ShardedRow row;
};

inline constexpr uint32_t kMaxMergeJobs = 16;

/// The merge kernel's parameter. Each row of its grid does one job, with a warp for each run.
struct MergeRequest {
  uint32_t takes_keys;
  MergeJob jobs[kMaxMergeJobs];
};

}  // namespace ptxprobe::abi
