// The host's half of --trace, with no GPU: the drain's threads copy, check, count, pack, checksum
// and write records of one address for each lane, from mirrors that are kept full.
//
//   ptxprobe-trace-speed table [FILE]
//     Rates by the count of threads, to /dev/null and to FILE, or else to a file in memory.
//   ptxprobe-trace-speed regular|sparse|scattered ROUNDS FILE
//     Fills the mirrors ROUNDS times. FILE, or stdout for "-", gets a trace for `ptxprobe report`.
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <iostream>
#include <stdexcept>
#include <thread>

#include "benchmarks/trace/synthetic_gpu.h"
#include "recording/stored_spec.h"
#include "recording/trace_writer.h"
#include "results/results.h"
#include "runtime/collector/collector.h"
#include "runtime/collector/drain.h"
#include "runtime/collector/router.h"
#include "support/output.h"

namespace ptxprobe {
namespace {

constexpr std::array<std::pair<std::string_view, Addresses>, 3> kAddresses = {
    {{"regular", Addresses::Regular},
     {"sparse", Addresses::Sparse},
     {"scattered", Addresses::Scattered}}};

struct ToTrace : collector::EventSink {
  explicit ToTrace(recording::TraceWriter& its_writer) : writer(its_writer) {}
  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return writer.open(1, origin);
  }
  recording::TraceWriter& writer;
};

struct Measured {
  double seconds = 0;
  double processor_seconds = 0;
  double records = 0;
  double ring_bytes = 0;
  double trace_bytes = 0;
};

Measured measure(SyntheticGpu& gpu, uint32_t rounds, uint32_t threads, const std::string& path) {
  Output file(path, "the trace");
  file.begin();
  recording::TraceWriter writer(1, [&](std::string_view bytes) { return file.write(bytes); });
  const std::vector<probes::SpecSource> sources = {{"-e", "{at: load, capture: [addr]}", true}};
  const probes::Spec spec = probes::load_specs(sources);
  trace::Spec stored = recording::stored_spec(sources, {}, spec);
  stored.number = 1;
  writer.define(stored);
  writer.begin({.writer = "ptxprobe-trace-speed"});

  ToTrace sink(writer);
  const auto ledger = std::make_shared<collector::Ledger>(probe_shapes(spec), sink);
  collector::TwinTables tables;
  tables.add(SyntheticGpu::site_table(), ledger);
  collector::SharedWords generations;
  collector::Router router({}, generations);
  collector::Drain drain(gpu.region(), SyntheticGpu::kLayout, tables, router,
                         {threads, [&] { return router.sibling(); }});

  const auto start = std::chrono::steady_clock::now();
  const std::clock_t processor_start = std::clock();
  {
    const std::jthread drainer([&](const std::stop_token& stop) { drain.run(stop); });
    gpu.run(rounds);
  }
  const Measured measured{
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
      static_cast<double>(std::clock() - processor_start) / CLOCKS_PER_SEC,
      static_cast<double>(gpu.records() * rounds),
      static_cast<double>((SyntheticGpu::kLayout.size() - SyntheticGpu::kLayout.mirrors()) *
                          rounds),
      static_cast<double>(writer.chunks().bytes_written())};

  if (const std::string error = file.close(); !error.empty()) throw std::runtime_error(error);
  if (drain.undecoded_bytes() != 0 ||
      collector::Collector().totals(*ledger).at(0).delivered != gpu.events() * rounds) {
    throw std::runtime_error("some records did not arrive");
  }
  return measured;
}

void print_heading(std::FILE* out) {
  fmt::print(out, "{:<10}{:>8}  {:<10}{:>12}{:>11}{:>12}{:>14}{:>7}\n", "addresses", "threads",
             "to", "M records/s", "ring GB/s", "trace GB/s", "bytes/record", "cores");
}

void print_row(std::FILE* out, std::string_view addresses, uint32_t threads, std::string_view to,
               const Measured& measured) {
  const double seconds = measured.seconds;
  fmt::print(out, "{:<10}{:>8}  {:<10}{:>12.1f}{:>11.2f}{:>12.2f}{:>14.1f}{:>7.2f}\n", addresses,
             threads, to, measured.records / seconds / 1e6, measured.ring_bytes / seconds / 1e9,
             measured.trace_bytes / seconds / 1e9, measured.trace_bytes / measured.records,
             measured.processor_seconds / seconds);
  std::fflush(out);
}

/// Each row is the median of three runs.
void print_table(const std::string& path) {
  const uint32_t most = collector::default_drain_threads();
  print_heading(stdout);
  for (const auto& [name, addresses] : kAddresses) {
    SyntheticGpu gpu(addresses);
    for (uint32_t threads = 1; threads < 2 * most; threads *= 2) {
      const uint32_t used = std::min(threads, most);
      for (const bool is_kept : {false, true}) {
        std::array<Measured, 3> runs;
        for (Measured& run : runs) {
          const Descriptor memory(memfd_create("trace", MFD_CLOEXEC));
          if (!memory) throw_errno("memfd_create");
          const std::string file =
              path.empty() ? fmt::format("/proc/self/fd/{}", memory.get()) : path;
          run = measure(gpu, 1 + used / 2, used, is_kept ? file : "/dev/null");
        }
        std::ranges::sort(runs, {}, &Measured::seconds);
        print_row(stdout, name, used, is_kept ? "file" : "/dev/null", runs[1]);
      }
    }
  }
}

/// False if `words` are no command.
bool execute(const std::vector<std::string>& words) {
  if (!words.empty() && words.size() <= 2 && words[0] == "table") {
    print_table(words.size() == 2 ? words[1] : "");
    return true;
  }
  for (const auto& [name, addresses] : kAddresses) {
    if (words.size() != 3 || words[0] != name || std::stoi(words[1]) < 1) continue;
    SyntheticGpu gpu(addresses);
    const uint32_t threads = collector::default_drain_threads();
    const Measured measured = measure(gpu, std::stoi(words[1]), threads, words[2]);
    print_heading(stderr);
    print_row(stderr, name, threads, "file", measured);
    return true;
  }
  return false;
}

}  // namespace
}  // namespace ptxprobe

int main(int argc, char** argv) try {
  if (ptxprobe::execute({argv + 1, argv + argc})) return 0;
  std::cerr << "usage: ptxprobe-trace-speed table [FILE]\n"
               "       ptxprobe-trace-speed regular|sparse|scattered ROUNDS FILE\n";
  return 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
