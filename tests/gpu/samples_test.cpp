// Each sample computes the same bits under probes, and gives the answer that its source implies.
#include <set>

#include "samples/despeckle/image.h"
#include "samples/spmv/problem.h"
#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

using Samples = GpuTest;

Words global_addresses() {
  return inline_spec(
      {R"({name: loads, at: load, when: space == "global", capture: [thread, addr]})",
       R"({name: stores, at: store, when: space == "global", capture: [thread, addr]})"});
}

class SparseProduct : public GpuTest, public testing::WithParamInterface<const char*> {};

TEST_P(SparseProduct, SpecPointsAtTheStridedLine) {
  using namespace sample::sparse;
  const Probed buggy = probe(sample_spec("spmv.yaml"), {program(GetParam())});
  for (const int line : {11, 12, 13}) {
    EXPECT_EQ(buggy.value("all_loads", "loads", {{"line", line}}), kRows * kWidth) << line;
  }
  const std::vector<Row> strided = buggy.rows("strided_loads", {{"line", 12}});
  ASSERT_EQ(strided.size(), 1U);
  EXPECT_TRUE(strided[0].key.at("file").get<std::string>().ends_with("spmv.cu"));
  EXPECT_EQ(strided[0].values.at("loads"), kRows * (kWidth - 1));
  EXPECT_EQ(buggy.total("strided_loads", "loads"), kRows * (kWidth - 1));
  Table lines;
  for (unsigned row = 1; row <= 4; ++row)
    lines.push_back({12, buggy.notes.at("values") + 128 * row});
  EXPECT_TRUE(has_events(buggy, "own_cache_line", {"line", "addr"}, lines));

  const Probed fixed = probe_only(sample_spec("spmv.yaml"), {program(GetParam()), "--fixed"});
  EXPECT_EQ(fixed.process.out, buggy.process.out);
  EXPECT_EQ(fixed.total("all_loads", "loads"), 3 * kRows * kWidth);
  EXPECT_EQ(fixed.total("strided_loads", "loads"), 0U);
  EXPECT_TRUE(fixed.events.empty());
}

INSTANTIATE_TEST_SUITE_P(Samples, SparseProduct,
                         testing::Values("sample-spmv", "sample-spmv-driver"),
                         [](const auto& which) { return which.index == 0 ? "Runtime" : "Driver"; });

TEST_F(Samples, SparseProductAddresses) {
  using namespace sample::sparse;
  const Probed run = probe(global_addresses(), {program("sample-spmv")});
  Table loads;
  Table stores;
  for (unsigned row = 0; row < kRows; ++row) {
    for (unsigned k = 0; k < kWidth; ++k) {
      loads.push_back({row, run.notes.at("columns") + 4 * (k * kRows + row)});
      loads.push_back({row, run.notes.at("values") + 4 * (row * kWidth + k)});
      loads.push_back({row, run.notes.at("x") + 4 * column_of(row, k)});
    }
    stores.push_back({row, run.notes.at("y") + 4 * row});
  }
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr"}, loads));
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr"}, stores));
}

TEST_F(Samples, DespeckleSpecCountsDivergentWarps) {
  using namespace sample::image;
  std::set<std::pair<int, int>> warps_with_specks;
  std::set<std::pair<int, int>> warps_with_dark_pixels;
  int specks = 0;
  for (int y = 0; y < kHeight; ++y) {
    for (int x = 0; x < kWidth; ++x) {
      (is_speck(x, y) ? warps_with_specks : warps_with_dark_pixels).emplace(y, x / 32);
      specks += is_speck(x, y) ? 1 : 0;
    }
  }
  int mixed = 0;
  for (const auto& warp : warps_with_specks) mixed += warps_with_dark_pixels.contains(warp) ? 1 : 0;

  const Probed run = probe(sample_spec("despeckle.yaml"), {program("sample-despeckle")});
  EXPECT_EQ(run.value("divergent_warps", "warps", {{"line", 12}}), kHeight);
  EXPECT_EQ(run.value("divergent_warps", "warps", {{"line", 14}}), mixed);
  EXPECT_EQ(run.total("divergent_warps", "warps"), kHeight + mixed);
  EXPECT_EQ(run.value("pixels", "bytes", {{"access", "read"}}), kWidth * kHeight + 4 * specks);
  EXPECT_EQ(run.value("pixels", "bytes", {{"access", "write"}}), kWidth * kHeight);
  EXPECT_EQ(run.value("pixels", "brightest", {{"access", "read"}}), 255);
  EXPECT_EQ(run.value("pixels", "brightest", {{"access", "write"}}), kBright - 1);
}

TEST_F(Samples, DespeckleAddresses) {
  using namespace sample::image;
  const Probed run = probe(global_addresses(), {program("sample-despeckle")});
  const int blocks_across = (kWidth + kBlockWidth - 1) / kBlockWidth;
  Table loads;
  Table stores;
  for (int y = 0; y < kHeight; ++y) {
    for (int x = 0; x < kWidth; ++x) {
      const int block = y / kBlockHeight * blocks_across + x / kBlockWidth;
      const std::uint64_t thread =
          (block * kBlockHeight + y % kBlockHeight) * kBlockWidth + x % kBlockWidth;
      const auto load = [&](int column, int row) {
        loads.push_back({thread, run.notes.at("in") + std::clamp(row, 0, kHeight - 1) * kWidth +
                                     std::clamp(column, 0, kWidth - 1)});
      };
      load(x, y);
      stores.push_back({thread, run.notes.at("out") + y * kWidth + x});
      if (!is_speck(x, y)) continue;
      for (const int step : {-1, 1}) {
        load(x + step, y);
        load(x, y + step);
      }
    }
  }
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr"}, loads));
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr"}, stores));
}

constexpr std::uint64_t kSize = 96;
constexpr std::uint64_t kTiles = kSize / 32;

TEST_F(Samples, MatmulSpecCountsBytesByLine) {
  constexpr std::uint64_t kMatrix = 4 * kSize * kSize;
  const Probed run = probe(sample_spec("matmul.yaml"), {program("sample-matmul")});
  const auto global = [&](int line, const char* access) {
    return run.value("global_traffic", "bytes", {{"line", line}, {"access", access}});
  };
  EXPECT_EQ(global(14, "read"), kTiles * kMatrix);
  EXPECT_EQ(global(15, "read"), kTiles * kMatrix);
  EXPECT_EQ(global(20, "write"), kMatrix);
  EXPECT_EQ(run.rows("global_traffic").size(), 3U);
  EXPECT_EQ(run.value("shared_traffic", "bytes", {{"access", "write"}}), 2 * kTiles * kMatrix);
  EXPECT_EQ(run.value("shared_traffic", "bytes", {{"access", "read"}}), 2 * kSize * kMatrix);
  EXPECT_EQ(run.summary.delivered, 0U) << "aggregates must not leave the GPU as events";
}

TEST_F(Samples, MatmulAddresses) {
  const Probed run = probe(global_addresses(), {program("sample-matmul")});
  Table loads;
  Table stores;
  for (std::uint64_t thread = 0; thread < kSize * kSize; ++thread) {
    const std::uint64_t x = thread % 32;
    const std::uint64_t y = thread / 32 % 32;
    const std::uint64_t row = thread / 1024 / kTiles * 32 + y;
    const std::uint64_t column = thread / 1024 % kTiles * 32 + x;
    for (std::uint64_t start = 0; start < kSize; start += 32) {
      loads.push_back({thread, run.notes.at("a") + 4 * (row * kSize + start + x)});
      loads.push_back({thread, run.notes.at("b") + 4 * ((start + y) * kSize + column)});
    }
    stores.push_back({thread, run.notes.at("c") + 4 * (row * kSize + column)});
  }
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr"}, loads));
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr"}, stores));
}

TEST_F(Samples, VectorAddSpecFindsIdleThreads) {
  const Probed run = probe(sample_spec("vector_add.yaml"), {program("sample-vector-add")});
  EXPECT_EQ(run.value("idle_threads", "threads"), 24);
  EXPECT_EQ(run.value("idle_threads", "first"), 1000);
  Table stores;
  for (std::uint64_t i = 997; i < 1000; ++i)
    stores.push_back({i, run.notes.at("c") + 4 * i, 3 * i});
  EXPECT_TRUE(has_events(run, "last_stores", {"thread", "addr", "value"}, stores));
}

TEST_F(Samples, VectorAddAddresses) {
  const Probed run = probe(every_site(), {program("sample-vector-add")});
  Table loads;
  Table stores;
  for (std::uint64_t i = 0; i < 1000; ++i) {
    loads.push_back({i, run.notes.at("a") + 4 * i, i});
    loads.push_back({i, run.notes.at("b") + 4 * i, 2 * i});
    stores.push_back({i, run.notes.at("c") + 4 * i, 3 * i});
  }
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr", "value"}, loads));
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr", "value"}, stores));
}

}  // namespace
}  // namespace ptxprobe::test
