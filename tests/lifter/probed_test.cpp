// Probes mean the same in lifted code. Each kernel is built with both PTX and machine code, so
// that the stand-in can run the original, and is probed with `--code machine`.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <map>
#include <set>
#include <span>

#include "tests/lifter/runner.h"
#include "tests/oracle/workload.h"
#include "tests/support/process.h"

namespace ptxprobe::lifter {
namespace {

using testing::HasSubstr;

const std::vector<uint32_t>& input_of(const oracle::Observation& seen) {
  return std::ranges::find(seen.memory, "in.0", &oracle::Memory::name)->words;
}

class Probed : public testing::Test {
 protected:
  /// `body` starts on line 5. It has `t`, the thread, and `in`, `out` and `sums`.
  void build(const std::string& body, const std::vector<std::string>& options = {}) {
    const std::string source =
        dir_.write("k.cu",
                   "#include <cuda_bf16.h>\n__device__ unsigned table[4], tally;\n"
                   "extern \"C\" __global__ void k(const unsigned* in, unsigned* out, unsigned* "
                   "sums) {\n  const unsigned t = threadIdx.x;\n" +
                       body + "\n}\n");
    std::vector<std::string> command = {std::string(PTXPROBE_CUDA_BIN_DIR) + "/nvcc",
                                        "-fatbin",
                                        "-arch=sm_90",
                                        source,
                                        "-o",
                                        dir_.file("k.fatbin")};
    command.insert(command.end(), options.begin(), options.end());
    const test::RunResult nvcc = test::run(command);
    ASSERT_EQ(nvcc.status, 0) << nvcc.err;
    experiment_.emplace(oracle::Workload{test::read_file(dir_.file("k.fatbin"))});
  }

  oracle::Observation probe(const std::string& probes, std::vector<std::string> options = {}) {
    options.insert(options.end(), {"--code", "machine"});
    oracle::Observation seen = experiment_->run_probed("probes:\n" + probes, options);
    const std::vector<oracle::Memory> plain = experiment_->run_plain();
    for (size_t i = 0; i < plain.size(); ++i)
      EXPECT_EQ(seen.memory.at(i).words, plain[i].words) << plain[i].name;
    return seen;
  }

  std::vector<Instruction> machine_code() const {
    const std::vector<ptxparse::Fatbin> fatbins = ptxparse::read_image(experiment_->workload().ptx);
    for (const ptxparse::ImageEntry& entry : fatbins.at(0).entries) {
      if (entry.kind != ptxparse::EntryKind::kCubin) continue;
      const std::string cubin = entry.contents();
      return test_nvdisasm().decode({ptxparse::Cubin(cubin).code("k").value()},
                                    entry.architecture)[0];
    }
    return {};
  }

  test::TempDir dir_;
  std::optional<oracle::Experiment> experiment_;
};

TEST_F(Probed, CountsAreOfMachineInstructionsAndPlacesAreTheirOffsets) {
  build("out[t] = in[t] * 3 + 1; table[1] = 7;");
  const oracle::Observation seen = probe(
      "- {name: all, at: instruction, level: warp, by: [pc, machine_opcode, ptx_line, location], "
      "aggregate: {n: count()}}\n"
      "- {name: stores, at: store, when: thread == 0, capture: [value]}\n");
  const std::vector<Instruction> code = machine_code();
  const auto exit = std::ranges::find(code, "EXIT", &Instruction::opcode);
  ASSERT_EQ(std::ssize(seen.rows("all")), exit - code.begin() + 1);
  for (const Instruction& each : std::span(code.begin(), exit + 1)) {
    const test::Json key = {{"pc", each.offset},
                            {"machine_opcode", each.opcode},
                            {"ptx_line", nullptr},
                            {"location", fmt::format("SASS:{:#x}", each.offset)}};
    EXPECT_EQ(seen.total("all", "n", key), 1U) << each.describe();
  }
  std::set<uint64_t> stored;
  for (const test::Event& event : seen.events_of("stores")) stored.insert(event.u64("value"));
  EXPECT_EQ(stored, (std::set<uint64_t>{7, input_of(seen)[0] * 3U + 1}));
}

TEST_F(Probed, WarpTimelineNamesTheFirstMachineInstruction) {
  build("out[t] = in[t];");
  const oracle::Observation seen = probe("- {at: store, aggregate: {n: count()}}\n",
                                         {"-p", "warp-timeline", "-D", "warp_timeline_all=1"});
  ASSERT_EQ(seen.findings.size(), 1U);
  EXPECT_THAT(seen.findings[0].message, testing::StartsWith("SASS:0 in k"));
}

TEST_F(Probed, AParameterThatIsUsedAsAFloatIsOne) {
  build("((double*)out)[t] = __longlong_as_double((long long)sums) * in[t] * 0;");
  const oracle::Observation seen = probe(
      "- {at: kernel.entry, when: thread == 0, capture: {address: param(1), number: param(2)}}\n");
  EXPECT_TRUE(seen.events.at(0).fields.at("address").is_number_unsigned());
  EXPECT_TRUE(seen.events.at(0).fields.at("number").is_number_float());
}

TEST_F(Probed, DivisionsRootsAndWideSumsAreSingleOperations) {
  build(R"(const float x = in[t] & 255;
  out[t] = __float_as_uint(1 + 3 / (x - x * (t == 5)) * (x + 1));
  out[t + 32] = __float_as_uint(sqrtf(x));
  ((double*)out)[t + 32] = 7 / sqrt(x + 2.0);
  ((long*)out)[t + 64] = ((const long*)in)[t] + ((const long*)in)[t + 32];)",
        {"-lineinfo", "--fmad=false"});
  const oracle::Observation seen = probe(
      "- {name: all, at: instruction, by: [line, opcode], aggregate: {n: count()}}\n"
      "- {name: branches, at: branch, aggregate: {n: count()}}\n"
      "- {name: sums, at: instruction, when: line == 9 && opcode == \"add.s64\" && thread == 0, "
      "capture: [dst]}\n");
  for (const auto& [line, opcode] :
       {std::pair(6, "div.rn.f32"), {7, "sqrt.rn.f32"}, {8, "sqrt.rn.f64"}, {8, "div.rn.f64"}}) {
    EXPECT_EQ(seen.total("all", "n", {{"line", line}, {"opcode", opcode}}), 32U) << opcode;
  }
  EXPECT_EQ(seen.total("all", "n", {{"opcode", "fma.rn.f32"}}) +
                seen.total("all", "n", {{"opcode", "fma.rn.f64"}}),
            0U);
  EXPECT_EQ(seen.total("branches", "n"), 0U);
  const std::vector<uint32_t>& in = input_of(seen);
  const auto sum =
      static_cast<int64_t>((uint64_t{in[1]} << 32 | in[0]) + (uint64_t{in[65]} << 32 | in[64]));
  EXPECT_EQ(seen.events_of("sums").at(0).fields.at("dst"), sum);
}

TEST_F(Probed, IntegerDivisionsAndWideProductsAreSingleOperations) {
  build(
      R"(const long a = ((const long*)in)[t] | 1L << 63, b = ((const long*)in)[t + 32] >> 20 | 1L << 40;
  out[t] = in[t] / (in[t + 1] >> 20 | 1);
  out[t + 32] = int(in[t + 2]) / (int(in[t + 3]) >> 20 | 1);
  ((long*)out)[t + 32] = a / b;
  ((long*)out)[t + 64] = (unsigned long)a % (unsigned long)b;
  ((long*)out)[t + 96] = a * b;)",
      {"-lineinfo"});
  const oracle::Observation seen = probe(
      "- {name: all, at: instruction, when: 'thread == 0 && mnemonic in (\"div\", \"rem\")', "
      "capture: [line, opcode, dst]}\n"
      "- {name: all_products, at: instruction, when: thread == 0 && opcode == \"mul.lo.s64\" && "
      "line == 10, capture: [line, opcode, dst]}\n"
      "- {name: floats, at: instruction, when: mnemonic == \"rcp\", aggregate: {n: count()}}\n");
  std::map<std::string, test::Json> results;
  for (const char* name : {"all", "all_products"}) {
    for (const test::Event& event : seen.events_of(name))
      results[fmt::format("{} {}", event.u64("line"),
                          event.fields.at("opcode").get<std::string>())] = event.fields.at("dst");
  }
  const std::vector<uint32_t>& in = input_of(seen);
  const auto wide = [&](size_t i) {
    return static_cast<int64_t>(uint64_t{in[i + 1]} << 32 | in[i]);
  };
  const int64_t a = wide(0) | INT64_MIN;
  const int64_t b = wide(64) >> 20 | int64_t{1} << 40;
  const std::map<std::string, test::Json> expected = {
      {"6 div.u32", in[0] / (in[1] >> 20 | 1)},
      {"7 div.s32", static_cast<int32_t>(in[2]) / (static_cast<int32_t>(in[3]) >> 20 | 1)},
      {"8 div.s64", a / b},
      {"9 rem.u64", static_cast<uint64_t>(a) % static_cast<uint64_t>(b)},
      {"10 mul.lo.s64", static_cast<int64_t>(static_cast<uint64_t>(a) * b)}};
  EXPECT_EQ(results, expected);
  EXPECT_EQ(seen.total("floats", "n"), 0U);
}

TEST_F(Probed, BuiltInsThatDependOnPtxasPreferLiftedCode) {
  // ptxas makes one lane add for the whole warp.
  build("atomicAdd(sums, 1); atomicAdd((float*)out, 1);", {"-lineinfo"});
  const auto atomics = [&](std::vector<std::string> options) {
    options.insert(options.end(), {"-p", "atomic-contention"});
    return experiment_
        ->run_probed("probes: [{name: lanes, at: atomic, by: [type], aggregate: {n: count()}}]",
                     options)
        .total("lanes", "n");
  };
  EXPECT_EQ(atomics({}), 1U + 32);
  EXPECT_EQ(atomics({"--code", "ptx"}), 32U + 32);
}

TEST_F(Probed, ABranchThatNeedsAllLanesToAgree) {
  // ptxas computes the logarithm early, and skips it if no lane has a round to make.
  build(R"(__shared__ float s[32];
  const long n = gridDim.x * 20, m = gridDim.y * 2;
  for (long j = blockIdx.x; j < m; j += gridDim.x) {
    float v = 0;
    for (long d = t; d < n; d += blockDim.x) v += in[d * m + j];
    __syncthreads();
    s[t] = v;
    for (int k = blockDim.x / 2; k > 0; k /= 2) { __syncthreads(); if (t < k) s[t] += s[t + k]; }
    __syncthreads();
    const float l = logf(s[0]);
    for (long d = t; d < n; d += blockDim.x) ((float*)out)[d * m + j] = in[d * m + j] - l;
  })",
        {"--fmad=false"});
  ASSERT_EQ(std::ranges::count(machine_code(), "BRA.U", &Instruction::opcode), 1);
  const oracle::Observation seen =
      probe("- {name: stores, at: store, when: space == \"global\", aggregate: {n: count()}}\n");
  EXPECT_EQ(seen.total("stores", "n"), 20U * 2);
}

TEST_F(Probed, NanNamesTheDivisionAndItsLine) {
  build(
      "const float zero = in[t] & (t != 5) | (t != 5);\nout[t] = __float_as_uint(zero / (zero * "
      "2));",
      {"-lineinfo"});
  const oracle::Observation seen =
      probe("- {at: kernel.entry, aggregate: {n: count()}}\n", {"-p", "nan"});
  ASSERT_EQ(seen.findings.size(), 1U);
  EXPECT_THAT(seen.findings[0].message, HasSubstr("k.cu:6 in k: div.rn.f32 made a NaN from finite "
                                                  "inputs (0, 0) (launch 0, block 0, thread 5;"));
}

// As in the last block of PyTorch's elementwise kernels. The results that are skipped are
// undefined, so ptxas lets them share registers with the estimates.
TEST_F(Probed, NanIsQuietAboutTheEstimatesOfRootsAndQuotients) {
  build(R"(float x[8], y[8];
  const unsigned n = in[0] | 256;
  for (int i = 0; i < 8; ++i) if (t + 32 * i < n) x[i] = (in[t + i] & 1) * 1e-42f;
  for (int i = 0; i < 8; ++i) if (t + 32 * i < n) y[i] = i % 2 ? sqrtf(x[i]) : 1e-9f / (x[i] + 1e-41f);
  for (int i = 0; i < 8; ++i) if (t + 32 * i < n) ((float*)out)[t + 32 * (i % 4)] += y[i];
  out[t + 128] = __float_as_uint(sqrtf(x[0] * 0) + rsqrtf(x[0] * 0));)",
        {"-lineinfo"});
  const oracle::Observation seen =
      probe("- {at: kernel.entry, aggregate: {n: count()}}\n", {"-p", "nan"});
  ASSERT_EQ(seen.findings.size(), 1U);
  EXPECT_THAT(seen.findings[0].message, HasSubstr("k.cu:10 in k: rsqrt"));
}

TEST_F(Probed, ValuesHaveTheTypesThatTheyAreUsedAs) {
  build(R"(const __nv_bfloat162 pair = ((const __nv_bfloat162*)in)[t];
  ((float*)out)[t] = fminf(fmaxf(__low2float(pair) * __high2float(pair), -1), 1);
  out[t + 32] = in[t + 32] | 0x7fc00000 + t;
  ((__nv_bfloat162*)out)[t + 64] = __floats2bfloat162_rn(t, t == 3 ? __int_as_float(0x7fc00000) : 1);
  ((double*)out)[t + 64] = fmin(fmax(((const double*)in)[t + 64], -1.0), 1.0) * 3;)",
        {"-lineinfo"});
  const oracle::Observation seen = probe(
      "- {name: values, at: [load, store], when: thread == 0, capture: [line, access, value]}\n"
      "- {name: nans, at: store, when: isnan(value), capture: [line]}\n");
  std::map<std::string, test::Json> values;
  for (const test::Event& event : seen.events_of("values")) {
    values[fmt::format("{} {}", event.u64("line"), event.fields.at("access").get<std::string>())] =
        event.fields.at("value");
  }
  const std::vector<uint32_t>& in = input_of(seen);
  const test::Json pair = values.contains("5 read") ? values["5 read"] : values["6 read"];
  ASSERT_EQ(pair.size(), 2U) << pair;
  EXPECT_FLOAT_EQ(pair[0].get<float>(), std::bit_cast<float>(in[0] << 16));
  EXPECT_FLOAT_EQ(pair[1].get<float>(), std::bit_cast<float>(in[0] & 0xffff0000));
  EXPECT_EQ(values["7 read"], in[32]);
  EXPECT_EQ(values["8 write"], test::Json({0.0, 1.0}));
  EXPECT_EQ(values["9 read"], std::bit_cast<double>(uint64_t{in[129]} << 32 | in[128]));
  ASSERT_EQ(seen.events_of("nans").size(), 1U);
  EXPECT_EQ(seen.events_of("nans")[0].lane, 3U);
  EXPECT_EQ(seen.events_of("nans")[0].u64("line"), 8U);
}

}  // namespace

}  // namespace ptxprobe::lifter
