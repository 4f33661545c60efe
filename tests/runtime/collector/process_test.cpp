// Whole processes, as shared memory and messages, into one collector.
#include "runtime/collector/process.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/runtime/collector/fake_gpu.h"

namespace ptxprobe::test {
namespace {

using abi::Outcome;
using collector::Collector;
using collector::Ledger;

constexpr abi::MirrorLayout kTwoRings{.ring_count = 2, .mirror_bytes = 1024};
constexpr uint64_t kCountersOffset = 2 << 20;
constexpr uint64_t kRingsOffset = 3 << 20;
constexpr uint64_t kMemoryBytes = 4 << 20;

struct AllEvents : collector::EventSink {
  std::unique_ptr<collector::RecordSink> open(collector::Origin) override {
    return std::make_unique<KeepingSink>(events, mutex);
  }
  std::vector<SeenEvent> events;
  std::mutex mutex;
};

std::shared_ptr<Ledger> make_ledger(std::vector<collector::ProbeShape> probes, AllEvents& sink) {
  return std::make_shared<Ledger>(std::move(probes), sink);
}

/// Cell 0 counts firings, and cell 1 events.
abi::SiteTable counting_table() {
  abi::SiteTable table = table_of_words(1);
  table.groups = {{.contributions = {{.constant = uint64_t{1}}}}};
  table.event_counters = {{.cell = 1}};
  table.cells = {.integer_sums = 2};
  return table;
}

Descriptor make_memory(uint64_t bytes) {
  Descriptor memory(memfd_create("test", MFD_CLOEXEC));
  if (ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) throw_errno("ftruncate");
  return memory;
}

struct Process {
  explicit Process(Collector& collector) : session(collector, 7, Descriptor(dup(file.get()))) {
    session.add(abi::AddRings{.offset = kRingsOffset, .layout = kTwoRings});
  }

  Descriptor file = make_memory(kMemoryBytes);
  Mapping memory{file.get(), 0, kMemoryBytes};
  abi::SessionHeader& header = *memory.at<abi::SessionHeader>();
  uint64_t* cells = memory.at<uint64_t>(kCountersOffset);
  MirrorWriter gpu{memory.at(kRingsOffset), kTwoRings};
  collector::Process session;
};

TEST(Process, CountersAndTalliesOfProcessesAddUp) {
  AllEvents sink;
  Collector collector;
  const auto ledger = make_ledger({{.aggregates = {{abi::Reduction::Sum}}}}, sink);
  for (const uint32_t slot : {0U, 5U}) {
    Process process(collector);
    process.session.add_twin(counting_table(), ledger);
    process.session.add(abi::AddCounters{0, kCountersOffset});
    process.session.add(abi::AddTally{slot, "k", Outcome::NoPtx, "why"});
    process.session.add(abi::AddTally{9, "never launched"});
    process.cells[0] = 100 + slot;
    process.cells[1] = 2;
    process.header.tallies[slot] = 3;
    process.session.finish();
  }
  const collector::Collected collected = collector.collected();
  EXPECT_EQ(collector.totals(*ledger)[0].rows.at(0).values.at(0), abi::Value(uint64_t{205}));
  EXPECT_EQ(collector.totals(*ledger)[0].lost, 4U);
  EXPECT_EQ(collected.launches.size(), 1U);
  EXPECT_EQ(collected.launches.at({Outcome::NoPtx, "k", "why"}), 6U);
  EXPECT_TRUE(collected.gaps.empty());
}

TEST(Process, ALimitHoldsAcrossProcessesAndSilencesTheProbe) {
  AllEvents sink;
  Collector collector;
  const auto ledger = make_ledger({{}, {.limit = 40}}, sink);
  abi::SiteTable table = table_of_words(1, 1);
  table.event_counters = {{.probe = 1}};
  table.cells.integer_sums = 1;
  Process first(collector);
  Process second(collector);
  first.session.add_twin(table, ledger);
  second.session.add_twin(table, ledger);
  const Words record = encode({.lanes = ~0U, .stored = {strided(0, 1)}});

  first.gpu.ship_all(0, record);
  first.session.finish();
  EXPECT_TRUE(ledger->silenced().none());
  EXPECT_EQ(second.header.generation, 0U);

  second.session.add(abi::AddCounters{0, kCountersOffset});
  second.cells[0] = 101;  // Five more than will arrive.
  second.gpu.ship_all(1, record);
  second.gpu.ship_all(1, record);
  second.session.finish();
  ASSERT_EQ(sink.events.size(), 40U);
  EXPECT_EQ(sink.events.back(), (SeenEvent{7, {7}}));
  EXPECT_EQ(ledger->silenced(), 0b10);
  EXPECT_EQ(first.header.generation, 1U);
  EXPECT_EQ(second.header.generation, 1U);
  EXPECT_EQ(collector.totals(*ledger)[1].delivered, 40U);
  EXPECT_EQ(collector.totals(*ledger)[1].lost, 0U);
}

TEST(Process, ADroppedTwinGivesItsLastRecordsAndTotalsAndHoldsNothing) {
  Collector collector;
  Process process(collector);
  const auto blocks = [&] {
    struct stat file{};
    EXPECT_EQ(fstat(process.file.get(), &file), 0);
    return file.st_blocks;
  };
  int rounds_that_freed = 0;
  for (uint64_t round = 1; round <= 50; ++round) {
    AllEvents sink;
    const auto ledger = make_ledger({{.aggregates = {{abi::Reduction::Sum}}}}, sink);
    const collector::TwinNumbers numbers = process.session.add_twin(counting_table(), ledger);
    process.session.add(abi::AddCounters{numbers.twin, kCountersOffset});
    process.cells[0] = round;
    process.cells[1] = 1;
    EXPECT_EQ(collector.totals(*ledger)[0].rows.at(0).values.at(0), abi::Value(round));
    process.gpu.ship_all(0, encode({.emitter = numbers.first_emitter, .stored = {uniform(round)}}));
    const auto blocks_before = blocks();

    process.session.drop({numbers.twin});
    ASSERT_EQ(sink.events, (std::vector<SeenEvent>{{0, {round}}}));
    EXPECT_EQ(collector.totals(*ledger)[0].rows.at(0).values.at(0), abi::Value(round));
    EXPECT_EQ(collector.totals(*ledger)[0].lost, 0U);
    EXPECT_EQ(ledger.use_count(), 1);
    rounds_that_freed += blocks() < blocks_before ? 1 : 0;
  }
  // The drain first touches its few pages whenever it gets to run, which hides that round's gain.
  EXPECT_GE(rounds_that_freed, 45);
  process.gpu.ship_all(0, encode({.emitter = 49, .stored = {uniform(0)}}));
  process.session.finish();
  EXPECT_EQ(collector.collected().gaps.size(), 1U) << "a dropped twin's number means nothing";
}

TEST(Process, SampleRatesReachPresentAndLaterProcesses) {
  Collector collector;
  const Process present(collector);
  collector.set_sample_rates({0, 16});
  const Process later(collector);
  EXPECT_EQ(present.header.sample_rates[1], 16U);
  EXPECT_EQ(later.header.sample_rates[1], 16U);
}

TEST(Process, HeartsBeatWhileTheSinkIsStalled) {
  AllEvents sink;
  Collector collector;
  Process process(collector);
  process.session.add_twin(table_of_words(0), make_ledger({{}}, sink));
  {
    const std::lock_guard stall(sink.mutex);
    process.gpu.ship_all(0, encode({}));
    while (shared(process.header.heartbeat).load() < 2 ||
           shared(*process.memory.at<uint32_t>(kRingsOffset)).load() < 2) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  process.session.finish();
  EXPECT_EQ(sink.events.size(), 1U);
}

TEST(Process, EachWayToMissResultsIsAGap) {
  const std::vector<std::pair<std::string, void (*)(Process&)>> cases = {
      {"still in GPU memory", [](Process& p) { p.header.unflushed = 1; }},
      {"3 of its launches", [](Process& p) { p.header.untallied = 3; }},
      {"16 bytes", [](Process& p) { p.gpu.ship_all(0, Words{0, 0}); }},
      {"counters of k", [](Process& p) { p.session.add(abi::AddCounters{0, kMemoryBytes}); }},
  };
  for (const auto& [expected, spoil] : cases) {
    AllEvents sink;
    Collector collector;
    Process process(collector);
    process.session.add_twin({.kernel = "k", .cells = {.integer_sums = 1}},
                             make_ledger({{}}, sink));
    spoil(process);
    process.session.finish();
    const std::vector<std::string> gaps = collector.collected().gaps;
    ASSERT_EQ(gaps.size(), 1U) << expected;
    EXPECT_NE(gaps[0].find(expected), std::string::npos) << gaps[0];
  }
}

TEST(Process, RefusesWhatDoesNotFit) {
  Collector collector;
  EXPECT_THROW(collector::Process(collector, 1, make_memory(4096)), std::runtime_error);
  Process process(collector);
  collector::Process& session = process.session;
  EXPECT_THROW(session.add(abi::AddRings{0, kMemoryBytes, kTwoRings}), std::runtime_error);
  EXPECT_THROW(session.add(abi::AddCounters{3, 0}), std::runtime_error);
  EXPECT_THROW(session.drop(abi::DropTwin{3}), std::runtime_error);
  EXPECT_THROW(session.add(abi::AddTally{abi::kMaxTallies}), std::runtime_error);
  EXPECT_THROW(session.add(abi::AddTally{0, "k", Outcome{abi::kOutcomeCount}}), std::runtime_error);
}

}  // namespace
}  // namespace ptxprobe::test
