// Counts across branches that keep a warp's lanes together, and at those that only seem to.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <string>

#include "tests/oracle/dice.h"
#include "tests/oracle/tuning.h"

namespace ptxprobe::oracle {
namespace {

constexpr const char* kPassProbes = R"(
  - {name: passes, at: instruction, when: 'mnemonic in ("not", "setp", "bra", "ret")', level: warp, by: ptx_line,
     aggregate: {n: count()}}
  - {name: mix, at: [instruction, branch], level: warp, aggregate: {n: count(), nots: sum(mnemonic == "not")}}
  - {name: splits, at: branch, level: warp, by: ptx_line, aggregate: {n: count(), split: sum(divergent)}}
  - {name: sectors, at: memory, when: 'space == "global"', level: warp, by: ptx_line,
     aggregate: {used: sum(sectors), needed: sum(sectors_needed)}}
  - {name: banks, at: memory, when: 'space == "shared"', level: warp, by: ptx_line,
     aggregate: {n: count(), conflicts: sum(bank_conflicts)}}
)";

/// Statements on %x0 to %x3, of which all but the last begin uniform.
class RandomFlow {
 public:
  explicit RandomFlow(uint32_t seed) : dice_(seed) {
    statements(12, 0);
    body_ += "leave: bra end;\nend:\n";
  }

  const std::string& body() const { return body_; }

 private:
  static constexpr int kMaxDepth = 3;

  std::string value() { return fmt::format("%x{}", dice_.one_in(8) ? 3 : dice_.below(3)); }
  std::string label() { return fmt::format("L{}", labels_++); }

  void condition() {
    const uint32_t bit = 1U << dice_.below(3);
    body_ += fmt::format("and.b32 %u, {}, {}; setp.eq.u32 %p, %u, 0;\n", value(), bit);
  }

  void statements(uint32_t count, int depth) {
    for (uint32_t i = 0; i < count; ++i) statement(depth);
  }

  void statement(int depth) {
    const std::string own = value();
    const std::string other = value();
    switch (dice_.below(depth < kMaxDepth ? 13 : 7)) {
      case 0: body_ += fmt::format("mad.lo.u32 {0}, {0}, 5, {1};\n", own, other); break;
      case 1: body_ += fmt::format("mov.u32 %x{}, {};\n", labels_ % 3, dice_.below(8)); break;
      case 2: body_ += fmt::format("not.b32 {0}, {0};\n", own); break;
      case 3:
        condition();
        body_ += fmt::format("@%p not.b32 {0}, {0};\n", own);
        break;
      case 4:
        body_ += fmt::format("and.b32 %i, {}, 63; mad.wide.u32 %a, %i, 32, %in;\n", other);
        body_ += fmt::format("ld.global.u32 {}, [%a];\n", own);
        break;
      case 5:
        body_ += fmt::format("and.b32 %i, {}, 63; mad.lo.u32 %s, %i, 128, %tile;\n", other);
        condition();
        body_ += "@%p st.shared.u32 [%s], 1;\n";
        break;
      case 6:
        body_ += fmt::format("and.b32 %u, {}, 15; setp.eq.u32 %p, %u, 9;\n", own);
        body_ += depth == 0 ? "barrier.sync 0;\n" : dice_.pick({"@%p ret;\n", "@%p bra leave;\n"});
        break;
      case 7: return loop(depth);
      case 8: return indexed_branch(depth);
      default: return if_else(depth);
    }
  }

  void if_else(int depth) {
    const std::string name = label();
    condition();
    body_ += fmt::format("@%p bra {}_else;\n", name);
    statements(1 + dice_.below(2), depth + 1);
    body_ += fmt::format("bra {0}_met;\n{0}_else:\n", name);
    statements(dice_.below(3), depth + 1);
    body_ += name + "_met:\n";
  }

  void loop(int depth) {
    const std::string name = label();
    body_ += fmt::format("and.b32 %trip{}, {}, 3;\n{}:\n", depth, value(), name);
    statements(1 + dice_.below(3), depth + 1);
    body_ += fmt::format("sub.s32 %trip{0}, %trip{0}, 1; setp.ge.s32 %p, %trip{0}, 0;\n", depth);
    body_ += fmt::format("@%p bra {};\n", name);
  }

  void indexed_branch(int depth) {
    const std::string name = label();
    body_ += fmt::format("rem.u32 %u, {1}, 3;\n{0}: .branchtargets {0}_a, {0}_b, {0}_c;\n", name,
                         value());
    body_ += fmt::format("brx.idx %u, {0};\n{0}_a:\n", name);
    statement(depth + 1);
    body_ += name + "_b:\n";
    statement(depth + 1);
    body_ += name + "_c:\n";
  }

  Dice dice_;
  uint32_t labels_ = 0;
  std::string body_ = R"(.reg .b32 %trip<3>;
    mov.u32 %x0, %ctaid.x; ld.global.u32 %x1, [%in]; add.u32 %x2, %x0, 6; mov.u32 %x3, %t;
    not.b32 %u, %t; st.shared.u32 [%tile], 1; setp.eq.u32 %p, %x0, 9; @%p bra start;
    start:
  )";
};

TEST(UniformFlow, IsCountedAsNaiveCodeCountsItInRandomKernels) {
  if (on_real_gpu()) GTEST_SKIP() << "a GPU may reconverge elsewhere in other code";
  for (uint32_t seed = 0; seed < seed_count(20); ++seed) {
    const RandomFlow flow(seed);
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, flow.body()));
    expect_as_naive(kernel_of(flow.body(), 45), kPassProbes, 5);
    expect_as_naive(with_reqntid(kernel_of(flow.body(), seed % 4 == 0 ? 45 : 64)), kPassProbes, 5);
  }
}

// A warp-wide instruction or a branch in it could keep ptxas from unrolling it.
TEST(UniformFlow, CountsALoopOfWholeWarpsWithPlainArithmetic) {
  Experiment experiment(with_reqntid(kernel_of(R"(mov.u32 %i, 0;
    again:
      not.b32 %x0, %t; add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 5; @%p bra again;
      neg.s32 %x0, %x0;)",
                                               64)));
  experiment.dump_twin();
  const Observation run = experiment.run_probed(R"(probes:
  - {name: p, at: instruction, level: warp,
     aggregate: {nots: sum(mnemonic == "not"), taken: sum(mnemonic == "bra")}})");
  constexpr uint64_t kWarps = 4;
  EXPECT_EQ(run.total("p", "nots"), kWarps * 5);
  EXPECT_EQ(run.total("p", "taken"), kWarps * 4);
  const std::string twin = experiment.dumped_twin();
  const size_t start = twin.find("again:");
  EXPECT_THAT(twin.substr(start, twin.find("bra again") - start),
              testing::Not(testing::ContainsRegex("activemask|vote|redux|bra")));
}

// As where PyTorch picks a type at run time. It spans several stripes, in a loop and after it.
TEST(UniformFlow, CarriesCountsThroughAChainOfTests) {
  constexpr uint64_t kCases = 70;
  constexpr uint64_t kTrips = 3;
  const auto chain = [](const std::string& name) {
    std::string text;
    for (uint64_t n = 0; n < kCases; ++n) {
      text += fmt::format(R"(setp.ne.u32 %p, %i, {1}; @%p bra {0}{1};
        setp.eq.u32 %p, %t, 40; @%p not.b32 %x0, %t; bra {0};
        {0}{1}:
      )",
                          name, n);
    }
    return text + name + ":\n";
  };
  // Block 0 picks the cases 0, 20, 40 and 60; block 1 picks 15, 35, 55 and none.
  const Observation run =
      Experiment(kernel_of("mov.u32 %i, %ctaid.x; mul.lo.u32 %i, %i, 15;\nagain:\n" +
                               chain("inside") +
                               "add.u32 %i, %i, 20; setp.lt.u32 %p, %i, 60; @%p bra again;\n" +
                               chain("after"),
                           45))
          .run_probed(R"(probes:
  - {name: p, at: instruction, level: warp,
     aggregate: {tests: sum(opcode == "setp.ne.u32"), nots: sum(mnemonic == "not")}}
  - {name: b, at: branch, level: warp, aggregate: {n: count(), split: sum(divergent)}})");
  constexpr uint64_t kWarps = 2;
  constexpr uint64_t kTests = (1 + 21 + 41 + 61) + (16 + 36 + 56 + kCases);
  constexpr uint64_t kPicked = 7;
  EXPECT_EQ(run.total("p", "tests"), kWarps * kTests);
  EXPECT_EQ(run.total("p", "nots"), kPicked);
  EXPECT_EQ(run.total("b", "n"), kWarps * (kTests + 2 * kTrips));
  EXPECT_EQ(run.total("b", "split"), 0U);
}

// Block 0 comes to two `not` instructions, and block 1 to three. The first test is divergent.
TEST(UniformFlow, DerivesTheCountsOfASwitchFromItsCases) {
  const Experiment experiment(kernel_of(R"(
      mov.u32 %i, %ctaid.x; setp.ge.u32 %p, %t, 40; @%p bra end;
      not.b32 %x0, %t; setp.ne.u32 %p, %i, 0; @%p bra second;
      not.b32 %x0, %x0; bra end;
    second:
      not.b32 %x0, %x0; setp.ne.u32 %p, %i, 1; @%p bra third;
      not.b32 %x0, %x0; bra end;
    third:
      neg.s32 %x0, %x0;
    end:
    )",
                                        96));
  constexpr uint64_t kWarps = 2;
  for (const uint64_t weight : {uint64_t{1}, uint64_t{UINT32_MAX}}) {
    const Observation run = experiment.run_probed(fmt::format(
        R"(probes: [{{name: p, at: instruction, level: warp, aggregate: {{n: 'sum(mnemonic == "not" ? {} : 0)'}}}}])",
        weight));
    EXPECT_EQ(run.total("p", "n"), weight * kWarps * (2 + 3));
  }
}

TEST(UniformFlow, EndsWhereLanesBringDifferentConstants) {
  const Observation run = Experiment(kernel_of(R"(
      mov.u32 %i, 0; setp.lt.u32 %p, %lane, 8; @%p bra met;
      mov.u32 %i, 32;
    met:
      bar.sync 0;
      mad.wide.u32 %a, %i, 4, %in; ld.global.u32 %x0, [%a];
      mad.lo.u32 %s, %i, 4, %tile; st.shared.u32 [%s], 1;
      setp.eq.u32 %p, %i, 0; @%p bra end;
      not.b32 %x0, %x0;
    end:
    )",
                                               32))
                              .run_probed(std::string("probes:") + kPassProbes);
  EXPECT_EQ(run.total("sectors", "used"), 2U * 2);
  EXPECT_EQ(run.total("banks", "conflicts"), 2U * 1);
  EXPECT_EQ(run.total("splits", "split"), 2U * 2);
}

TEST(UniformFlow, CountsOneSectorForOneAddress) {
  const Workload workload = kernel_of(R"(
      mov.u32 %i, %ctaid.x; mad.wide.u32 %a, %i, 48, %in; mad.lo.u32 %s, %i, 48, %tile;
      ld.global.u8 %x0, [%a+31];
      ld.global.v4.u32 {%x0, %x1, %x2, %x3}, [%a+16];
      setp.eq.u32 %p, %t, 40; @%p ld.global.u32 %x0, [%a];
      st.shared.v4.u32 [%s], {%x1, %x1, %x1, %x1}; bar.sync 0;
      atom.shared.add.u32 %x0, [%s], 1; bar.sync 0;
      mad.lo.u32 %s, %t, 128, %tile; cp.async.ca.shared.global [%s], [%a], 4; cp.async.wait_all;
      @%p bra end;
    end:
    )",
                                      45);
  expect_as_naive(workload, kPassProbes, 6);
  const Observation run = Experiment(workload).run_probed(R"(probes:
  - {name: p, at: load, when: space == "global", level: warp, aggregate: {used: sum(sectors)}})");
  EXPECT_EQ(run.total("p", "used"), 2U * (2 + 2 + 1));
}

}  // namespace
}  // namespace ptxprobe::oracle
