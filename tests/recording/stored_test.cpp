// The trace of each released version, which every later one must read: whole, damaged, and changed
// as a later or a different writer might have it. They are never made again. Each came from
//   ptxprobe --spec fill.yaml --trace versionN.trace trace-devices 64 32
#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <set>
#include <stdexcept>

#include "recording/format/record_unpacker.h"
#include "recording/trace_writer.h"
#include "runtime/abi/wire.h"
#include "tests/recording/kept_report.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using trace::ChunkType;
using Values = std::vector<abi::Value>;

constexpr size_t kEvents = 40 + 32;

class Stored : public testing::TestWithParam<int> {
 protected:
  /// Where a chunk lies, and the events in it.
  struct Extent {
    ChunkType type;
    size_t begin = 0;
    size_t end = 0;
    size_t events = 0;
  };

  std::vector<Extent> extents() const {
    std::vector<Extent> all;
    trace::ChunkReader reader(recording::trace_in_memory(bytes_).open());
    while (const auto chunk = reader.next()) {
      all.push_back({chunk->type, all.empty() ? 0 : all.back().end, reader.offset()});
      if (chunk->type != ChunkType::Records) continue;
      for (trace::RecordUnpacker records(*chunk); records.next();) {
        all.back().events += std::popcount(records.lanes());
      }
    }
    return all;
  }

  /// With checksums that pass.
  std::string edited(const std::function<void(trace::Chunk&, std::string&)>& edit) const {
    std::string bytes;
    trace::ChunkReader reader(recording::trace_in_memory(bytes_).open());
    while (auto chunk = reader.next()) {
      std::string payload(chunk->payload);
      edit(*chunk, payload);
      chunk->payload = payload;
      bytes += trace::chunk_bytes(*chunk);
    }
    return bytes;
  }

  /// As another run, on `host`, whose spec has `text` unless that is empty.
  std::string as_run(uint64_t run, const std::string& host, const std::string& text = "") const {
    return edited([&](trace::Chunk& chunk, std::string& payload) {
      chunk.run = run;
      if (chunk.type == ChunkType::Run) payload = trace::encode(trace::Run{.host = host});
      if (chunk.type != ChunkType::Spec || text.empty()) return;
      auto spec = trace::decode<trace::Spec>(payload);
      spec.sources.at(0).text = text;
      payload = trace::encode(spec);
    });
  }

  const std::string bytes_ = read_file(PTXPROBE_SOURCE_DIR "/tests/recording/version" +
                                       std::to_string(GetParam()) + ".trace");
  const KeptReport whole_{{bytes_}};
};

INSTANTIATE_TEST_SUITE_P(Version, Stored, testing::Range(2, trace::kVersion + 1),
                         testing::PrintToStringParamName());

uint64_t stores_in(const KeptReport& report) {
  uint64_t stores = 0;
  for (const SpecResults& spec : report.specs) {
    for (const collector::Row& row : spec.probes.at(1).rows) {
      stores += std::get<int64_t>(row.values.at(0));
    }
  }
  return stores;
}

TEST_P(Stored, IsReadWhole) {
  EXPECT_EQ(bytes_.at(4), GetParam());
  EXPECT_THAT(whole_.results.gaps, ElementsAre());
  EXPECT_THAT(whole_.results.warnings, ElementsAre());
  EXPECT_EQ(whole_.results.launches_probed, 2U);
  EXPECT_EQ(whole_.results.delivered(), kEvents);
  EXPECT_EQ(whole_.results.lost(), 0U);
  ASSERT_EQ(whole_.events.size(), kEvents);
  auto event = whole_.events.begin();
  for (const auto& [device, threads] : {std::pair{0U, 40L}, std::pair{1U, 32L}}) {
    for (int64_t i = 0; i < threads; ++i, ++event) {
      EXPECT_EQ(event->origin.device, device);
      EXPECT_EQ(event->fields,
                (Values{i, i * i, i << 40, -i, static_cast<double>(i) / 2, i / 32, "global"}));
    }
  }

  const ProbeResults& table = whole_.specs.at(0).probes.at(1);
  ASSERT_EQ(table.rows.size(), 2U);
  const collector::Row& odd = table.rows[1];
  EXPECT_EQ(odd.values, (Values{int64_t{48}, (32 * 32 + 16 * 16) / 48.0, uint64_t{63}, {}, {}}));
  EXPECT_EQ(odd.histograms.at(3),
            (collector::Buckets{{2, 2}, {3, 2}, {4, 4}, {5, 8}, {6, 16}, {7, 16}}));
  EXPECT_EQ(odd.histograms.at(4), (collector::Buckets{{1, 16}, {2, 16}, {3, 8}, {4, 8}}));
  EXPECT_EQ(table.shares.at(1).table.value(odd.key, 0), abi::Value(int64_t{16}));
  EXPECT_EQ(table.findings.at(0).message, "48 stores with odd=1 average 26.67");
  EXPECT_EQ(table.findings_omitted, 1U);
}

TEST_P(Stored, ACutAtAnyOffsetGivesAllBeforeItAndSaysSo) {
  const std::vector<Extent> chunks = extents();
  const size_t step = GetParam() == trace::kVersion ? 1 : 13;  // All find their chunks alike.
  for (size_t size = 0; size < bytes_.size(); size += step) {
    const std::string_view cut = std::string_view(bytes_).substr(0, size);
    if (size < chunks.front().end) {
      ASSERT_THROW(KeptReport({cut}), std::runtime_error) << size;
      continue;
    }
    const KeptReport report({cut});
    size_t events = 0;
    for (const Extent& chunk : chunks) events += chunk.end <= size ? chunk.events : 0;
    ASSERT_EQ(report.events.size(), events) << size;
    ASSERT_EQ(report.results.delivered(), events) << size;
    ASSERT_TRUE(std::ranges::includes(whole_.events, report.events, std::less())) << size;
    ASSERT_THAT(report.results.gaps, Contains(HasSubstr("stops before the end"))) << size;
    for (const SpecResults& spec : report.specs) {
      ASSERT_TRUE(spec.is_partial || stores_in(report) == 96) << size;
    }
  }
}

TEST_P(Stored, AFlippedBitCostsOnlyItsChunk) {
  for (const Extent& chunk : extents()) {
    for (size_t at = chunk.begin; at < chunk.end;
         at += at < chunk.begin + trace::kHeaderBytes ? 1 : 13) {
      std::string bytes = bytes_;
      bytes[at] ^= static_cast<char>(1 << at % 8);
      const KeptReport report({bytes});
      ASSERT_THAT(report.results.gaps,
                  Contains(HasSubstr("1 place from byte " + std::to_string(chunk.begin))));
      ASSERT_EQ(report.events.size(), kEvents - chunk.events) << at;
      ASSERT_EQ(report.results.lost(), chunk.events) << at;
      ASSERT_TRUE(std::ranges::includes(whole_.events, report.events, std::less())) << at;
      if (chunk.type != ChunkType::Rows) {
        ASSERT_EQ(stores_in(report), 96U) << at;
      }
      ASSERT_TRUE(report.specs.back().is_partial || stores_in(report) == 96) << at;
    }
  }
}

TEST_P(Stored, TwoDamagedCopiesMakeUpForEachOther) {
  const std::string_view bytes = bytes_;
  const std::vector<Extent> chunks = extents();
  const Extent lost = *std::ranges::find(chunks, ChunkType::Records, &Extent::type);
  const std::string holed = bytes_.substr(0, lost.begin + 50) + bytes_.substr(lost.begin + 51);
  EXPECT_EQ(KeptReport({holed}).results.lost(), lost.events);
  const KeptReport report({holed, bytes.substr(0, lost.end)});
  EXPECT_EQ(report.events, whole_.events);
  EXPECT_EQ(report.results.lost(), 0U);
  EXPECT_EQ(stores_in(report), 96U);
}

TEST_P(Stored, ALaterWritersFieldsAndChunksArePassedOver) {
  uint64_t run = 0;
  std::string bytes = edited([&](trace::Chunk& chunk, std::string& payload) {
    run = chunk.run;
    ++chunk.sequence;
    if (chunk.type != ChunkType::Records) payload += "more";
  });
  bytes += trace::chunk_bytes({.type = ChunkType{999}, .run = run, .payload = "new"});
  const KeptReport report({bytes});
  EXPECT_EQ(report.events, whole_.events);
  EXPECT_EQ(stores_in(report), 96U);
  EXPECT_THAT(report.results.gaps, ElementsAre());
  EXPECT_THAT(report.results.warnings, ElementsAre(HasSubstr("1 part that only a later")));
}

TEST_P(Stored, AVersionThatWasNeverReleasedIsRefusedByName) {
  const std::string bytes = edited([](trace::Chunk& chunk, std::string&) { chunk.version = 1; });
  EXPECT_THAT([&] { KeptReport({bytes}); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("format 1, which no release")));
}

TEST_P(Stored, ALaterVersionIsRefusedByName) {
  const std::string bytes =
      edited([](trace::Chunk& chunk, std::string&) { chunk.version = trace::kVersion + 1; });
  EXPECT_THAT([&] { KeptReport({bytes}); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("only a later ptxprobe")));
}

TEST_P(Stored, ASpecThatNoLongerLoadsStillGivesItsResults) {
  for (const std::string text : {"probes: {at: nowhere}", "probes: {at: store}"}) {
    const std::string first = as_run(1, "a", text);
    const KeptReport one({first});
    EXPECT_EQ(one.events, whole_.events);
    EXPECT_EQ(one.specs.at(0).probes.at(1).findings.at(0).message,
              "48 stores with odd=1 average 26.67");
    EXPECT_THAT(one.results.warnings, ElementsAre());

    const KeptReport two({first, as_run(2, "b", text)});
    EXPECT_EQ(stores_in(two), 2 * 96U);
    EXPECT_THAT(two.results.warnings, ElementsAre(HasSubstr("those of each run on its own")));
  }
}

TEST_P(Stored, EqualPidsOfOtherHostsAndRunsStayApart) {
  const KeptReport report({as_run(1, "a"), as_run(2, "b"), as_run(3, "a")});
  std::vector<std::string> hosts;
  for (const collector::Share& share : report.specs.at(0).probes.at(1).shares) {
    hosts.push_back(share.origin.host);
  }
  EXPECT_THAT(hosts, ElementsAre("a", "a", "a#2", "a#2", "b", "b"));
  EXPECT_EQ(std::set(report.events.begin(), report.events.end()).size(), 3 * kEvents);
  EXPECT_EQ(whole_.events.begin()->origin.host, "");
}

TEST(TraceWriter, HostEventsKeepEveryMemberAndComeBeforeLaterRecords) {
  std::string bytes;
  recording::TraceWriter writer(1,
                                [&](std::string_view more) { return !bytes.append(more).empty(); });
  writer.define({.number = 1, .probes = {{.name = "p", .emits_events = true}}});
  writer.begin({});
  const abi::HostEvent event{abi::HostKind::Copy,
                             1,
                             2,
                             3,
                             4,
                             5,
                             6,
                             7,
                             "name",
                             "a/b",
                             8,
                             {9, 10, 11},
                             {12, 13, 14},
                             15,
                             16,
                             17,
                             abi::MemoryKind::Device,
                             abi::MemoryKind::Pinned,
                             true};
  writer.add({7, 2, event});
  writer.add({7, 2, std::nullopt, abi::ClockAlignment{2, -5, 3}});
  collector::TwinTables tables;
  tables.add({.kernel = "k", .emitters = {{}}});
  const auto sink = writer.open(1, {7, 2});
  sink->take({{.source = tables.find_emitter(0), .lanes = 1}});
  sink->flush();

  const KeptReport report({bytes});
  EXPECT_EQ(report.events.size(), 1U);
  EXPECT_EQ(report.host_events_before_a_record, 1U);
  EXPECT_EQ(report.host_events.at(0).first, (collector::Origin{7, 2}));
  EXPECT_EQ(abi::to_bytes(report.host_events.at(0).second), abi::to_bytes(event));
  EXPECT_EQ(report.clocks.at(0).offset, -5);
  EXPECT_EQ(report.clocks.at(0).error, 3U);
}

}  // namespace
}  // namespace ptxprobe::test
