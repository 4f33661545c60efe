// The memory that probed kernels, the agent and the collector share. Compiled by nvcc too.
//
//   GPU memory                                 pinned host memory
//   ring (one per warp slot)                   mirror (one per ring)
//   |..shipped====head..|  --- ship() --->     |..drained====published..|  ---> collector
//
// Both are byte streams. A position counts bytes since the start and wraps at 2^32.
//
// Writing  A warp reserves by adding its record's size to `head` and 1 to `writers` in one
//          compare-and-swap, stores the record, then commits by taking the 1 back (release). It
//          waits only before it reserves. The slot id is a hint: any warp may write to any ring.
// Shipping When `writers` is 0, every byte before `head` is complete. Whoever holds `lock` copies
//          as much of that as the mirror has room for, then stores `published` (system release) and
//          `shipped`. The holder never waits. The last committer ships once a chunk has gathered, a
//          writer ships when it finds the ring full, and the flush kernel ships the rest.
// Draining The collector loads `published` (acquire), copies the bytes out and stores `drained`.
//          A record may arrive in pieces.
// Overflow A writer with no room waits or, under `drop`, drops its record. If `heartbeat` stands
//          still for kPatienceNs, all writers drop until it moves again. Each probe counts its
//          events in a cell, so what was lost, in whatever way, is that count less what arrived.
//
// Under --flight-recorder, a warp that has committed a record ships until `published`, read back
// from the host, has passed the record's end. Its ring follows from its place in the grid, so its
// records arrive in order. Its last record is an end mark (site_table.h).
#pragma once

#include <cstdint>

#include "runtime/abi/checks.h"
#include "runtime/abi/row_shards.h"

namespace ptxprobe::abi {

/// Changes with anything that probed code relies on. Rewritten PTX states it, so code of every
/// released version must keep running. Version 1 writes no bundles.
inline constexpr uint32_t kVersion = 2;

inline constexpr uint32_t kMaxProbes = 256;
inline constexpr uint64_t kPatienceNs = 3'000'000'000;
/// A channel's heartbeat never advances from this value, so the GPU gives up as on a dead
/// collector. Counting would take 6 years to reach it.
inline constexpr uint32_t kSilencedHeartbeat = UINT32_MAX;

// ---- Records

/// Sizes and positions in rings are multiples of this.
inline constexpr uint32_t kRecordAlignment = 16;
inline constexpr uint32_t kMaxRecordWords = 512;
/// No record is longer than this or than its ring: a longer one is split by lanes.
inline constexpr uint32_t kMaxRecordBytes = 1023 * kRecordAlignment;

/// How one captured 64-bit word of all firing lanes is stored.
enum class Encoding : uint32_t {
  Raw,      ///< A word per firing lane. All words after the first kEncodedWords are raw.
  Uniform,  ///< One word.
  Strided,  ///< The first lane's word, then the step from each firing lane to the next.
};
inline constexpr uint32_t kEncodedWords = 32;

/// One warp execution of one probe at one site. The captured words follow it. Or it begins a bundle
/// of several (bundle.h).
struct RecordHeader {
  uint32_t emitter;  ///< Names the probe and the site.
  uint32_t lanes;    ///< The lanes that fired.
  uint64_t origin;   ///< Launch, warp and the record's size, packed by the shifts below.
  uint32_t block_x;
  uint16_t block_y;
  uint16_t block_z;
  uint64_t encodings;  ///< Two bits per captured word, the first word lowest.
};
inline constexpr uint32_t kOriginWarpShift = 48;
inline constexpr uint32_t kOriginSizeShift = 54;  ///< In units of kRecordAlignment.

/// The argument of ptxprobe_emit (emit.cu), in local memory. Its captured words follow it.
struct EmitRequest {
  uint64_t channel;
  uint64_t launch;
  uint32_t emitter;
  uint32_t threshold;  ///< A sample_threshold() that is still to be applied.
  uint32_t word_count;
  uint32_t shard_bytes;
  uint64_t events;    ///< The address of the probe's count of events in the first shard.
  uint64_t limit;     ///< 0 if the probe has none.
  uint64_t admitted;  ///< Set only with a limit: the address of the count of events against it.
};

// ---- Rings

inline constexpr uint32_t kMinRingBytes = 1U << 10;
inline constexpr uint32_t kDefaultRingBytes = 16U << 10;
inline constexpr uint32_t kMaxRingBytes = 1U << 20;
inline constexpr uint32_t kMaxMirrorBytes = 8U << 10;

enum class Overflow : uint32_t { Block, Drop };

/// In GPU memory. All zero is an empty ring.
struct alignas(32) Ring {
  uint64_t state;  ///< head << 32 | writers
  uint32_t shipped;
  uint32_t lock;
  uint32_t drained;  ///< A cached copy of the host's, since reading that crosses the bus.
};

/// The rings of one context, in GPU memory. Addresses are device addresses.
struct Channel {
  uint64_t rings;      ///< Ring[ring_count]
  uint64_t data;       ///< ring_bytes for each ring
  uint64_t heartbeat;  ///< Host: uint32_t
  uint64_t published;  ///< Host: uint32_t[ring_count]
  uint64_t drained;    ///< Host: uint32_t[ring_count]
  uint64_t mirrors;    ///< Host: mirror_bytes for each ring
  uint32_t ring_count;
  uint32_t slots_per_sm;
  uint32_t ring_bytes;    ///< A power of two.
  uint32_t mirror_bytes;  ///< A power of two.
  uint32_t chunk_bytes;
  Overflow overflow;
  uint32_t abandoned;  ///< Set when the heartbeat has stopped.
  uint32_t last_beat;  ///< The heartbeat at that time.
};

/// Offsets in the host's half of a channel. The heartbeat is at 0.
struct MirrorLayout {
  uint32_t ring_count = 0;
  uint32_t mirror_bytes = 0;

  constexpr uint64_t positions_bytes() const { return (ring_count * 4ULL + 4095) / 4096 * 4096; }
  constexpr uint64_t published() const { return 4096; }
  constexpr uint64_t drained() const { return published() + positions_bytes(); }
  constexpr uint64_t mirrors() const { return drained() + positions_bytes(); }
  constexpr uint64_t size() const { return mirrors() + uint64_t{ring_count} * mirror_bytes; }
};

// ---- Counters

/// Each counter cell has up to this many copies in GPU memory, so that no address is hot.
inline constexpr uint32_t kShards = 256;

/// A twin's counters, all zero at first. In GPU memory: its shards, the slots of its keyed
/// tables, its checks' tallies, and its scratch memory. On the host: the shards folded into one, a
/// copy of the slots and the tallies, then its checks' reports. A shard's cells are in the order
/// below, and zero is the identity of all three kinds.
///
/// A slot holds one row of a table with run-time keys: a tag, the key's words, then the cells. The
/// tag is the group's index plus 1, and above that, from bit 32, a bit for each word that is zero.
/// A writer claims the tag and then each other word with a compare-and-swap from zero, and moves to
/// the next slot if one differs. So nobody waits, and a slot whose first cell (the firings) is not
/// zero has its whole key.
struct CellCounts {
  uint32_t integer_sums = 0;
  uint32_t float_sums = 0;
  uint32_t maxima = 0;  ///< Of unsigned keys.
  uint32_t slots = 0;
  uint32_t slot_cells = 0;  ///< The tag and the key included.
  uint32_t scratch_bytes = 0;
  uint32_t shards = kShards;  ///< A power of two. The emitter takes it to be kShards.

  uint32_t checks = 0;
  ShardedRow sharded_row;

  /// The cells of one shard.
  constexpr uint32_t total() const { return integer_sums + float_sums + maxima; }
  /// Shards start on separate cache lines.
  constexpr uint32_t shard_bytes() const { return (total() * 8 + 127) / 128 * 128; }
  constexpr uint64_t slots_offset() const { return uint64_t{shards} * shard_bytes(); }
  constexpr uint64_t tallies_offset() const {
    return slots_offset() + uint64_t{slots} * slot_cells * 8;
  }
  constexpr uint32_t tally_cells() const { return checks * kReportSlots * sizeof(Tally) / 8; }
  constexpr uint64_t scratch_offset() const {
    return tallies_offset() + uint64_t{tally_cells()} * 8;
  }
  constexpr uint64_t device_bytes() const { return scratch_offset() + scratch_bytes; }

  constexpr uint64_t first_host_tally() const { return total() + uint64_t{slots} * slot_cells; }
  constexpr uint64_t first_report() const { return first_host_tally() + tally_cells(); }
  constexpr uint64_t host_cells() const {
    return first_report() + uint64_t{checks} * kReportSlots * sizeof(Report) / 8;
  }
};

/// A key's slots are found by double hashing. Its hash starts as the group's index plus 1, and for
/// each word becomes SplitMix64's finaliser of `hash * kWordFactor + word`.
inline constexpr uint64_t kWordFactor = 0x9E3779B97F4A7C15;
inline constexpr uint64_t kFirstMixFactor = 0xBF58476D1CE4E5B9;
inline constexpr uint64_t kSecondMixFactor = 0x94D049BB133111EB;
/// A table is at most half full while it has room, so this many tries fail once in 2^32 keys.
inline constexpr uint32_t kMaxSlotsTried = 32;

// ---- Kernel parameters

/// A probe fires in a warp execution whose random 32 bits are at most this.
constexpr uint32_t sample_threshold(uint32_t rate) { return UINT32_MAX / rate; }

/// The start of the parameter appended to a twin. A sample_threshold() follows for each of
/// SiteTable::probes, so that a rate can change with no new code.
struct LaunchContext {
  uint64_t channel;   ///< 0 if the twin emits no events.
  uint64_t counters;  ///< See CellCounts.
  uint64_t admitted;  ///< uint64_t[kMaxProbes], shared by the twins of one spec.
  uint64_t launch;
  uint32_t first_emitter;  ///< Added to the twin's own emitter numbers.
  uint32_t pid;
  uint32_t device;
  uint32_t zero;  ///< A zero that the assembler cannot fold.
};

constexpr uint32_t context_bytes(uint32_t probes) {
  return sizeof(LaunchContext) + (probes + 1) / 2 * 8;
}

/// Folds one twin's shards into `totals`, in host memory.
struct FoldJob {
  uint64_t counters;
  uint64_t totals;
  uint32_t integer_end;  ///< Where each kind of cell ends.
  uint32_t float_end;
  uint32_t end;
  uint32_t shard_bytes;
  uint32_t slots;
  uint32_t slot_cells;
  uint32_t shards;
  uint32_t tally_cells;
};

/// What the flush kernel tells the agent, in host memory.
struct FlushStatus {
  uint32_t started;    ///< The latest FlushRequest::sequence to begin running.
  uint32_t unshipped;  ///< The latest that left records in a ring.
};

inline constexpr uint32_t kMaxFoldJobs = 80;  ///< So that a request is under 4 KiB.
inline constexpr uint32_t kFlushBlockThreads = 128;

/// The flush kernel's parameter. Each row of its grid does one job.
struct FlushRequest {
  uint64_t channel;  ///< 0: no rings to flush.
  uint64_t status;
  uint32_t sequence;
  uint32_t wait;  ///< Whether to wait for room in the mirrors.
  uint32_t job_count;
  uint32_t reserved;
  FoldJob jobs[kMaxFoldJobs];
};

// ---- Between the two processes

inline constexpr uint32_t kMaxTallies = 1U << 17;

/// The start of a process's shared memory. It outlives the process, so a crash loses no count.
struct SessionHeader {
  uint32_t heartbeat;   ///< ptxprobe: advances while it lives.
  uint32_t generation;  ///< ptxprobe: advances when twins are out of date.
  uint32_t unflushed;   ///< Agent: contexts whose results may still be in GPU memory.
  uint32_t reserved;
  /// ptxprobe: the rate that a probe of the present spec has been given since; 0 for its own.
  uint32_t sample_rates[kMaxProbes];
  uint64_t untallied;             ///< Agent: unprobed launches that it could not report.
  uint64_t tallies[kMaxTallies];  ///< Agent: launches, by kernel and outcome.
};

}  // namespace ptxprobe::abi
