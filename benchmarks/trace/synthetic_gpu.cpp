#include "benchmarks/trace/synthetic_gpu.h"

#include <bit>
#include <chrono>
#include <cstring>
#include <random>
#include <thread>

#include "tests/runtime/collector/fake_gpu.h"

namespace ptxprobe {
namespace {

constexpr uint32_t kSites = 6;
constexpr uint64_t kBlockWarps = 8;
constexpr size_t kMirrorWords = SyntheticGpu::kLayout.mirror_bytes / sizeof(uint64_t);

/// The bundles of the warps that take turns in one ring.
class Kernel {
 public:
  explicit Kernel(Addresses addresses) : addresses_(addresses) {}

  /// Enough to fill a mirror.
  std::vector<test::Words> bundles() {
    bundles_.clear();
    words_ = 0;
    // A slot's next block is about a full GPU of blocks further on.
    for (uint64_t block = random_() % 1056; words_ < kMirrorWords; block += 800 + random_() % 512) {
      head_ = {.lanes = UINT32_MAX, .warp = random_() % kBlockWarps, .block = {block}};
      run_warp((block * kBlockWarps + head_.warp) * 32);
    }
    return bundles_;
  }

 private:
  static constexpr uint32_t kFirstArray = 0x7F00;  ///< The high half of its address.

  static uint32_t offset_of(uint64_t index) { return 0x200000 + index * sizeof(float); }

  void write(uint32_t first_site, const std::vector<test::BundledWord>& words) {
    head_.emitter = first_site;
    words_ += bundles_.emplace_back(test::encode(head_, words)).size();
  }

  test::BundledWord coalesced(uint32_t site, uint64_t index) const {
    return {{offset_of(index), kFirstArray + site, sizeof(float), head_.lanes}};
  }

  template <class Index>
  test::BundledWord gather(uint32_t site, Index index_of_lane) const {
    test::BundledWord word = coalesced(site, 0);
    for (uint32_t lanes = head_.lanes; lanes != 0; lanes &= lanes - 1)
      word.low_plane.push_back(offset_of(index_of_lane(std::countr_zero(lanes))));
    return word;
  }

  void run_sparse_warp(uint64_t thread) {
    write(0, {coalesced(0, thread), coalesced(1, thread + 1)});
    for (uint32_t entry = 0; entry < 11; ++entry) {
      // Lane n has 4 + n % 8 entries.
      head_.lanes = (entry < 4 ? 0xFFU : 0xFFU << (entry - 3) & 0xFFU) * 0x01010101U;
      const auto index = [&](uint32_t lane) {
        return (thread + lane) / 8 * 60 + lane % 8 * (lane % 8 + 7) / 2 + entry;
      };
      write(2, {gather(2, index), gather(3, index),
                gather(4, [&](uint32_t) { return random_() % (1U << 20); })});
    }
    head_.lanes = UINT32_MAX;
    write(5, {coalesced(5, thread)});
  }

  void run_warp(uint64_t thread) {
    if (addresses_ == Addresses::Sparse) return run_sparse_warp(thread);
    const auto access = [&](uint32_t site) {
      if (addresses_ == Addresses::Regular) return coalesced(site, thread);
      return gather(site, [&](uint32_t) { return random_() % (1U << 28); });
    };
    write(0, {access(0), access(1), access(2)});
  }

  Addresses addresses_;
  std::mt19937_64 random_{1};
  test::RecordSpec head_;
  std::vector<test::Words> bundles_;
  size_t words_ = 0;
};

/// A record of `words` words, from 6 to 36.
test::Words filler(size_t words) {
  const size_t lanes = words - 4;
  return test::encode(
      {.lanes = UINT32_MAX >> (32 - lanes), .stored = {test::raw(test::Words(lanes))}});
}

}  // namespace

SyntheticGpu::SyntheticGpu(Addresses addresses) {
  Kernel kernel(addresses);
  auto* out = reinterpret_cast<uint64_t*>(region() + kLayout.mirrors());
  for (uint32_t ring = 0; ring < kLayout.ring_count; ++ring) {
    // A mirror must end with a record, to be published again.
    size_t room = kMirrorWords;
    const auto add = [&](const test::Words& words) {
      out = std::ranges::copy(words, out).out;
      room -= words.size();
      const uint64_t records = (words[1] & abi::kIsBundle) != 0 ? words[3] >> 48 : 1;
      records_ += records;
      events_ += records * std::popcount(words[0] >> 32);
    };
    for (const test::Words& bundle : kernel.bundles()) {
      if (bundle.size() + 6 > room) break;
      add(bundle);
    }
    while (room > 36) add(filler(6));
    add(filler(room));
  }
}

abi::SiteTable SyntheticGpu::site_table() {
  abi::SiteTable table = test::table_of_words(1);
  table.emitters.resize(kSites, abi::Emitter(table.emitters.front()));
  return table;
}

void SyntheticGpu::run(uint32_t rounds) {
  const test::MirrorWriter mirrors(region(), kLayout);
  std::vector<uint32_t> left(kLayout.ring_count, rounds);
  for (uint64_t all_left = uint64_t{rounds} * left.size(); all_left != 0;) {
    for (uint32_t ring = 0; ring < kLayout.ring_count; ++ring) {
      const auto published = shared(mirrors.published(ring));
      const uint32_t head = published.load(std::memory_order_relaxed);
      if (left[ring] == 0 || shared(mirrors.drained(ring)).load() != head) continue;
      published.store(head + kLayout.mirror_bytes, std::memory_order_release);
      --left[ring];
      --all_left;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace ptxprobe
