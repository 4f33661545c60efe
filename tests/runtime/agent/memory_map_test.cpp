// What a memory map says of the addresses around allocations.
#include "runtime/agent/launch/memory_map.h"

#include <gtest/gtest.h>

#include "runtime/abi/launch_facts.h"

namespace ptxprobe::agent {
namespace {

using abi::map_entry;
using Words = std::vector<uint64_t>;
using enum abi::Bounds;

constexpr uint64_t kBlock = 8 * MemoryMap::kBlockBytes;

TEST(MemoryMap, UntrackedMemoryLeavesOnlyWhatIsCertain) {
  MemoryMap map;
  map.add(kBlock + 512, 40, Padding::Block);
  const uint64_t held = map_entry(kBlock + 512, Inside);
  const uint64_t after = map_entry(kBlock + 552, Outside);
  EXPECT_EQ(map.entries(Untracked::None), (Words{map_entry(0, Outside), held, after, UINT64_MAX}));
  EXPECT_EQ(map.entries(Untracked::HostMemory),
            (Words{map_entry(0, Outside), map_entry(4096, Unknown), map_entry(kBlock, Outside),
                   held, after, map_entry(kBlock + (2 << 20), Unknown), UINT64_MAX}));
  EXPECT_EQ(map.entries(Untracked::Anything),
            (Words{map_entry(0, Outside), map_entry(4096, Unknown), held, after,
                   map_entry(kBlock + 768, Unknown), UINT64_MAX}));
}

TEST(MemoryMap, MappingsJoinAndAreUnmappedTogether) {
  MemoryMap map;
  for (uint64_t i = 0; i < 3; ++i) map.add(kBlock + i * 100, 100, Padding::Unknown);
  map.add_variable(kBlock + 10, 4);
  EXPECT_EQ(map.entries(Untracked::None), (Words{map_entry(0, Outside), map_entry(kBlock, Inside),
                                                 map_entry(kBlock + 300, Outside), UINT64_MAX}));
  EXPECT_EQ(
      map.allocation_entries(),
      (Words{map_entry(0, Outside), map_entry(kBlock, Inside), map_entry(kBlock + 100, Inside),
             map_entry(kBlock + 200, Inside), map_entry(kBlock + 300, Outside), UINT64_MAX}));
  map.remove(kBlock + 100, 200, map.version());
  EXPECT_EQ(map.entries(Untracked::None).at(2), map_entry(kBlock + 100, Outside));
}

TEST(MemoryMap, AFreeSparesWhatHasTakenItsPlace) {
  MemoryMap map;
  map.add(kBlock, 1000, Padding::Block);
  const uint64_t before_free = map.version();
  map.add(kBlock, 8, Padding::Block);
  map.remove(kBlock, 0, before_free);
  EXPECT_EQ(map.entries(Untracked::None), (Words{map_entry(0, Outside), map_entry(kBlock, Inside),
                                                 map_entry(kBlock + 8, Outside), UINT64_MAX}));
}

}  // namespace
}  // namespace ptxprobe::agent
