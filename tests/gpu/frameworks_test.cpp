// Python frameworks, unmodified. The programs are in frameworks/.
#include <filesystem>
#include <future>
#include <map>

#include "tests/gpu/framework_programs.h"
#include "tests/support/marked_lines.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

constexpr std::uint64_t kN = 256;  // The programs' N.
constexpr std::uint64_t kMatrixBytes = kN * kN * sizeof(float);

/// The line of triton_kernels.py that is marked `site`.
int line_of(const std::string& site) {
  return line_marked(script("triton_kernels.py"), site, "# site: ");
}

/// The bytes stored by the kernels that have `part` in their names.
std::uint64_t stored_by(const Results& results, const char* part) {
  std::uint64_t bytes = 0;
  for (const Row& row : results.rows("stored")) {
    if (contains(row.key.at("kernel"), part)) bytes += row.values.at("bytes").get<std::uint64_t>();
  }
  return bytes;
}

/// The launches that were skipped for `reason`, of the kernels that have `part` in their names.
std::uint64_t skipped(const Results& results, const char* part, const std::string& reason) {
  std::uint64_t launches = 0;
  for (const Skipped& entry : results.summary.skipped) {
    if (contains(entry.kernel, part) && entry.reason == reason) launches += entry.launches;
  }
  return launches;
}

/// Expects the worst finding of `coalescing` to be a stride of floats at that place.
void expect_strided(const Results& results, const char* file, int line) {
  const std::vector<Row> findings = results.findings_of("coalescing");
  ASSERT_FALSE(findings.empty());
  EXPECT_TRUE(findings[0].message.starts_with(file + (":" + std::to_string(line)) + " "))
      << findings[0].message;
  EXPECT_EQ(findings[0].values.at("waste"), 32.0 / sizeof(float));
}

using Files = std::map<std::string, std::string>;

/// The files below `folder` whose names have `part`, with their contents.
Files files_in(const std::string& folder, const char* part = "") {
  Files files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && contains(entry.path().filename(), part)) {
      files[entry.path()] = read_file(entry.path());
    }
  }
  return files;
}

enum class Caches : std::uint8_t {
  kCold,
  kColdAfterPlainRun,  ///< So that an autotuner has the GPU to itself.
  kLeftByPlainRun,
};

class Frameworks : public GpuTest {
 protected:
  /// Runs a program plain, and with `options_`, the probe `stored` and `probes`. Expects the
  /// same stdout, and complete results.
  const Probed& compare(const std::string& name, Words probes = {}, Caches caches = Caches::kCold) {
    probes.emplace_back(
        R"({name: stored, at: store, when: space == "global", aggregate: {bytes: sum(size)},)"
        " by: {kernel: kernel, variant: variant, line: line, blocks: nctaid.x}}");
    const Words command = {"python3", script(name)};
    const TempDir& cache = caches == Caches::kLeftByPlainRun ? plain_cache_ : own_cache_;
    auto plain =
        std::async(std::launch::async, [&] { return run(command, options_with(plain_cache_)); });
    if (caches != Caches::kCold) plain.wait();
    const Files before = files_in(cache.file(""));
    probed_ = {
        run_probed(ptxprobe_path(), inline_spec(probes, options_), command, options_with(cache))};
    probed_.notes = parse_notes(probed_.process.err);
    plain_ = plain.get();

    EXPECT_EQ(plain_.status, 0) << "the program fails without ptxprobe";
    EXPECT_EQ(probed_.process.status, 0);
    EXPECT_NE(plain_.out, "");
    EXPECT_EQ(probed_.process.out, plain_.out);
    EXPECT_TRUE(probed_.summary.complete);
    if (caches == Caches::kLeftByPlainRun) {
      EXPECT_TRUE(files_in(cache.file("")) == before) << "the user's caches have changed";
    }
    return probed_;
  }

  void TearDown() override {
    if (!HasFailure()) return;
    std::cout << "plain: " << brief(plain_) << "\nprobed: " << brief(probed_.process) << '\n';
    for (const Row& row : probed_.aggregates) {
      if (row.probe != "coalescing") std::cout << row.probe << row.key << row.values << '\n';
    }
    for (const Skipped& entry : probed_.summary.skipped) {
      std::cout << entry.kernel.substr(0, 120) << ": " << entry.launches << ' ' << entry.reason
                << ": " << entry.hint << '\n';
    }
    for (const std::string& warning : probed_.summary.warnings) std::cout << warning << '\n';
  }

  const TempDir own_cache_;
  Words options_ = {"-p", "coalescing"};

 private:
  static RunOptions options_with(const TempDir& cache) {
    return {.environment = {"TRITON_CACHE_DIR=" + cache.file("triton"),
                            "JAX_COMPILATION_CACHE_DIR=" + cache.file("jax"),
                            "TORCHINDUCTOR_CACHE_DIR=" + cache.file("inductor"),
                            "CUPY_CACHE_DIR=" + cache.file("cupy"), "JAX_PLATFORMS=cuda,cpu",
                            "XLA_PYTHON_CLIENT_PREALLOCATE=false"},
            .timeout_seconds = 120};
  }

  const TempDir plain_cache_;
  RunResult plain_;
  Probed probed_;
};

void expect_stores(const Results& results, const char* kernel, std::uint64_t bytes) {
  const Json key = {{"kernel", kernel}, {"line", line_of(kernel + std::string(" store"))}};
  EXPECT_EQ(stored_by(results, kernel), bytes) << kernel;
  EXPECT_EQ(results.total("stored", "bytes", key), bytes) << key;
}

void expect_only_the_chosen_tile(const Probed& run) {
  EXPECT_EQ(stored_by(run, "double"), kMatrixBytes);
  EXPECT_EQ(skipped(run, "double", "autotuning"),
            run.notes.at("launches_256") + run.notes.at("launches_1024") - 1);
}

TEST_F(Frameworks, Triton) {
  if (!has_modules({"numpy", "torch", "triton"})) GTEST_SKIP() << "needs PyTorch and Triton";
  if (gpu().major_version != 9) GTEST_SKIP() << "needs wgmma";
  const Probed& run = compare(
      "triton_program.py",
      {"{name: dots, kernel: matmul, at: mma, level: warp, by: [line], aggregate: {n: count()}}",
       R"({name: tiles, kernel: matmul_tma, at: copy, when: access == "write", by: [line],)"
       " aggregate: {n: count()}}",
       R"({name: sums, kernel: column_sums, at: instruction, when: opcode ~ "shfl.*",)"
       " by: [file, line, inner_file], aggregate: {n: count()}}"});

  expect_strided(run, "triton_kernels.py", line_of("strided load"));
  expect_stores(run, "matmul", kMatrixBytes / 2);
  expect_stores(run, "attention", kN * 64 * sizeof(float));
  // Four blocks of eight warps, and a wgmma covers 16 of the depth.
  EXPECT_EQ(run.total("dots", "n", {{"line", line_of("matmul dot")}}), kN / 16 * 4 * 8);
  EXPECT_EQ(run.total("tiles", "n", {{"line", line_of("tma store")}}), (kN / 64) * (kN / 64));
  expect_only_the_chosen_tile(run);

  const std::vector<Row> sums = run.rows("sums");
  ASSERT_EQ(sums.size(), 1U);
  EXPECT_EQ(sums[0].key.at("line"), line_of("sum"));
  EXPECT_PRED2(contains, sums[0].key.at("file"), "/triton_kernels.py");
  EXPECT_PRED2(contains, sums[0].key.at("inner_file"), "/standard.py");
}

TEST_F(Frameworks, TritonLifted) {
  if (!has_modules({"numpy", "torch", "triton"})) GTEST_SKIP() << "needs PyTorch and Triton";
  if (gpu().major_version != 9) GTEST_SKIP() << "needs wgmma";
  options_.insert(options_.end(), {"--code", "machine"});
  const Probed& run =
      compare("triton_program.py",
              {"{name: dots, at: mma, level: warp, by: [kernel], aggregate: {n: count()}}"});
  expect_strided(run, "triton_kernels.py", line_of("strided load"));
  EXPECT_EQ(stored_by(run, "attention"), kN * 64 * sizeof(float));
  EXPECT_EQ(run.total("dots", "n", {{"kernel", "matmul"}}), kN / 16 * 4 * 8);
  EXPECT_GT(run.total("dots", "n", {{"kernel", "matmul_tma"}}), 0U);
}

TEST_F(Frameworks, EagerAttentionAndCutlassAreLifted) {
  if (!has_modules({"numpy", "torch"})) GTEST_SKIP() << "needs PyTorch";
  if (gpu().major_version != 9) GTEST_SKIP() << "needs wgmma";
  const Probed& run = compare(
      "torch_eager_program.py",
      {R"({name: products, at: mma, when: machine_opcode ~ "HGMMA*", aggregate: {n: count()}})",
       R"({name: nans, at: instruction, when: mnemonic == "div" && isnan(dst), aggregate: {n: count()}})"});
  EXPECT_GT(stored_by(run, "flash_fwd"), 0U);
  EXPECT_GT(stored_by(run, "fmha_cutlassF"), 0U);
  EXPECT_GT(run.total("products", "n"), 0U);
  EXPECT_EQ(run.total("nans", "n"), kN);
}

TEST_F(Frameworks, PyTorch) {
  if (!has_modules({"numpy", "torch", "triton"})) GTEST_SKIP() << "needs PyTorch and Triton";
  const Probed& run = compare("torch_program.py");

  // Inductor names a kernel after the operations that it fuses.
  EXPECT_EQ(stored_by(run, "fused_add_mul"), 4 * kMatrixBytes);
  EXPECT_EQ(stored_by(run, "fused_sin_sub"), 5 * kMatrixBytes);
  EXPECT_EQ(stored_by(run, "tanh"), 3 * kMatrixBytes);
  std::uint64_t cublas = 0;
  for (const char* family : {"nvjet", "gemm"}) {
    cublas += skipped(run, family, "closed_library");
  }
  EXPECT_GE(cublas, 1U);
  EXPECT_EQ(run.notes, (Notes{{"graphs", 1}, {"profiled_kernels", 3}}));
}

TEST_F(Frameworks, Jax) {
  if (!has_modules({"jax"})) GTEST_SKIP() << "needs JAX";
  const Probed& run = compare("jax_program.py");
  // Four calls, each on arrays of 1 to 8 times 1,024 floats.
  EXPECT_EQ(run.total("stored", "bytes"), sizeof(float) * 1024 * (8 * 9 / 2) * 4);
  EXPECT_EQ(run.summary.launches_skipped, skipped(run, "", "autotuning"));
}

const Words kMaximumProbes = {
    "{name: starts, kernel: '*maximum*', at: kernel.entry, when: thread == 0, aggregate: {n: "
    "count()}}",
    R"({name: bulk, kernel: '*maximum*', at: instruction, when: opcode ~ "cp.async.bulk*", aggregate: {n: count()}})"};

/// For jax_tuning_program.py. XLA tunes that kernel too, and a bulk copy is no `store`.
void expect_three_maximums(const Probed& run) {
  EXPECT_EQ(run.total("starts", "n"), 3U);
  if (run.total("bulk", "n") != 0) return;
  EXPECT_EQ(stored_by(run, "maximum"), 3 * kMatrixBytes / 2);
}

TEST_F(Frameworks, JaxKeepsItsFlagsAndItsCache) {
  if (!has_modules({"jax"})) GTEST_SKIP() << "needs JAX";
  const Probed& run = compare("jax_tuning_program.py", kMaximumProbes, Caches::kLeftByPlainRun);
  EXPECT_TRUE(run.process.out.starts_with("--xla_force_host_platform_device_count=4 4\n"));
  expect_three_maximums(run);
}

TEST_F(Frameworks, XlaTunesUnprobedAndStoresNoExecutableWithLines) {
  if (!has_modules({"jax"})) GTEST_SKIP() << "needs JAX";
  const Probed& run = compare("jax_tuning_program.py", kMaximumProbes);
  expect_three_maximums(run);
  EXPECT_GT(skipped(run, "gemm", "autotuning"), 0U);
  EXPECT_EQ(files_in(own_cache_.file("jax"), "jit_").size(), 0U);
}

TEST_F(Frameworks, TritonTunesAndRoundsAsWithoutProbes) {
  if (!has_modules({"numpy", "torch", "triton"})) GTEST_SKIP() << "needs PyTorch and Triton";
  const Probed& run = compare(
      "triton_tuning_program.py",
      {"{name: slow, kernel: tuned, at: load, aggregate: {cycles: hist(latency)}, by: [addr]}",
       "{name: gates, kernel: gated, at: store,"
       " aggregate: {nans: sum(isnan(value)), largest: max(value)}}"},
      Caches::kColdAfterPlainRun);
  EXPECT_TRUE(run.process.out.starts_with("reads True\n"));
  EXPECT_EQ(stored_by(run, "tuned"), sizeof(float) << 20);
  EXPECT_EQ(stored_by(run, "unfused"), sizeof(float) << 20);
  // Each thread stores eight values at once, of which the even ones are NaN.
  EXPECT_EQ(run.total("gates", "nans"), 8 * 1024 / 8);
  EXPECT_EQ(run.value("gates", "largest"), 64.0 * 64);
}

TEST_F(Frameworks, InductorTunesUnprobed) {
  if (!has_modules({"numpy", "torch", "triton"})) GTEST_SKIP() << "needs PyTorch and Triton";
  const Probed& run = compare("inductor_tuning_program.py");
  EXPECT_EQ(stored_by(run, "fused_add_mul"), 3 * kMatrixBytes);
  EXPECT_GT(skipped(run, "fused_add_mul", "autotuning"), 0U);
  EXPECT_EQ(files_in(own_cache_.file("inductor"), ".best_config").size(), 1U);
}

TEST_F(Frameworks, CuPyAfterARunThatCachedOnlyMachineCode) {
  if (!has_modules({"cupy"})) GTEST_SKIP() << "needs CuPy";
  const Probed& run = compare("cupy_program.py", {}, Caches::kLeftByPlainRun);
  for (const char* kernel : {"cupy_multiply", "scale", "transpose"}) {
    EXPECT_EQ(stored_by(run, kernel), kMatrixBytes) << kernel;
  }
  EXPECT_EQ(run.summary.launches_skipped, 0U);
  expect_strided(run, "transpose.cu", 100);
}

}  // namespace
}  // namespace ptxprobe::test
