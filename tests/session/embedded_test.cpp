// Running code that `ptxprobe rewrite` made, alone and together with the run's own spec.
#include "injector/service/twin_service.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/session/live_fixture.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;

class Embedded : public LiveFixture {
 protected:
  void SetUp() override {
    const RunResult result =
        run({PTXPROBE, "rewrite", "--spec", stores_, VECTOR_ADD_PTX, "-o", ptx_});
    ASSERT_EQ(result.status, 0) << brief(result);
  }

  /// Two processes that launch three times each.
  ProbedRun run_twice(const Args& options) const {
    return run_json(options, {"sh", "-c", R"(for i in 1 2; do echo launch 3 | "$0" "$1"; done)",
                              LIVE_SCENARIO, ptx_});
  }

  const std::string ptx_ = dir_.file("rewritten.ptx");
};

TEST_F(Embedded, OneSpecServesEveryProcess) {
  const ProbedRun run = run_twice({"--strict"});
  ASSERT_EQ(run.process.status, 0) << brief(run.process);
  EXPECT_EQ(run.value("n", "n"), 6 * kLiveStores);
  EXPECT_EQ(run.events.size(), 6U);
  EXPECT_EQ(run.process.err, "");
}

TEST_F(Embedded, TheSameSpecGivenAgainCountsNothingTwice) {
  const ProbedRun run = run_twice({"--spec", stores_});
  EXPECT_EQ(run.total("n", "n"), 6 * kLiveStores) << brief(run.process);
  EXPECT_EQ(run.events.size(), 6U);
  EXPECT_THAT(run.process.err, HasSubstr("its embedded probes were left out: n, e"));
}

TEST_F(Embedded, ASpecWithNoSiteInTheKernelLeavesItToItsOwnProbes) {
  const ProbedRun run = run_twice({"-e", "{name: a, at: atomic}"});
  EXPECT_EQ(run.value("n", "n"), 6 * kLiveStores) << brief(run.process);
  EXPECT_THAT(run.process.err, HasSubstr("probe 'a' matched nothing: no site"));
}

TEST_F(Embedded, ATwinWithRecursionAsksForMoreStack) {
  const auto asks = [&](const std::string& function) {
    const std::string source = dir_.write("source.ptx", read_file(VECTOR_ADD_PTX) + function);
    const RunResult result =
        run({PTXPROBE, "rewrite", "--no-trial", "--spec", stores_, source, "-o", ptx_});
    EXPECT_EQ(result.status, 0) << brief(result);
    const auto image = injector::TwinService::load({.parts = {read_file(ptx_)}});
    const injector::Manifest manifest = injector::TwinService::manifests(*image, 90).at(0);
    return injector::TwinService::describe(manifest.twins.at(0), injector::spec_of(manifest))
               .code.stack.factor > 1;
  };
  EXPECT_TRUE(asks(".func again() { call again; ret; }"));
  EXPECT_FALSE(asks(".func once() { ret; }"));
}

TEST_F(Embedded, KernelAndLaunchFiltersApply) {
  EXPECT_EQ(run_twice({"--kernel", "other"}).skipped_launches("vector_add", "not_selected"), 6U);
  EXPECT_EQ(run_twice({"--launch-skip", "2"}).value("n", "n"), 2 * kLiveStores);
}

TEST_F(Embedded, AModuleWhoseManifestIsGoneRunsUnprobedAndSaysWhy) {
  std::string text = read_file(ptx_);
  text.replace(text.find("__ptxprobe_manifest_"), 10, "__stripped");
  dir_.write("rewritten.ptx", text);
  const ProbedRun run = run_twice({"--strict"});
  EXPECT_EQ(run.process.status, 125);
  EXPECT_EQ(run.skipped_launches("vector_add", "bad_ptx"), 6U) << brief(run.process);
}

TEST_F(Embedded, SoDoesOneWhoseTableIsImpossible) {
  injector::Manifest manifest = injector::find_manifests(read_file(ptx_)).at(0);
  manifest.twins.at(0).table.probes.assign(5000, 0);
  ptxparse::Module module = ptxparse::parse(read_file(ptx_));
  std::erase_if(module.items, [array = injector::find_manifest(module)->name](const auto& item) {
    const auto* variable = std::get_if<ptxparse::Variable>(&item);
    return variable != nullptr && variable->name == array;
  });
  injector::embed_manifest(module, injector::write_manifest(manifest), "");
  dir_.write("rewritten.ptx", ptxparse::print(module));
  const ProbedRun run = run_twice({});
  EXPECT_EQ(run.process.status, 0);
  EXPECT_EQ(run.skipped_launches("vector_add", "bad_ptx"), 6U) << brief(run.process);
}

TEST_F(Embedded, ARateForTheRunsSpecLeavesThemAlone) {
  LiveRun live = start({"-e", "{name: a, at: atomic}"}, {LIVE_SCENARIO, ptx_});
  live.ctl({"sample", "a", "4294967295"});
  live.step("launch 2");
  EXPECT_THAT(live.ctl({"status"}), HasSubstr("spec 2 (embedded)"));
  EXPECT_EQ(ctl(live.pid(), {"sample", "n", "2"}).status, 1);
  live.finish();
  EXPECT_EQ(live.total(2), 2 * kLiveStores);
}

}  // namespace
}  // namespace ptxprobe::test
