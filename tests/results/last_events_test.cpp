// The last events of more warps than the stand-in can run in a test's time.
#include <gmock/gmock.h>

#include "report/json/result_lines.h"
#include "report/text/probe_text.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe {
namespace {

using testing::HasSubstr;

class Discard : public collector::RecordSink {
 public:
  void take(const collector::Record& /*record*/) override {}
};

class LastEventsTest : public testing::Test {
 protected:
  enum Emitter : uint32_t { kLoad, kStore, kEnd };

  LastEventsTest() {
    const abi::Capture word{.words = {abi::WordType::Unsigned}};
    table_.kernel = "k\x1b";
    table_.emitters = {{{.id = 1, .opcode = "ld", .ptx_line = 10}, {word}},
                       {{.id = 2, .opcode = "st", .ptx_line = 20}, {word}},
                       {{.at = std::string(abi::kEndMark)}}};
    spec_.probes.emplace_back().name = "p";
    spec_.probes[0].captures.emplace_back().name = "x";
  }

  /// Lanes 0 and 1 of the block's first warp capture `value` and `value` + 1.
  void write(Emitter emitter, uint32_t block, uint64_t value = 0) {
    const collector::EmitterInfo source{emitter, emitter == kEnd ? 0U : 1U, &table_,
                                        &table_.emitters[emitter]};
    record_.source = &source;
    record_.lanes = 3;
    record_.block = {block, 0, 0};
    record_.columns[0] = {.first = value, .step = 1};
    sink_->take(record_);
  }

  SpecResults results() const {
    return {.probes = {ProbeResults::of(spec_.probes[0])}, .unfinished = events_.unfinished()};
  }

  abi::SiteTable table_;
  probes::Spec spec_;
  collector::Record record_;
  LastEvents events_;
  std::unique_ptr<collector::RecordSink> sink_ = events_.open({7}, std::make_unique<Discard>());
};

TEST_F(LastEventsTest, AStuckWarpOutlastsAnyNumberThatEnd) {
  write(kLoad, 0, 42);
  for (uint32_t block = 1; block <= LastEvents::kMaxWarps + 1; ++block) {
    write(kLoad, block);
    write(kEnd, block);
  }
  EXPECT_EQ(report::finding_lines(results()),
            R"({"type":"last_event","probe":"p","kernel":"k\u001b","pid":7,"device":0,"launch":0,)"
            R"("site":1,"block":[0,0,0],"warp":0,"file":null,"line":null,"ptx_line":10,)"
            R"("pc":null,"machine_opcode":null,)"
            R"("opcode":"ld","lanes":[{"lane":0,"fields":{"x":42}},{"lane":1,"fields":{"x":43}}],)"
            R"("spec":1})"
            "\n");
}

TEST_F(LastEventsTest, WarpsBeyondTheBoundAreCounted) {
  for (uint32_t block = 0; block < LastEvents::kMaxWarps + 3; ++block) write(kLoad, block);
  write(kStore, 0);
  const UnfinishedWarps unfinished = events_.unfinished();
  EXPECT_EQ(unfinished.warps.size(), LastEvents::kMaxWarps);
  EXPECT_EQ(unfinished.omitted, 3U);
  EXPECT_EQ(unfinished.warps.begin()->second.source->emitter.site.opcode, "st");
}

TEST_F(LastEventsTest, TextPutsTheOddSiteFirstAndShowsTheRangeOfHiddenWarps) {
  for (uint32_t block = 0; block < 20; ++block) write(kLoad, block, block == 15 ? 9000 : 100);
  write(kStore, 3, 5);
  report::SourceLines sources;
  const std::string text = last_events_text(results(), sources);
  EXPECT_THAT(text, HasSubstr("k\\x1b, launch 0 of process 7: 20 warps did not end\n\n"
                              "  1 warp at PTX line 20 (st, probe p)\n"));
  EXPECT_THAT(text, HasSubstr("  19 warps at PTX line 10 (ld, probe p)\n"));
  EXPECT_THAT(text, testing::ContainsRegex("all +100..9001\n  ... and 11 more warps"));
}

}  // namespace
}  // namespace ptxprobe
