// What the checks (`nan`, `out-of-bounds`, `races` and `hang`) share between the injector, their
// device code, the agent and the collector. Compiled by nvcc too.
//
// A check reports by key, such as a site and a kind of fault. The first thread with a new key
// claims a Tally in GPU memory, and writes the Report of the same index straight to host memory, so
// a later fault cannot take it along. Other threads only count, and the flush kernel copies that.
#pragma once

#include <cstdint>

namespace ptxprobe::abi {

/// Manifests store these numbers.
enum class Check : uint32_t { Nan, Bounds, Races, Hang };

/// Of each check, for one twin and call stack. A power of two.
inline constexpr uint32_t kReportSlots = 64;
/// The last slot is not claimed. Its tally counts the reports that found no room.
inline constexpr uint32_t kSpareSlot = kReportSlots - 1;
/// Site 0 stands for none.
inline constexpr uint32_t kCheckSiteBits = 14;

struct Tally {
  uint64_t key;
  uint64_t count;
  uint64_t lowest;        ///< Of the addresses, inverted.
  uint64_t is_published;  ///< In the spare slot: a lock on its report.
};

/// A tensor or an allocation as it was at a launch. A place is a number from AddPlace, or 0.
struct BufferNote {
  uint64_t begin;
  uint64_t bytes;
  uint32_t argument;  ///< The first that points into it, or kNoArgument.
  uint32_t allocated_at;
  uint32_t freed_at;
  uint32_t written_at;
  uint32_t given_at;  ///< A later launch that was given it, and whose stores are not known.
  uint32_t written_launch;
  uint32_t given_launch;
  uint32_t is_tensor;
};
inline constexpr uint32_t kNoArgument = UINT32_MAX;
/// The place of all that happened before this ptxprobe was attached.
inline constexpr uint32_t kEarlierPlace = UINT32_MAX;

/// In a ring in host memory, followed by its notes in the order of their addresses.
struct BufferList {
  uint64_t launch;  ///< Another one, if the ring has come round since.
  uint32_t place;
  uint32_t count;
};

struct Report {
  uint64_t key;  ///< Written last.
  uint64_t launch;
  uint64_t time;
  uint64_t block;
  uint32_t thread;
  uint32_t block_threads;
  uint32_t place;  ///< Of the launch.
  uint32_t tag;    ///< Of a NaN or an Inf.
  uint64_t words[4];
  BufferNote buffer;  ///< All zero if there is none.
};

/// What an access through a pointer into one buffer may touch.
struct Extent {
  uint64_t begin;
  uint64_t bytes;   ///< 0 if it is freed.
  uint64_t length;  ///< Freed or not.
  uint32_t below;   ///< The length of a buffer that ends at `begin`, if the pointer may be its end.
  uint32_t handle;  ///< kHandleBase plus its index in the table; 0 if it is no pointer.
};
/// Handles are added and subtracted along with pointers. Only a net count of one is valid.
inline constexpr uint32_t kHandleBase = 1U << 24;
inline constexpr uint32_t kExtentTableBits = 18;

/// Follows the thresholds in a twin that has checks. Then come an empty Extent, and one for each of
/// CheckNeeds::extents.
struct CheckFacts {
  uint64_t tallies;     ///< Tally[kReportSlots] for each check of the twin.
  uint64_t reports;     ///< Host: Report[kReportSlots] for each.
  uint64_t buffers;     ///< Host: the BufferList.
  uint64_t table;       ///< An empty Extent, then others in the order of their addresses; or 0.
  uint64_t scratch[4];  ///< By Check: the context's working memory.
  uint32_t table_size;
  uint32_t twin;
  uint32_t stack;
  uint32_t zero;
};

/// The first argument of a check's device functions, in local memory.
struct CheckRequest {
  uint64_t tallies;
  uint64_t reports;
  uint64_t buffers;
  uint64_t launch;
  uint64_t scratch;
  uint64_t words[5];  ///< As each function says.
};

// ---- nan

/// A tag says where a NaN or an Inf came from; 0 is for a finite value. Its low bits are the site
/// of an Inf, and the next those of a NaN. A NaN that was made from an Inf has both.
inline constexpr uint32_t kNanTag = 3U << 30;
inline constexpr uint32_t kMadeInfTag = 2U << 30;
inline constexpr uint32_t kOtherInfTag = 1U << 30;
inline constexpr uint32_t kNanSiteShift = kCheckSiteBits + 1;
/// Beside a site's number in a tag: the value was loaded there.
inline constexpr uint32_t kLoadedSite = 1U << kCheckSiteBits;
inline constexpr uint32_t kTagSiteMask = 2 * kLoadedSite - 1;

/// What a site last made of a NaN, or of an Inf. Each number has its top 32 bits here.
struct Origin {
  uint32_t values[3];  ///< The inputs; or for a load the value, and then its pointer.
  uint32_t thread;     ///< Its index in the grid.
};

/// Blocks share one of this many parts of the scratch memory, by their index. A part has an Origin
/// for each site and kind, and then the tags of values that pass between threads.
inline constexpr uint32_t kOriginShards = 128;
inline constexpr uint32_t kOriginSites = 2048;  ///< Later ones wrap around.
inline constexpr uint32_t kSharedTags = 1024;
inline constexpr uint32_t kSharedTagsOffset = kOriginSites * 2 * sizeof(Origin);
inline constexpr uint32_t kOriginShardBytes = kSharedTagsOffset + kSharedTags * 16;

constexpr uint32_t origin_offset(uint32_t site, bool is_nan) {
  return (site % kOriginSites * 2 + (is_nan ? 1 : 0)) * sizeof(Origin);
}

// ---- out-of-bounds

/// A key is this, with the site above it.
enum class Stray : uint32_t {
  Past = 1,
  Before,
  /// Before the buffer and within Extent::below, in the nearer or the farther half of that.
  NearBelow,
  FarBelow,
  Freed,
  Wild,      ///< In no memory at all: it faulted.
  Unknown,   ///< In memory whose bounds are not known.
  LastWord,  ///< A 4-byte access that begins inside and ends outside.
};
inline constexpr uint32_t kStrayBits = 8;

/// The scratch memory notes pages that have no known buffer, but can be read.
inline constexpr uint32_t kPageShift = 16;
inline constexpr uint32_t kNotedPages = 1U << 16;

// ---- races

/// The scratch memory has an owner's word for each unit, and then the units. A block takes as many
/// as its shadow of shared memory needs.
inline constexpr uint32_t kShadowUnits = 4096;
inline constexpr uint32_t kShadowUnitBytes = 64U << 10;
inline constexpr uint64_t kShadowBytes = uint64_t{kShadowUnits} * (kShadowUnitBytes + 4);

/// Describes an access to the device code. Its site and its size lie above these bits.
inline constexpr uint32_t kRaceWrites = 1;
inline constexpr uint32_t kRaceIsAtomic = 2;
inline constexpr uint32_t kRaceIsAsync = 4;
inline constexpr uint32_t kRaceSiteShift = 3;

enum class SyncStep : uint32_t {
  ArriveAtBarrier,  ///< With its number, and its count of threads or 0.
  LeaveBarrier,
  ArriveAtMbarrier,  ///< With its address, and the parity of its phase.
  ArriveAfterCopies,
  LeaveMbarrier,
  CommitCopies,
  AwaitCopies,  ///< With the groups that may be pending.
  Signal,       ///< The program's own flags and locks.
  SeeSignal,
};

/// The key of a block that got no shadow memory. A race has a site in each half of its key.
inline constexpr uint64_t kUncheckedBlock = 1;

// ---- hang

/// What the warp in one slot of a multiprocessor last said of itself.
struct alignas(16) WarpState {
  uint32_t site;      ///< The barrier or loop that it entered last, and perhaps kIsWorking.
  uint32_t seen;      ///< The clock at that time.
  uint32_t progress;  ///< The clock when it last got further.
  uint32_t reserved;
  uint32_t launch;
  uint32_t block;
  uint32_t warp;  ///< And above 16 bits, the threads of its block.
  int32_t lanes;  ///< That have not exited.
  uint32_t twin;
  uint32_t stack;
  uint64_t padding;
};
/// It is in a loop that counts towards a bound.
inline constexpr uint32_t kIsWorking = 1U << 31;
inline constexpr uint32_t kWatchedMultiprocessors = 256;
inline constexpr uint32_t kWatchedWarps = 64;

}  // namespace ptxprobe::abi
