// A spec that uses every key, however it was saved.
#include <gtest/gtest.h>

#include "probes/catalogue.h"
#include "probes/report.h"
#include "tests/probes/fake_compiler.h"
#include "tests/probes/support.h"

namespace ptxprobe::probes {
namespace {

constexpr std::string_view kSpec = R"yaml(version: "1"
params: {slack: "1.25"}         # допуск
vars: {born: u64}               # 开始时间
x-table: &table
  level: warp
  by: [kernel, file, line, min(sm, 3)]
  detail: true
  prefer_lifted: true
  max_keys: 64KiB
probes:
  - name: slow_trips
    kernel: ["gemm*", "regex:conv[0-9]"]
    at: load
    when:
      all:
        - space == "shared"
        - any:
            - lane % 4 == 1 && iteration >= 8
            - warp in 2..3
        - not: addr & 0x7
    level: lane
    sample: "16"
    limit: 50
    capture: {at: addr, age: clock - born, live: registers}

  - <<: *table
    name: spread
    at: memory
    aggregate:
      got: sum(sectors)                # each warp's
      ideal: sum(sectors_needed)
      sizes: lhist(size, 0, 64, 4)
    report:
      let: {ratio: f64(got) / max(ideal, 1)}
      having: ratio > slack
      order_by: got - ideal
      top: "5"
      message: "{file}:{line} → {ratio:.2f}x"

  - {name: birth, at: kernel.entry, set: {born: clock}}

  - name: epilogue
    at: region
    from: line == 70
    to: line == 90
    aggregate: {cycles: hist(elapsed), mean: avg(elapsed)}

  - name: straddles
    at: store
    code: |                            # C++
      __device__ bool crosses_page(unsigned long long a, int n) {
        return a >> 12 != (a + n - 1) >> 12;  // it's 4 KiB
      }
    when: crosses_page(addr, size)
    aggregate: {n: count()}

  - {name: stuck, check: hang, timeout: 2.5}
)yaml";

std::string with_line_endings(std::string_view ending) {
  std::string text;
  for (const char c : kSpec) text += c == '\n' ? ending : std::string_view(&c, 1);
  return text;
}

TEST(WholeSpec, UsesEveryKey) {
  for (const auto keys : {spec_keys(), probe_keys(), report_keys()}) {
    for (const KeyInfo& key : keys) {
      EXPECT_NE(kSpec.find(std::string(key.name) + ":"), std::string_view::npos) << key.name;
    }
  }
}

TEST(WholeSpec, LoadsHoweverItWasSaved) {
  for (const std::string& text : {std::string(kSpec), "\xef\xbb\xbf" + with_line_endings("\r\n"),
                                  with_line_endings(" \t \n"), with_line_endings("\n\n")}) {
    const Spec spec = load_specs({{"spec.yaml", text}}, {}, fake_compiler);
    ASSERT_EQ(spec.probes.size(), 6U);
    EXPECT_EQ(spec.probes[5].timeout, 2.5);
    EXPECT_EQ(spec.variables.size(), 1U);
    EXPECT_EQ(spec.functions.size(), 1U);
    EXPECT_EQ(spec.probes[0].sample, 16U);
    EXPECT_EQ(spec.probes[2].sets.size(), 1U);
    EXPECT_EQ(to_string(spec.probes[3].to), "(line == 90)");
    EXPECT_EQ(spec.probes[3].aggregates.at(1).kind, AggregateKind::Avg);

    const Probe& spread = spec.probes[1];
    EXPECT_EQ(to_string(spread.at), "load, store, atomic, copy");
    EXPECT_EQ(spread.max_keys, 65536U);
    const ReportRow row{{"k", "/x/y.cu", int64_t{7}, int64_t{0}}, {int64_t{6}, int64_t{4}, {}}};
    EXPECT_EQ(make_findings(spread, {row}).top.at(0).message, "y.cu:7 → 1.50x");
  }
}

}  // namespace
}  // namespace ptxprobe::probes
