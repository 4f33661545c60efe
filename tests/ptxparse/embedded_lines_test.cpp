// The source lines of a cubin's embedded PTX, judged by the `.loc`s of the PTX that went in.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>

#include "ptxparse/facts.h"
#include "ptxparse/image.h"
#include "ptxparse/parser.h"
#include "ptxparse/source_map.h"
#include "tests/ptxparse/toolkit.h"
#include "tests/support/temp_dir.h"

namespace ptxparse::test {
namespace {

using ptxprobe::test::read_file;
using ptxprobe::test::TempDir;
using Strings = std::vector<std::string>;

struct Located {
  std::string place;  ///< FILE:LINE, or empty.
  std::string inner;
  bool is_memory = false;  ///< Parameters aside.
  bool is_global = false;
};

/// Each instruction, by its line of PTX.
std::map<uint32_t, Located> locate(std::string_view ptx) {
  const Module module = parse(ptx);
  std::map<uint32_t, Located> result;
  for (const Item& item : module.items) {
    const auto* function = std::get_if<Function>(&item);
    if (function == nullptr) continue;
    const SourceMap map(module, *function);
    for (size_t at = 0; at < function->body.size(); ++at) {
      const auto* instruction = std::get_if<Instruction>(&function->body[at]);
      if (instruction == nullptr) continue;
      const auto has = [&](const char* word) {
        return std::ranges::count(instruction->modifiers, word) != 0;
      };
      Located& entry = result[instruction->position.line];
      entry.is_memory = (memory_access(*instruction) && !has("param")) ||
                        (instruction->opcode == "cp" && has("global"));
      entry.is_global = entry.is_memory && has("global");
      if (const auto source = map.at(at)) {
        entry.place = std::string(source->file) + ":" + std::to_string(source->line);
        entry.inner = std::string(source->inner_file) + ":" + std::to_string(source->inner_line);
      }
    }
  }
  return result;
}

/// Each memory instruction as "PTX_LINE PLACE INNER".
Strings accesses(std::string_view ptx) {
  Strings result;
  for (const auto& [line, entry] : locate(ptx)) {
    if (entry.is_memory) {
      result.push_back(std::to_string(line) + " " + entry.place + " " + entry.inner);
    }
  }
  return result;
}

constexpr std::string_view kKernels = R"(
  __device__ inline float pair(const float* p) {
    const float first = __ldg(p);
    return first + p[77];
  }
  static __device__ __noinline__ float outlined(const float* p, int i) {
    return p[i * 9] * 2;
  }
  __global__ void NAME(float* out, const float* in, int n) {
    __shared__ float tile[256];
    tile[threadIdx.x] = pair(in + threadIdx.x);
    __syncthreads();
    for (int i = 0; i < n; ++i) {
      atomicAdd(out + i, tile[i * 5 % 256]);
    }
    out[3] = outlined(in, n);
    out[n] = pair(in + n);
  }
  __global__ void NAME(int* out) {
    out[threadIdx.x] = 1;
  })";

std::string compile_to_ptx(const std::string& name, const Strings& flags = {}) {
  const TempDir dir;
  Strings arguments = {"-ptx",
                       "-arch=sm_80",
                       "-lineinfo",
                       "-DNAME=" + name,
                       "-o",
                       dir.file("out"),
                       dir.write(name + ".cu", kKernels)};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  run_tool("nvcc", arguments);
  return read_file(dir.file("out"));
}

TEST(EmbeddedLines, SeveralKernelsWithInliningAndACallee) {
  const std::string ptx = compile_to_ptx("k");
  ASSERT_GE(accesses(ptx).size(), 10U);
  // The two differ in their kind of relocation.
  for (const char* target : {"-arch=sm_80", "-arch=sm_90"}) {
    const std::string cubin = assemble(ptx, {target, "-lineinfo"});
    const std::string restored = Cubin(cubin).embedded_ptx().value();
    EXPECT_EQ(accesses(restored), accesses(ptx)) << target;
    EXPECT_EQ(code_sections(assemble(restored, {target, "-lineinfo"})), code_sections(cubin));
  }
}

TEST(EmbeddedLines, LinkedModulesKeepTheirOwnFiles) {
  const TempDir dir;
  Strings arguments = {"-arch=sm_90", "-o", dir.file("out")};
  std::vector<Strings> expected;
  for (const std::string name : {"a", "b"}) {
    const std::string ptx = compile_to_ptx(name, {"-rdc=true"});
    expected.push_back(accesses(ptx));
    arguments.push_back(dir.write(name + ".o", assemble(ptx, {"-arch=sm_90", "-lineinfo", "-c"})));
  }
  run_tool("nvlink", arguments);
  const std::string linked = read_file(dir.file("out"));
  std::vector<Strings> actual;
  for (const std::string& ptx : Cubin(linked).embedded_modules()) actual.push_back(accesses(ptx));
  EXPECT_EQ(actual, expected);
}

// As Triton writes it: its library's lines have no `inlined_at`, and inline assembly is bracketed
// by comments, which ptxas empties as it does a `.loc`.
constexpr std::string_view kTritonLike = R"(
.visible .entry k(.param .u64 p)
{
  .reg .b32 %r<6>;
  .reg .b64 %rd<2>;
  .reg .pred %p;
  .loc 1 10 0
  ld.param.u64 %rd1, [p];
  .loc 1 11 21
  // begin inline asm
  ld.global.b32 %r1, [%rd1];
  // end inline asm
  // begin inline asm
  ld.global.b32 %r2, [%rd1+400];
  // end inline asm
  .loc 2 293 36
  setp.ne.u32 %p, %r1, 0;
  // begin inline asm
  @%p atom.global.add.u32 %r2,

      [%rd1+800], %r1; st.global.b32 [%rd1+900], %r1;
  .loc 1 13 4
  st.global.b32 [%rd1+1200], %r2;
  ret;
}
.file 1 "/home/a user/train.py"
.file 2 "/venv/site-packages/triton/language/standard.py"
)";

TEST(EmbeddedLines, LibraryLinesBelongToTheUsersLineBefore) {
  const std::string cubin = assemble(module_text(kTritonLike), {"-arch=sm_90", "-lineinfo"});
  const std::string user = " /home/a user/train.py:";
  const std::string library = " /venv/site-packages/triton/language/standard.py:293";
  EXPECT_EQ(accesses(Cubin(cubin).embedded_ptx().value()),
            (Strings{"14" + user + "11" + user + "11", "17" + user + "11" + user + "11",
                     "22" + user + "11" + library, "24" + user + "11" + library,
                     "26" + user + "13" + user + "13"}));
}

TEST(EmbeddedLines, DamagedTablesLeaveThePtxUsable) {
  const std::string good = assemble(compile_to_ptx("k"), {"-arch=sm_90", "-lineinfo"});
  const size_t instructions = locate(Cubin(good).embedded_ptx().value()).size();
  int tables = 0;
  for (const auto& [name, bytes] : Cubin(good).sections()) {
    if (name.find("debug_line") == std::string_view::npos) continue;
    ++tables;
    const size_t start = bytes.data() - good.data();
    for (size_t at = start; at < start + bytes.size(); ++at) {
      for (const char value : {'\0', '"', '\xFF'}) {
        std::string bad = good;
        bad[at] = value;
        ASSERT_EQ(locate(Cubin(bad).embedded_ptx().value()).size(), instructions) << name << at;
      }
    }
    std::string bad = good;
    bad.replace(start, bytes.size(), bytes.size(), '\xFF');
    EXPECT_EQ(Cubin(bad).embedded_ptx().value().find(".loc "), std::string::npos) << name;
  }
  EXPECT_EQ(tables, 4);  // The two, and their relocations.
}

struct Share {
  int right = 0;
  int all = 0;

  void add(bool is_right) {
    right += is_right ? 1 : 0;
    ++all;
  }
};

// Prints the figures of docs/contributing/ptxparse.md for a folder of PTX files.
TEST(EmbeddedLines, ShareOfRightLines) {
  const std::string folder = environment_or("PTXPROBE_LINES_CORPUS", "");
  if (folder.empty()) GTEST_SKIP() << "set PTXPROBE_LINES_CORPUS to a folder of PTX with .loc";
  std::map<std::string, Share> shares;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() != ".ptx") continue;
    const std::string ptx = read_file(file.path());
    const Module module = parse(ptx);
    const Strings flags = {"-lineinfo", "-arch",
                           std::string(module.sm() < 90 ? "sm_90" : module.architecture())};
    const std::string cubin = assemble(ptx, flags);
    const std::string restored = Cubin(cubin).embedded_ptx().value();
    EXPECT_TRUE(code_sections(assemble(restored, flags)) == code_sections(cubin)) << file.path();
    const auto actual = locate(restored);
    for (const auto& [line, expected] : locate(ptx)) {
      if (expected.place.empty()) continue;
      const bool is_right = actual.at(line).place == expected.place;
      shares["all"].add(is_right);
      if (expected.is_memory) shares["memory"].add(is_right);
      if (expected.is_global) shares["global memory"].add(is_right);
    }
  }
  for (const auto& [kind, share] : shares) {
    std::cout << kind << ": " << share.right << " of " << share.all << '\n';
  }
}

}  // namespace
}  // namespace ptxparse::test
