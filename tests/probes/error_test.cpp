// Bad specs: each gets the right place, the cause and the fix.
#include <gtest/gtest.h>

#include <random>

#include "probes/report.h"
#include "tests/probes/expect_errors.h"
#include "tests/probes/support.h"

namespace ptxprobe::probes {
namespace {

std::string repeat(const std::string& text, size_t times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(Errors, ShowTheLineACaretAndAHint) {
  const std::string text =
      "\xef\xbb\xbfprobes:\r\n  - at: load\r\n    when: file == \"é\" && adr > 0\r\n";
  EXPECT_EQ(to_string(error_of({{"a.yaml", text}})),
            "a.yaml:3:26: error: unknown field 'adr'\n"
            "      when: file == \"é\" && adr > 0\n"
            "                           ^\n"
            "  hint: did you mean 'addr'?");
}

TEST(Errors, PointIntoEveryStyleOfScalar) {
  expect_errors({
      {"at: load, when: lane + @lnae", "'lane'"},
      {"{at: load, capture: [min(addr, 4), max(1, @lnae)]}", "'lane'"},
      {R"(at: load, when: "file == \"a\\\\b\" &&\t@tidx")", "'tid.x'"},
      {"at: load\nwhen: 'file == ''a'' && @lnae'", "'lane'"},
      {"at: load\nwhen: lane &&\n   lane &&\n   @lnae", "'lane'"},
      {"at: load\nwhen: | # lane\n  lane ||\n\n   @lnae\n", "'lane'"},
      {"at: load\nwhen: &lane lane + @lnae", "'lane'"},
      {"at: load\nwhen: lane +@  # more", "expression ends"},
  });
}

TEST(Errors, YamlThatWouldSwallowPartOfAnExpression) {
  expect_errors({
      {"at: branch\nwhen: @!divergent", "'!divergent'"},
      {"at: branch\nwhen: @! divergent # why", "'! divergent'"},
      {"at: branch\nwhen: &a @! divergent", "quotes"},
      {"at: branch\nwhen: @!(taken && divergent)\nlevel: warp", "'!(taken && divergent)'"},
      {"at: branch\nwhen: @!taken && !divergent", "'!taken && !divergent'"},
      {"at: branch\nwhen: @!!taken", "quotes"},
      {"at: branch, when: {all: [taken, @!divergent]}", "'!divergent'"},
      {"at: branch\nwhen:\n  any:\n    - @!isnan(1.0)\n    - taken", "'!isnan(1.0)'"},
      {"at: load\nwhen: @\"global\" == space", "'\"global\" == space'"},
      {"at: load, when: @\"global\" == space", "'\"global\" == space'"},
      {"at: load\nwhen:\n  all:\n  - @\"global\" == space", "'\"global\" == space'"},
      {"at: load\nkernel: @*spmv*", "'*spmv*'"},
      {"at: load, kernel: @*", "'*'"},
      {"at: load\nwhen: @&& lane", "can't start with"},
      {"at: load\nwhen: @%tid.x == 0", "write tid.x"},
      {"at: load, capture: {a: \"@global\"}", "'\"global\"'"},
      {"at: load\n@when: &lane", "no value"},
      {"at: load\n@when: # lane", "no value"},
      {"at: load\nwhen: @\"lane\n", "never closed"},
  });
}

TEST(Errors, InTheYaml) {
  expect_errors(
      {
          {"", "empty"},
          {"@```yaml\nprobes: []\n```", "Markdown"},
          {"# nothing\n", "empty"},
          {"probes:\n@\t- at: load", "tab"},
          {"probes:\n  - at: load\n  @\twhen: lane", "tab"},
          {"probes:\n@\xc2\xa0 - at: load", "non-breaking"},
          {"probes:\n  - at: load\n    @at: store", "duplicate key 'at'; it is already on line 2"},
          {"probes: []\n---\n@probes: []", "one YAML document"},
          {"{probes: []}@, more", "unexpected text"},
          {"probes: [{at: load}", "missing ']'"},
          {"probes:\n  - at: load\n   when: lane", "indentation"},
          {"probes: &a [@*a]", "inside its anchor"},
          {"probes: {<<: @3}", "merges"},
          {"probes: []@\x04 junk", "control character"},
          {"@probs: []", "'probes'"},
          {"@at: load", "under 'probes:'"},
          {"@- at: load", "under 'probes:'"},
          {"version: @2\nprobes: []", "version 1"},
          {"params: {@lane: 1}\nprobes: []", "another name"},
          {"params: {@a-b: 1}\nprobes: []", "letters"},
          {"params: {a: @[1]}\nprobes: []", "not a list"},
          {"probes:\n- {name: a, at: load}\n- {name: @a, at: load}", "first is at spec:2"},
      },
      false);
}

TEST(Errors, InAProbe) {
  expect_errors({
      {"@at:load", "needs a space"},
      {"at: load, @when:lane", "space after"},
      {"at: load, @store", "brackets"},
      {"name: a\nat: @load, store", "[load, store]"},
      {"at: load\ncapture: addr@, line", "brackets"},
      {"at: load, capture: {@addr, line}", "no expression"},
      {"@name: a", "no 'at'"},
      {"at: @entry", "'kernel.entry'"},
      {"at: @[]", "empty"},
      {"at: load, @captures: addr", "'capture'"},
      {"at: load, level: @block", "lane, warp"},
      {"at: load, kernel: @'regex:('", "regular expression"},
      {"at: load, name: @caf\xe9", "UTF-8"},
      {"at: load, sample: @0", "from 1"},
      {"at: load, sample: @1.5", "whole number"},
      {"at: load, sample: @4294967296", "4294967295"},
      {"at: load, limit: @-1", "from 1"},
      {"at: load, limit: @lane + 1", "whole number"},
      {"at: load, @limit: 5, aggregate: count()", "emits none"},
      {"at: load, @by: line", "has none"},
      {"at: load, capture: [addr, @addr]", "two captures"},
      {"at: load, aggregate: {n: count@}", "expected '('"},
      {"at: load, aggregate: {n: @count(addr)}", "0 arguments"},
      {"at: load, aggregate: {n: sum(size) @* 2}", "one call"},
      {"at: load, aggregate: {n: sum(@file)}", "needs a number"},
      {"at: @memroy", "'memory'"},
      {"at: load, aggregate: count(), by: @registers", "only be captured"},
      {"at: load, aggregate: sum(@registers)", "only be captured"},
      {"at: load, aggregate: count(), @max_keys: 8", "add a 'by'"},
      {"at: load, aggregate: count(), by: sm, max_keys: @2MiB", "1048576"},
      {"at: load, aggregate: count(), @top: 3", "inside 'report'"},
      {"at: load, @vars: {t: u64}", "top of a spec file"},
      {"at: load, when: @[lane, warp]", "'all:' or 'any:'"},
      {"at: load, when: {all: lane, @not: warp}", "exactly one"},
      {"at: load, when: {@not: [lane, warp]}", "one condition"},
      {"at: load, when: {@and: lane}", "unknown key"},
      {"at: load, when: {any: @[]}", "empty"},
  });
}

TEST(Errors, InAnExpression) {
  std::vector<Case> cases = {
      {"lane @= 1", "'=='"},
      {"lane @and warp", "'&&'"},
      {"@threadIdx.y", "'tid.y'"},
      {"space == @global", "\"global\""},
      {"space == @\"gobal\"", "'global'"},
      {"space in (\"local\", @\"Shared\")", "'shared'"},
      {"space ~ @\"x*\"", "is never"},
      {"space == @“global”", "ASCII"},
      {"space @== 1", "compared with a number"},
      {"@file < 3", "needs a number"},
      {"@file", "not a condition"},
      {"lane && @file", "needs a number"},
      {"lane @~ \"a\"", "glob"},
      {"lane @? 1 : file", "one side"},
      {"f32(value) @& 1", "needs integers"},
      {"lane @% 1.5", "needs integers"},
      {"@isnan(value & 0xffff)", "as_f32"},
      {"has(@1)", "takes a field"},
      {"@taken", "no 'taken' at load; it exists at branch"},
      {"@min(1)", "2 arguments"},
      {"@popcnt(1)", "'popcount'"},
      {"@sum(lane)", "aggregator"},
      {"param(@lane)", "plain number"},
      {"param(0, @2, \"u32\")", "multiple of 4"},
      {"param(0, 0, @\"int\")", "unknown type"},
      {"@src", "src(0)"},
      {"src(@lane)", "plain number"},
      {"@src(0, 1)", "1 argument"},
      {"reg(@%r5)", "reg(\"%r5\")"},
      {"reg(@5)", "in quotes"},
      {"@registers", "only be captured"},
      {"isnan(@registers)", "only be captured"},
      {"warp_sum(@file)", "needs a number"},
      {"@total(lane)", "only in a 'report'"},
      {"@elapsed", "no 'elapsed' at load"},
      {"lane in 1@", "A..B"},
      {"lane @in ()", "empty"},
      {"(lane@", "expected ')'"},
      {"lane > @010", "octal"},
      {"lane > @64KB", "64KiB"},
      {"lane > @18446744073709551616", "64 bits"},
      {"file == @\"a", "never closed"},
  };
  for (Case& one : cases) one.text = "at: load\nwhen: " + one.text;
  expect_errors(cases);
}

TEST(Errors, InOverrides) {
  const SpecSource source{"a", "params: {worst: 1}\nprobes: []"};
  EXPECT_EQ(to_string(error_of({source}, {{{"wrost", "2"}}})),
            "-D: error: no spec has a param called 'wrost'\n  hint: did you mean 'worst'?");
  EXPECT_EQ(error_of({source}, {{{"worst", "1,5"}}}).message, "'worst' needs a number, not '1,5'");
  EXPECT_EQ(error_of({source}, {.sample = 0}).file, "--sample");
}

TEST(Errors, EverySizeIsBounded) {
  std::string aliases = "x-0: &a0 [lane, lane]\n";
  for (int i = 1; i < 40; ++i) {
    const std::string previous = "*a" + std::to_string(i - 1);
    aliases += "x-" + std::to_string(i) + ": &a" + std::to_string(i) + " [" + previous + ", " +
               previous + "]\n";
  }
  std::string captures = "at: load, capture: [0";
  for (int i = 1; i < 32; ++i) captures += ", " + std::to_string(i);
  EXPECT_EQ(load_inline(captures + "]").captures.size(), 32U);
  EXPECT_EQ(load_file("probes:\n" + repeat("- at: load\n", 256)).probes.size(), 256U);

  const std::string when = "at: load\nwhen: ";
  expect_errors({
      {captures + ", @32]", "at most 32"},
      {repeat("- at: load\n", 256) + "- @at: load", "at most 256"},
      {aliases, "aliases are expanded"},
      {repeat("[", 10'000), "nested"},
      {when + repeat("{not: ", 100) + "lane" + repeat("}", 100), "nested"},
      {when + repeat("(", 10'000) + "1", "nested"},
      {when + "1" + repeat("-", 10'000) + "1", "nested"},
      {when + "1" + repeat("+1", 10'000), "nested"},
      {when + "1" + repeat("||1", 30'000), "longer than 64 KiB"},
      {when + "lane" + repeat(" in 0..warp", 40), "too much code"},
      {when + repeat("(value + ", 20) + "1" + repeat(" > 0)", 20), "too much code"},
      {repeat("#", kMaxSpecBytes + 1), "larger than 1 MiB"},
  });
}

TEST(Errors, ParamsAreBounded) {
  std::string params = "probes: []\nparams:\n";
  for (int i = 0; i < 1024; ++i) params += "  p" + std::to_string(i) + ": 1\n";
  EXPECT_NO_THROW(load_file(params));
  const auto uses = [](size_t count) {
    return "params: {p: " + repeat("x", 1024) + "}\nprobes:\n" +
           repeat("- {at: load, when: file in (p" + repeat(",p", 1023) + ")}\n", count);
  };
  EXPECT_NO_THROW(load_file(uses(4)));
  expect_errors({{params + "  @last: 1", "at most 1024 params"},
                 {uses(4) + "- {at: load, when: file == @p}", "more than 4 MiB"}},
                /*is_inline=*/false);
}

TEST(Errors, KernelPatternsAreBounded) {
  const auto kernel = [](const std::string& pattern) {
    return "at: load\nkernel: '" + pattern + "'";
  };
  for (const std::string& pattern : std::vector<std::string>{
           "regex:a{2048}", "regex:(ab{10}){100}", "regex:[{9999}]", R"(regex:\{9999\})",
           "regex:^(?!.*a)(?=.*b)", "regex:(?=.*((?!.*b)))", repeat("a", 100'000)}) {
    EXPECT_NO_THROW(load_inline(kernel(pattern))) << pattern.substr(0, 40);
  }
  expect_errors({
      {kernel("regex:(a?){1,9000}b"), "too large"},
      {kernel("regex:((a{20}){200}){200}"), "too large"},
      {kernel("regex:(){99999999999999999999}"), "number too big"},
      {kernel(R"(regex:(a)\1)"), "bad regular expression"},
      {kernel("regex:a)(b"), "bad regular expression"},
      {kernel("regex:" + repeat("a", 1025)), "longer than 1024 bytes"},
      {kernel("*" + repeat("[", 16384)), "longer than 16384 bytes"},
      {"at: load\nkernel:\n" + repeat("- regex:a\n", 512) + "- @regex:b", "at most 512"},
  });
}

TEST(Errors, DamagedSpecsLoadOrGetAPlacedError) {
  const std::string good = R"yaml(params: {n: 4}
probes:
  - &p {at: [load, store], when: "value > n ? 1 : isnan(value)", capture: [min(addr, 4), space]}
  - <<: *p
    when:
      any:
        - space in ("local", 'shared') # why
        - not: |
            param(0, 8, "u32") in 1..0x10
  - at: region
    from: line == 4
    to: {any: [opcode ~ "bar*", line > n]}
    set: {t: warp_max(t) + src(1)}
    by: [file, sm]
    aggregate: {h: lhist(elapsed, 0, n, 1), c: avg(reg("%r1"))}
    report: {let: {s: c / total(c)}, order_by: [s, sm], message: "{file:name} {{{s:>8.1%}}}"}
vars: {t: u32}
)yaml";
  const std::string alphabet = " \n\t:,-?[]{}()#&*!|>'\"\\%.0ae~\xc3";
  const FakeSite site = FakeSite().with_value(Element::F16, {1, 2}).with_run_time(Field::Space, 1);
  std::mt19937 random(1);
  int loaded = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = good;
    for (unsigned edits = 1 + random() % 3; edits > 0; --edits) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 3;
      const size_t added = random() % 2;
      text.replace(at, removed, added, alphabet[random() % alphabet.size()]);
    }
    try {
      for (const Probe& probe : load_file(text).probes) {
        ASSERT_TRUE(is_well_typed(specialise_condition(probe.when, site))) << text;
        make_findings(probe, {{{"a.cu", int64_t{3}}, {{}, 2.5}}, {}});
      }
      ++loaded;
    } catch (const SpecError& error) {
      ASSERT_GE(error.diagnostic().line, 1U) << text;
      ASSERT_LE(error.diagnostic().column, error.diagnostic().source_line.size() + 1) << text;
    }
  }
  EXPECT_GT(loaded, 100);
}

}  // namespace
}  // namespace ptxprobe::probes
