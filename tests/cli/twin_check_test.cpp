// Manifests whose tables would send a reader out of bounds.
#include "session/twin_check.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <stdexcept>

#include "injector/service/manifest.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

using injector::TwinInfo;

class TwinCheck : public CommandTest {
 protected:
  injector::Manifest rewritten(Words specs) const {
    specs.insert(specs.begin(), {"rewrite", "--no-trial", input_, "-o", output_});
    EXPECT_TRUE(succeeded(ptxprobe(specs)));
    return injector::find_manifests(read_file(output_)).at(0);
  }
};

TEST_F(TwinCheck, WhatRewriteMakesOfTheBuiltinsPasses) {
  Words specs = {"-e", R"(name: in_phase, at: store, when: '"a" ~ phase', by: [phase])"
                       ", aggregate: {n: count()}"};
  for (const auto& spec :
       std::filesystem::directory_iterator(PTXPROBE_SOURCE_DIR "/probes/builtin")) {
    const std::string name = spec.path().stem();
    if (name != "out-of-bounds") specs.insert(specs.end(), {"-p", name});
  }
  for (const char* option : {"--naive", "--sample=3"}) {
    Words words = specs;
    words.emplace_back(option);
    const injector::Manifest manifest = rewritten(words);
    ASSERT_EQ(manifest.twins.size(), 2U);
    for (const TwinInfo& twin : manifest.twins) {
      EXPECT_NO_THROW(session::check_twin(twin, injector::spec_of(manifest)));
    }
  }
}

TEST_F(TwinCheck, EachIndexAndCountIsChecked) {
  const injector::Manifest manifest = rewritten(
      {"-e", "name: a, at: load, aggregate: {h: hist(value), m: max(value)}", "-e",
       "name: b, at: store, by: [addr], aggregate: {s: sum(value)}", "-e", kCaptureStores});
  const probes::Spec spec = injector::spec_of(manifest);
  const TwinInfo& whole = manifest.twins.at(0);
  ASSERT_NO_THROW(session::check_twin(whole, spec));
  ASSERT_EQ(whole.table.groups.size(), 2U);

  using Table = abi::SiteTable;
  const std::vector<std::function<void(Table&)>> damages = {
      [](Table& t) { t.probes.back() = 3; },
      [](Table& t) { t.probes.assign(300, 0); },
      [](Table& t) { t.sites.at(0).probe = 3; },
      [](Table& t) { t.emitters.at(0).site.probe = 3; },
      [](Table& t) { t.emitters.at(0).captures.pop_back(); },
      [](Table& t) { t.event_counters.at(0).probe = 3; },
      [](Table& t) { t.event_counters.at(0).cell = t.cells.total(); },
      [](Table& t) { t.overflow_counters.at(0).cell = t.cells.total(); },
      [](Table& t) { t.unclosed_counters.push_back({0, t.cells.total()}); },
      [](Table& t) { t.cells.float_sums = t.cells.maxima = 1U << 31; },
      [](Table& t) { t.cells.slots = UINT32_MAX; },
      [](Table& t) { t.cells.slot_cells = 2; },
      [](Table& t) { t.groups[0].probe = 3; },
      [](Table& t) { t.groups[0].firings_cell = t.cells.total(); },
      [](Table& t) { t.groups[0].common_cell = static_cast<int32_t>(t.cells.total()); },
      [](Table& t) { t.groups[0].contributions.at(0).count += 1; },
      [](Table& t) { t.groups[0].contributions.at(0).cell = -1; },
      [](Table& t) { t.groups[0].contributions.at(0).cell = t.cells.total() - 1; },
      [](Table& t) { t.groups[0].contributions.at(1).aggregate = 2; },
      [](Table& t) { t.groups[0].contributions.at(1).reduction = abi::Reduction::Histogram; },
      [](Table& t) { t.groups[1].key.clear(); },
      [](Table& t) { t.groups[1].key.at(0).words.push_back({}); },
      [](Table& t) { t.groups[1].contributions.at(0).cell = t.cells.slot_cells - 2; }};
  const auto is_malformed =
      testing::ThrowsMessage<std::runtime_error>(testing::StartsWith("the manifest is malformed"));
  for (size_t i = 0; i < damages.size(); ++i) {
    TwinInfo twin = whole;
    damages[i](twin.table);
    EXPECT_THAT([&] { session::check_twin(twin, spec); }, is_malformed) << "damage " << i;
  }
  TwinInfo twin = whole;
  twin.parameter_count = 1000;
  EXPECT_THAT([&] { session::check_twin(twin, spec); }, is_malformed);
}

TEST_F(TwinCheck, ATableMayHaveARowForEachTypeOfValue) {
  std::string ptx = kTwoKernels;
  ptx.replace(ptx.find("ld.global.u32"), 13, "ld.global.s32");
  const RunResult result =
      ptxprobe({"rewrite", "--no-trial", dir_.write("types.ptx", ptx), "-o", output_, "-e",
                "at: memory, by: [lane], aggregate: {s: sum(value)}"});
  ASSERT_TRUE(succeeded(result));
  const injector::Manifest manifest = injector::find_manifests(read_file(output_)).at(0);
  ASSERT_EQ(manifest.twins.at(0).table.groups.size(), 2U);
  EXPECT_NO_THROW(session::check_twin(manifest.twins.at(0), injector::spec_of(manifest)));
}

TEST_F(TwinCheck, AShardedRowMustLieInItsTable) {
  const injector::Manifest manifest =
      rewritten({"-e", "at: store, by: [launch], aggregate: {s: max(addr)}"});
  using Row = abi::ShardedRow;
  for (uint32_t Row::* member : {&Row::first_slot, &Row::slots, &Row::key_words, &Row::integer_end,
                                 &Row::float_end, &Row::end, &Row::overflow_cell}) {
    TwinInfo twin = manifest.twins.at(0);
    ASSERT_NO_THROW(session::check_twin(twin, injector::spec_of(manifest)));
    twin.table.cells.sharded_row.*member += 2;
    EXPECT_THROW(session::check_twin(twin, injector::spec_of(manifest)), std::runtime_error);
  }
}

TEST_F(TwinCheck, ListNamesTheFile) {
  injector::Manifest manifest = rewritten({"-e", kCountLoads});
  manifest.twins.at(0).table.groups.at(0).firings_cell = 1000;
  ptxparse::Module module = ptxparse::parse(kTwoKernels);
  injector::embed_manifest(module, injector::write_manifest(manifest), "");
  const RunResult result = ptxprobe({"list", dir_.write("damaged.ptx", ptxparse::print(module))});
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has(result.err, "damaged.ptx: error: the manifest is malformed: a row's counter"));
}

}  // namespace
}  // namespace ptxprobe::test
