#include "tests/lifter/cases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <random>
#include <sstream>

#include "case_files.h"

namespace ptxprobe::lifter {
namespace {

constexpr std::string_view kDeclarations = R"(
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.const .align 8 .b32 constants[8] = {1, 0x80818283, 3, 0x7fc00000, 5, 6, 0xfffffff7, 8};
.const .align 4 .b32 last_constant = 9;
.global .align 8 .b32 variable[4] = {11, 12, 13, 14};
.global .align 8 .u64 pointer = generic(variable) + 4;
.extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 values);
.extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
.extern .func (.param .b64 result) malloc(.param .b64 size);
.extern .func free(.param .b64 block);
.func (.param .b32 result) helper(.param .b32 value)
{
  .pragma "noinline";
  .reg .b32 %v; .reg .pred %p;
  ld.param.b32 %v, [value]; and.b32 %v, %v, 15;
again:
  mad.lo.s32 %v, %v, 3, 1; setp.lt.u32 %p, %v, 100; @%p bra again;
  st.param.b32 [result], %v; ret;
}
)";

constexpr std::string_view kParameters = R"((.param .u64 data, .param .u8 tiny, .param .s16 small,
    .param .align 16 .b8 table[2048], .param .u64 maps))";
constexpr std::string_view kPrologue = R"( {
  .reg .b32 %a, %b, %c, %e, %d, %d1, %d2, %d3, %t, %t1, %t2, %t3, %lane, %thread, %block, %sh;
  .reg .b64 %A, %B, %C, %D, %T, %T1, %m, %l, %row;
  .reg .b16 %x, %y, %z; .reg .pred %p, %q, %r, %s;
  mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %lane, %laneid;
  mad.lo.u32 %t, %block, THREADS, %thread; ld.param.u64 %m, [data]; mad.wide.u32 %m, %t, 96, %m;
  and.b32 %t, %block, 31; mov.u64 %row, table; mad.wide.u32 %row, %t, 64, %row;
  mov.b32 %d, 0; mov.b32 %d1, 0; mov.b32 %d2, 0; mov.b32 %d3, 0;
  mov.b64 %D, 0; mov.b16 %z, 0; mov.pred %r, 0;
)";
constexpr std::string_view kOwnInputs = R"(
  ld.global.v4.b32 {%a, %b, %c, %e}, [%m];
  ld.global.v2.b64 {%A, %B}, [%m+16]; ld.global.b64 %C, [%m+32];
)";
constexpr std::string_view kUniformInputs = R"(
  ld.param.b32 %a, [table]; ld.param.b32 %b, [table+4]; ld.param.b32 %c, [table+8];
  ld.param.b32 %e, [table+12]; ld.param.b64 %A, [table+16]; ld.param.b64 %B, [table+24];
  ld.param.b64 %C, [table+32];
)";
constexpr std::string_view kDerivedInputs = R"(
  cvt.u16.u32 %x, %a; cvt.u16.u32 %y, %b; setp.gt.u32 %p, %c, %e; setp.lt.s32 %q, %e, 0;
)";
constexpr std::string_view kFillShared = R"(
  .shared .align 128 .b8 tile[2048];
  mov.u32 %sh, tile; mad.lo.u32 %sh, %thread, 32, %sh;
  st.shared.v4.b32 [%sh], {%a, %b, %c, %e}; st.shared.v2.b64 [%sh+16], {%A, %B}; bar.sync 0;
)";
constexpr std::string_view kEmptyShared = R"(
  bar.sync 0; ld.shared.v2.b64 {%T, %T1}, [%sh]; st.global.v2.b64 [%m], {%T, %T1};
  ld.shared.v2.b64 {%T, %T1}, [%sh+16]; st.global.v2.b64 [%m+16], {%T, %T1};
)";
/// The offset keeps ptxas from moving the array into registers.
constexpr std::string_view kFillLocal = R"(
  .local .align 16 .b8 frame[32];
  st.local.v4.b32 [frame], {%a, %b, %c, %e}; st.local.v2.b64 [frame+16], {%A, %B};
  and.b32 %t, %lane, 16; cvt.u64.u32 %T, %t; mov.u64 %l, frame; add.u64 %l, %l, %T;
)";
constexpr std::string_view kEmptyLocal = R"(
  ld.local.v2.b64 {%T, %T1}, [frame]; st.global.v2.b64 [%m], {%T, %T1};
)";
/// An mbarrier for each thread, which awaits one arrival.
constexpr std::string_view kMakeBarriers = R"(
  .shared .align 8 .b64 barriers[THREADS]; .reg .b32 %bar;
  mov.u32 %bar, barriers; mad.lo.u32 %bar, %thread, 8, %bar; mbarrier.init.shared.b64 [%bar], 1;
  fence.proxy.async; bar.sync 0;
)";
/// It gives up in the end, so that a wrong rule cannot hang a GPU.
constexpr const char* kAwait = R"(.reg .b32 %tries; mov.b32 %tries, 0;
  again: mbarrier.try_wait.parity.shared.b64 %s, [%bar], 0; add.u32 %tries, %tries, 1;
  setp.lt.and.u32 %s, %tries, 4096, !%s; @%s bra again;
)";
/// Small numbers of any type, and descriptors for them.
constexpr std::string_view kFillMatrices = R"(
  .shared .align 128 .b8 matrices[4096]; .reg .b64 %da, %db; .reg .b32 %w<4>;
  and.b32 %a, %a, 0xb3b3b3b3; and.b32 %b, %b, 0xb3b3b3b3; and.b32 %c, %c, 0xb3b3b3b3; and.b32 %e, %e, 0xb3b3b3b3;
  mov.u32 %t1, matrices; mad.lo.u32 %t, %thread, 16, %t1; st.shared.v4.b32 [%t], {%a, %b, %c, %e};
  st.shared.v4.b32 [%t+2048], {%e, %a, %c, %b}; fence.proxy.async; bar.sync 0;
  bfe.u32 %t1, %t1, 4, 14; cvt.u64.u32 %T, %t1; add.u64 %da, %T, 0x1000080000; add.u64 %db, %T, 0x400100080;
  mov.b32 %d, %c; mov.b32 %d1, %a; mov.b32 %d2, %e; mov.b32 %d3, %b;
)";
/// ptxas uses uniform registers only for operands of instructions that differ by lane.
constexpr std::string_view kMixLanes = R"(
  selp.b32 %t, 5, 9, %r; mov.pred %r, 0; mul.lo.u32 %d1, %t, %lane;
  mul.lo.u32 %d3, %d3, %thread; mul.lo.u32 %d, %thread, %d; mov.b64 {%t, %t1}, %D; mul.lo.u32 %t, %t, %thread;
  mul.lo.u32 %t1, %t1, %thread; mov.b64 %D, {%t, %t1}; mul.lo.u32 %d2, %d2, %thread;
)";
constexpr std::string_view kEpilogue = R"(
  st.global.v4.b32 [%m+48], {%d, %d1, %d2, %d3}; st.global.b64 [%m+64], %D;
  st.global.b16 [%m+72], %z; selp.b32 %t, 1, 0, %r; st.global.b32 [%m+76], %t;
  ret;
}
)";

std::string replace_all(std::string text, std::string_view word, const std::string& value) {
  for (size_t at = 0; (at = text.find(word, at)) != std::string::npos;)
    text.replace(at, word.size(), value);
  return text;
}

std::vector<std::string> expand_choices(const std::string& text) {
  const size_t open = text.find('<');
  if (open == std::string::npos) return {text};
  const size_t close = text.find('>', open);
  std::vector<std::string> all;
  std::istringstream choices(text.substr(open + 1, close - open - 1) + '|');
  for (std::string choice; std::getline(choices, choice, '|');) {
    for (const std::string& rest : expand_choices(text.substr(close + 1)))
      all.push_back(text.substr(0, open) + choice + rest);
  }
  return all;
}

void add_case(CaseModule& module, const std::string& code, bool is_uniform) {
  const auto with = [&](std::string_view word, std::string_view part) {
    return code.find(word) != std::string::npos ? part : "";
  };
  const bool has_warpgroup =
      code.find("wgmma") != std::string::npos || code.find("setmaxnreg") != std::string::npos;
  const std::string name =
      fmt::format("{}case_{}", with("cutlass", "cutlass_"), module.cases.size());
  const Case& added =
      module.cases.emplace_back(Case{.kernel = name,
                                     .code = (is_uniform ? "uniform " : "") + code,
                                     .is_uniform = is_uniform,
                                     .threads = (has_warpgroup ? 2 : 1) * kCaseBlockThreads});
  const std::string kernel = fmt::format(
      "{}", fmt::join(
                std::initializer_list<std::string_view>{
                    ".visible .entry ", added.kernel, kParameters,
                    with("cluster", " .reqnctapercluster 2"), with("setmaxnreg", " .maxnreg 64"),
                    kPrologue, is_uniform ? kUniformInputs : kOwnInputs, kDerivedInputs,
                    with("%sh", kFillShared), with("%l]", kFillLocal), with("%bar", kMakeBarriers),
                    with("%db", kFillMatrices), code, with("%sh", kEmptyShared),
                    with("%l]", kEmptyLocal), is_uniform ? kMixLanes : "", kEpilogue},
                ""));
  module.ptx +=
      replace_all(replace_all(kernel, "AWAIT", kAwait), "THREADS", std::to_string(added.threads));
}

}  // namespace

std::vector<std::string> case_families() {
  std::vector<std::string> names;
  for (const auto& [name, text] : kCaseFiles) names.emplace_back(name);
  return names;
}

CaseModule case_module(const std::string& family, uint32_t sm) {
  CaseModule module{{sm, sm == 90 && family == "warpgroups" ? 'a' : '\0'}};
  module.ptx = fmt::format(".version {}\n.target {}{}", sm < 100 ? "8.5" : "8.8",
                           module.architecture.name(), kDeclarations);
  std::vector<std::string> entries;
  std::istringstream lines{std::string(
      std::ranges::find(kCaseFiles, family, [](const auto& file) { return file.first; })->second)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ')) {
      entries.back() += line.substr(1);
    } else if (!line.empty() && !line.starts_with("//")) {
      entries.push_back(line);
    }
  }
  for (std::string entry : entries) {
    if (entry.starts_with("sm_")) {
      const uint32_t first = std::stoul(entry.substr(3));
      const bool is_only = entry[entry.find(' ') - 1] == 'a';
      if (is_only ? first != sm : first > sm) continue;
      entry.erase(0, entry.find(' ') + 1);
    }
    const bool is_exact = !entry.starts_with("gpu ");
    if (!is_exact) entry.erase(0, 4);
    const bool has_uniform = entry.starts_with("* ");
    for (const std::string& code : expand_choices(entry.substr(has_uniform ? 2 : 0))) {
      add_case(module, code, false);
      module.cases.back().is_exact = is_exact;
      if (has_uniform) add_case(module, code, true);
    }
  }
  return module;
}

std::vector<uint32_t> case_inputs(uint32_t count, uint32_t stride) {
  // clang-format off
  static constexpr uint32_t kWords[] = {
      0, 1, 2, 3, 7, 8, 16, 31, 32, 33, 63, 64, 65, 127, 128, 255, 256, 0x7fff, 0x8000, 0xffff, 0x10000,
      0x7fffffff, 0x80000000, 0x80000001, 0xfffffffe, 0xffffffff,
      // Singles: subnormal, tiny, near one, ties, at the limits of integers, huge, and not finite.
      0x007fffff, 0x00800000, 0x00800001, 0x01000000, 0x0cffffff, 0x3f000000, 0x3f7fffff, 0x3f800000,
      0x3f800001, 0x3f808000, 0x3f801000, 0x3fc00000, 0x40200000, 0xbf800000, 0xc0200000, 0x43e00000,
      0x477fe000, 0x4f000000, 0xcf000000, 0x4f800000, 0x5f000000, 0x7e800000, 0x7f7fffff, 0xff7fffff,
      0x7f800000, 0xff800000, 0x7fc00000, 0x7f800001, 0xffc12345,
      // Pairs of halves.
      0x3c003c00, 0x7c00fc00, 0x7e007c01, 0x03ff0400, 0x7bfffbff, 0x3f803f80, 0x7f80ff80, 0x80008000};
  static constexpr uint64_t kWides[] = {
      0, 1, 2, 63, 64, 0x7fffffff, 0x80000000, 0xffffffff, 0x100000000, 0x100000001, 0x1ffffffff,
      0xffffffff00000000, 0xffffffff80000000, 0x7fffffffffffffff, 0x8000000000000000, ~1ULL, ~0ULL,
      // Doubles.
      0x000fffffffffffff, 0x0010000000000000, 0x36a0000000000000, 0x3fe0000000000000,
      0x3ff0000000000000, 0x3ff0000000000001, 0x3ff0000010000000, 0x3ff8000000000000,
      0x4004000000000000, 0xbff0000000000000, 0x41e0000000000000, 0x43e0000000000000,
      0x47efffffffffffff, 0x7fefffffffffffff, 0x7ff0000000000000, 0xfff0000000000000,
      0x7ff8000000000000};
  // clang-format on
  std::mt19937_64 random(count);
  std::vector<uint32_t> words(size_t{count} * stride);
  const auto pick = [&](const auto& edges, auto previous, auto ordinary) -> decltype(previous) {
    switch (random() % 8) {
      case 0: return previous;
      case 1: return random();
      case 2:
        return std::bit_cast<decltype(previous)>(
            static_cast<decltype(ordinary)>(static_cast<int32_t>(random())) / 0x7654320);
      default: return edges[random() % std::size(edges)];
    }
  };
  for (uint32_t* row = words.data(); row != words.data() + words.size(); row += stride) {
    uint32_t word = 0;
    uint64_t wide = 0;
    for (uint32_t i = 0; i < 4; ++i) {
      row[i] = word = pick(kWords, word, 0.0F);
      wide = pick(kWides, wide, 0.0);
      row[4 + 2 * i] = wide;
      row[5 + 2 * i] = wide >> 32;
    }
  }
  return words;
}

}  // namespace ptxprobe::lifter
