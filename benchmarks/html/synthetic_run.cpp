#include "benchmarks/html/synthetic_run.h"

#include <algorithm>
#include <array>
#include <functional>
#include <queue>
#include <random>

#include "results/gatherer.h"

namespace ptxprobe::benchmark {
namespace {

using abi::HostKind;

constexpr uint32_t kSms = 132;
constexpr uint32_t kBlocksOnSm = 2;
constexpr uint32_t kBlocks = 512;
constexpr uint32_t kBlockWarps = 8;
constexpr uint64_t kBufferBytes = uint64_t{16} << 20;
constexpr uint64_t kBuffers[] = {0x7F10'0000'0000, 0x7F24'0000'0000, 0x7F24'8000'0000};
constexpr const char* kKernels[] = {"gather", "scale<float>", "reduce_rows"};
constexpr const char* kSpec = R"(probes:
  - {name: warps, at: warp.exit, capture: {start: time, end: time, sm: sm}}
  - {name: accesses, at: memory, capture: [addr, time]})";

enum Emitter { kExit, kLoad, kGather, kStore };

abi::SiteTable table_of(const char* kernel) {
  const abi::Capture word{.words = {abi::WordType::Unsigned}};
  return {.kernel = kernel,
          .emitters = {{{.probe = 0, .opcode = "ret", .ptx_line = 90}, {word, word, word}},
                       {{.probe = 1, .opcode = "ld.global", .ptx_line = 20}, {word, word}},
                       {{.probe = 1, .opcode = "ld.global", .ptx_line = 30}, {word, word}},
                       {{.probe = 1, .opcode = "st.global", .ptx_line = 40}, {word, word}}}};
}

class Run {
 public:
  Run(collector::RecordSink& sink, Gatherer& host, uint32_t accesses)
      : sink_(sink), host_(host), accesses_(accesses) {
    for (size_t i = 0; i < twins_.size(); ++i) {
      twins_[i] = tables_.find_part(tables_.add(table_of(kKernels[i])).twin, 0);
    }
    host_.add_clock(origin_, {.error = 2000});
    for (const uint64_t address : kBuffers) {
      call({.kind = HostKind::Allocate,
            .name = "cuMemAlloc",
            .bytes = kBufferBytes,
            .address = address,
            .memory = abi::MemoryKind::Device},
           40'000);
    }
  }

  /// A copy and a launch, in a phase.
  void step() {
    const uint64_t begin = now_;
    const std::string phase = "step " + std::to_string(record_.launch % 8);
    call({.kind = HostKind::Copy,
          .stream = 1,
          .gpu_begin = now_ + 2000,
          .gpu_end = now_ + 22'000,
          .name = "cuMemcpyHtoD",
          .phase = phase,
          .bytes = 1 << 20,
          .memory = abi::MemoryKind::Device,
          .source_memory = abi::MemoryKind::Pinned},
         24'000);
    const uint64_t end = run_blocks(now_ + 6000);
    call({.stream = 1,
          .gpu_begin = now_ + 5000,
          .gpu_end = end,
          .name = kKernels[kernel()],
          .phase = phase,
          .grid = {kBlocks, 1, 1},
          .block = {32 * kBlockWarps, 1, 1},
          .was_probed = true},
         4000);
    call({.kind = HostKind::Wait, .name = "cuStreamSynchronize", .phase = phase},
         end + 2000 - now_);
    host_.add_host_event(
        origin_,
        {.kind = HostKind::Phase, .begin = begin, .end = now_, .name = phase, .phase = phase});
    ++record_.launch;
  }

 private:
  uint32_t kernel() const { return record_.launch % std::size(kKernels); }

  void call(abi::HostEvent event, uint64_t length) {
    event.begin = now_;
    event.end = now_ += length;
    event.launch = record_.launch;
    host_.add_host_event(origin_, event);
  }

  /// Each block takes the place that is free first. Returns when the last ends.
  uint64_t run_blocks(uint64_t start) {
    using Place = std::pair<uint64_t, uint32_t>;
    std::priority_queue<Place, std::vector<Place>, std::greater<>> places;
    for (uint32_t i = 0; i < kSms * kBlocksOnSm; ++i) places.emplace(start + 10 * i, i % kSms);
    uint64_t last = start;
    for (uint32_t block = 0; block < kBlocks; ++block) {
      const auto [begin, sm] = places.top();
      places.pop();
      const uint64_t length = 30'000 + random_() % 20'000;
      record_.block = {block, 0, 0};
      for (record_.warp = 0; record_.warp < kBlockWarps; ++record_.warp) {
        run_warp(begin, length - random_() % 8000, sm);
      }
      places.emplace(begin + length, sm);
      last = std::max(last, begin + length);
    }
    return last;
  }

  void run_warp(uint64_t begin, uint64_t length, uint32_t sm) {
    const uint64_t warp = record_.block[0] * kBlockWarps + record_.warp;
    std::array<uint64_t, 32> scattered;
    for (uint32_t i = 0; i < accesses_; ++i) {
      const Emitter emitter = i % 4 == 1 ? kGather : i % 4 == 3 ? kStore : kLoad;
      const uint64_t buffer = kBuffers[emitter - kLoad];
      record_.columns[0] = {buffer + warp * (kBufferBytes / kBlocks / kBlockWarps) + 128 * i, 4};
      if (emitter == kGather) {
        for (uint64_t& address : scattered) address = buffer + random_() % kBufferBytes;
        record_.columns[0] = {.raw = scattered.data()};
      }
      record_.columns[1] = {begin + length * i / accesses_};
      emit(emitter, UINT32_MAX);
    }
    record_.columns[0] = {begin};
    record_.columns[1] = {begin + length};
    record_.columns[2] = {sm};
    emit(kExit, 1);
  }

  void emit(Emitter emitter, uint32_t lanes) {
    record_.source = &twins_[kernel()]->emitters[emitter];
    record_.lanes = lanes;
    sink_.take(record_);
  }

  collector::RecordSink& sink_;
  Gatherer& host_;
  const uint32_t accesses_;
  const collector::Origin origin_{.pid = 1};
  collector::TwinTables tables_;
  std::array<const collector::TwinPart*, std::size(kKernels)> twins_ = {};
  collector::Record record_;
  std::minstd_rand random_;
  uint64_t now_ = 1'700'000'000'000'000'000;
};

}  // namespace

uint64_t feed_synthetic_run(Format& format, uint64_t events, uint32_t accesses) {
  const probes::Spec spec = probes::load_specs({{"synthetic", kSpec}});
  Gatherer gatherer({&format});
  const auto spec_events = gatherer.add_spec(spec, 1);
  const auto sink = spec_events->open({.pid = 1});
  const uint64_t in_launch = uint64_t{kBlocks} * kBlockWarps * (1 + 32 * accesses);
  const uint64_t launches = (events + in_launch - 1) / in_launch;
  Run run(*sink, gatherer, accesses);
  for (uint64_t launch = 0; launch < launches; ++launch) run.step();
  sink->flush();

  const uint64_t warps = launches * kBlocks * kBlockWarps;
  const uint64_t all = launches * in_launch;
  const SpecResults counts{
      .sources = {"synthetic"},
      .probes = {
          {.name = "warps", .sites = 3, .delivered = warps, .probe = &spec.probes[0]},
          {.name = "accesses", .sites = 9, .delivered = all - warps, .probe = &spec.probes[1]}}};
  Results results{.specs = {counts}, .launches_probed = launches};
  gatherer.finish(results);
  return all;
}

}  // namespace ptxprobe::benchmark
