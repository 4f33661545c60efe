// Specs that load, and what they mean.
#include <gmock/gmock.h>

#include <stdexcept>

#include "tests/probes/support.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::probes {
namespace {

using Strings = std::vector<std::string>;

template <typename Columns>
Strings describe(const Columns& columns) {
  Strings result;
  for (const auto& column : columns) result.push_back(column.name + "=" + to_string(column.expr));
  return result;
}

TEST(Spec, ReadsEveryKey) {
  const Spec spec = load_file(R"(version: 1
params: {low: 4, where: global}
probes:
  - name: all_keys
    kernel: ["spmv*", "regex:^k\\d$"]
    at: [load, store]
    when:
      all:
        - space == where
        - any: [tid.x % 2 == 0, warp in low..7]
        - not: addr & 0xf
    level: warp
    sample: 64
    limit: 1000
    capture: {a: addr, second: param(1)}
    by: [kernel, line / 10]
    aggregate: {n: count(), odd: sum(lane % 2 == 1), top: max(value)}
)");
  ASSERT_EQ(spec.probes.size(), 1U);
  const Probe& probe = spec.probes[0];
  EXPECT_EQ(probe.name, "all_keys");
  EXPECT_EQ(probe.line, 4U);
  EXPECT_TRUE(probe.matches({.short_name = "k7"}));
  EXPECT_FALSE(probe.matches({.short_name = "k77"}));
  EXPECT_EQ(probe.at, AttachSet({AttachPoint::Load, AttachPoint::Store}));
  EXPECT_EQ(to_string(probe.when),
            R"(((space == "global") && (((tid.x % 2) == 0) || (warp in 4..7)) && (!(addr & 15))))");
  EXPECT_EQ(probe.level, Level::Warp);
  EXPECT_EQ(probe.sample, 64U);
  EXPECT_EQ(probe.limit, 1000U);
  EXPECT_EQ(describe(probe.captures), (Strings{"a=addr", "second=param(1)"}));
  EXPECT_EQ(describe(probe.by), (Strings{"kernel=kernel", "line / 10=(line / 10)"}));
  EXPECT_EQ(describe(probe.aggregates),
            (Strings{"n=1", "odd=s64(((lane % 2) == 1))", "top=value"}));
  EXPECT_EQ(probe.aggregates[2].kind, AggregateKind::Max);
  EXPECT_TRUE(probe.emits_events());
}

TEST(Spec, Defaults) {
  const Probe probe = load_inline("at: kernel.entry");
  EXPECT_EQ(to_string(probe.when), "true");
  EXPECT_EQ(probe.level, Level::Lane);
  EXPECT_EQ(probe.sample, 1U);
  EXPECT_FALSE(probe.limit);
  EXPECT_TRUE(probe.matches({.mangled = "anything"}));
  EXPECT_TRUE(probe.emits_events());
  EXPECT_FALSE(load_inline("at: load, aggregate: count()").emits_events());
  EXPECT_TRUE(load_inline("at: load, aggregate: count(), capture: []").emits_events());
}

TEST(Spec, InlineProbesComeInEveryStyle) {
  for (const char* text : {
           "at: load, when: lane < 4, capture: [min(addr, 4), line]",
           "{at: load, when: lane < 4, capture: [min(addr, 4), line]}",
           " at: load,\n when: lane < 4,\n capture: [min(addr, 4), line], # done",
           "at: load\nwhen: lane < 4\ncapture: [min(addr, 4), line]\n",
           "capture: [min(addr, 4), line]\nat: load # a, b\nwhen: lane < 4",
           "- at: load\n  when: lane < 4\n  capture:\n    - min(addr, 4)\n    - line",
           "{\n\t\"at\": load,\n\t\"when\":\"lane < 4\", capture: [\"min(addr, 4)\", line]\n}",
           "probes: [{at: load, when: lane < 4, capture: [min(addr,\n 4), line]}]",
       }) {
    SCOPED_TRACE(text);
    const Probe probe = load_inline(text);
    EXPECT_EQ(to_string(probe.when), "(lane < 4)");
    EXPECT_EQ(describe(probe.captures), (Strings{"min(addr, 4)=min(addr, 4)", "line=line"}));
  }
}

TEST(Spec, PunctuationInsideExpressionsSurvivesYaml) {
  const Probe probe = load_inline(
      R"yaml(kernel: ["a(*", "b)", k?], at: load, when: opcode ~ "ld.[gs]*: #{,}" && lane in (1, 2),)yaml"
      R"yaml( capture: {a: lane ? 1 : 2, b: param(0, 8, "u32"), c: 'file == ''x,y'''})yaml");
  ASSERT_EQ(probe.kernels.size(), 3U);
  EXPECT_EQ(probe.kernels[2].text(), "k?");
  EXPECT_EQ(to_string(probe.when), R"(((opcode ~ "ld.[gs]*: #{,}") && (lane in (1, 2))))");
  EXPECT_EQ(describe(probe.captures),
            (Strings{"a=(lane ? 1 : 2)", R"(b=param(0, 8, "u32"))", R"(c=(file == "x,y"))"}));
}

TEST(Spec, AnApostropheDoesNotHideAComment) {
  EXPECT_EQ(load_inline("at: load\nname: it's # isn't").name, "it's");
}

TEST(Spec, EncodingsAndLineEndingsMakeNoDifference) {
  const std::u16string wide =
      u"# it's (日本語 😀\r\nprobes:  \r\n\t\r\n  - name: é😀\t# b\r\n    at: load \r\n    when: "
      u"lane <\r\n      4";
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char16_t unit : wide) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  for (const std::string& text : Strings{
           little,
           big,
           "\xef\xbb\xbfprobes:\r\n- name: é😀\r\n  at: load\r\n  when: lane < 4\r\n",
           "probes:\r- name: é😀\r  at: load\r  when: lane < 4\r",
           "%YAML 1.2\n---\nprobes:\n  name: é😀\n  at: load\n  when: >-\n    lane\n    < 4\n...\n",
           "# caf\xe9\n---\nprobes: {name: é😀, at: load, when: lane < 4}\n---\n",
       }) {
    SCOPED_TRACE(text);
    const Probe probe = load_file(text).probes.at(0);
    EXPECT_EQ(probe.name, "é😀");
    EXPECT_EQ(to_string(probe.when), "(lane < 4)");
  }
}

TEST(Spec, AnchorsAndMergeKeys) {
  const Spec spec = load_file(R"(x-base: &base {at: load, sample: 2, level: warp}
probes:
  - &first
    sample: 4
    <<: *base
    when: &even lane % 2 == 0
  - <<: [{sample: 8}, *first]
    when: {not: *even}
)");
  EXPECT_EQ(spec.probes.at(0).sample, 4U);
  EXPECT_EQ(spec.probes.at(1).sample, 8U);
  EXPECT_EQ(spec.probes.at(1).level, Level::Warp);
  EXPECT_EQ(to_string(spec.probes.at(1).when), "(!((lane % 2) == 0))");
}

TEST(Spec, CountsInEverySpelling) {
  for (const std::string text :
       {"\"1024\"", "'1024'", "0x400", "1_024", "1KiB", "1.024e3", "1 << 10", "+1024"}) {
    EXPECT_EQ(load_inline("at: load, limit: " + text).limit, 1024U) << text;
  }
}

TEST(Spec, OverridesKeepAParamsKind) {
  const std::string text = R"(params: {n: "3", ratio: 1.5, name: k, down: -2}
probes: {at: load, limit: n, sample: 2, capture: [n, ratio, name, down]})";
  EXPECT_EQ(describe(load_file(text).probes[0].captures),
            (Strings{"n=3", "ratio=1.5d", "name=\"k\"", "down=-2"}));
  const Probe probe =
      load_file(text, {{{"n", "1"}, {"n", "64KiB"}, {"ratio", "2"}, {"name", "12"}}, 16}).probes[0];
  EXPECT_EQ(describe(probe.captures), (Strings{"n=65536", "ratio=2d", "name=\"12\"", "down=-2"}));
  EXPECT_EQ(probe.limit, 65536U);
  EXPECT_EQ(probe.sample, 16U);
}

TEST(Spec, UnnamedProbesAreNumberedAroundNamedOnes) {
  const Spec spec = load_specs(
      {{"-e", "at: load", true}, {"a.yaml", "probes: [{at: load}, {at: load, name: probe1}]"}});
  EXPECT_EQ(spec.probes.at(0).name, "probe1_");
  EXPECT_EQ(spec.probes.at(1).name, "probe2");
  EXPECT_EQ(spec.probes.at(2).name, "probe1");
}

TEST(Spec, ReadsFiles) {
  const test::TempDir dir;
  EXPECT_EQ(read_spec_file(dir.write("a.yaml", "probes: []\r\n")).text, "probes: []\r\n");
  EXPECT_THROW(read_spec_file(dir.file("missing.yaml")), SpecError);
  EXPECT_THROW(read_spec_file(dir.path()), SpecError);
}

TEST(Spec, DetailIsTrueOrFalse) {
  EXPECT_FALSE(load_inline("at: load").detail);
  EXPECT_FALSE(load_inline("at: load, detail: false").detail);
  EXPECT_TRUE(load_inline("at: load, detail: true").detail);
  for (const std::string value : {"1", "maybe", "[true]"}) {
    EXPECT_THAT([&] { load_inline("at: load, detail: " + value); },
                testing::ThrowsMessage<SpecError>(testing::HasSubstr("true or false")));
  }
}

TEST(KernelPattern, TriesAllThreeNames) {
  const KernelNames names{"_Z4spmvILi4EEvPA2_f", "void spmv<4>(float (*) [2])", "spmv<4>"};
  for (const char* text :
       {"spmv*", "spmv<[0-9]>", "_Z4*", "void *", "void spmv<4>(float (*) [2])", "regex:pm",
        R"(regex:^spmv<\d+>$)", "regex: ^spmv", "regex:^x|pm", "regex:^(?!.*gemm)s"}) {
    EXPECT_TRUE(KernelPattern(text).matches(names)) << text;
  }
  for (const char* text :
       {"spmv", "SPMV*", "pm*", "regex:^pm", "regex:x|^pm", R"(regex:\bpm)", "regex:^(?!.*pm)."}) {
    EXPECT_FALSE(KernelPattern(text).matches(names)) << text;
  }
  for (const char* text : {"", "regex:", "regex:(", "regex:*a"}) {
    EXPECT_THROW(KernelPattern{text}, std::invalid_argument) << text;
  }
}

TEST(KernelPattern, RegexIsEcmaScript) {
  const auto matches = [](const std::string& pattern, const std::string& name) {
    return KernelPattern("regex:" + pattern).matches({name, name, name});
  };
  EXPECT_TRUE(matches(R"(^\u0041\x42$)", "AB"));
  EXPECT_TRUE(matches("^a[^]b", "a]b"));
  EXPECT_FALSE(matches("a[]", "a]"));
  EXPECT_FALSE(matches("a$", "a\n"));
  EXPECT_TRUE(matches(R"(^(?=.*f16)(?!.*bwd)[[:alpha:]]+\<\d{2,3}?,)", "gemm<128, f16>"));
}

TEST(KernelPattern, RegexThatBacktracksStillGetsItsAnswer) {
  std::string name = "z ";
  for (int i = 0; i < 200; ++i) name += "cutlass::Gemm<half, 128>, ";
  for (const char* text : {"regex:.*cutlass.*Gemm.*half.*z", "regex:(a|s|\\w)*:(.|..)*z"}) {
    EXPECT_FALSE(KernelPattern(text).matches({.short_name = name})) << text;
  }
  EXPECT_TRUE(KernelPattern("regex:^(.*cutlass.*Gemm.*half.*z|z c)").matches({.short_name = name}));
}

TEST(KernelPattern, RegexThatReachesItsLimitSaysSo) {
  const KernelPattern pattern("regex:^(?=.*(?=.*(?=.*(?=.*(?=.*(?=.*b))))))");
  const std::string name(60, 'a');
  EXPECT_THAT([&] { pattern.matches({.short_name = name}); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("too costly")));
  EXPECT_TRUE(pattern.matches({.mangled = "b", .short_name = name}));
}

TEST(KernelPattern, RegexCopesWithHugeNames) {
  EXPECT_TRUE(
      KernelPattern("regex:^(a|b)*c").matches({.short_name = std::string(200'000, 'a') + "c"}));
  // A search from each character in turn would not end within the test's time limit.
  EXPECT_FALSE(KernelPattern("regex:.*.*c").matches({.short_name = std::string(200'000, 'a')}));
}

}  // namespace
}  // namespace ptxprobe::probes
