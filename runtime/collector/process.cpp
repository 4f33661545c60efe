#include "runtime/collector/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <span>
#include <stdexcept>
#include <string>
#include <thread>

#include "runtime/abi/layout.h"
#include "runtime/collector/drain.h"
#include "runtime/collector/router.h"

namespace ptxprobe::collector {
namespace {

void read_cells(int memory, uint64_t offset, std::span<uint64_t> cells) {
  // One call reads 2 GiB at most.
  for (std::span<std::byte> rest = std::as_writable_bytes(cells); !rest.empty();) {
    const ssize_t got = pread(memory, rest.data(), rest.size(), static_cast<off_t>(offset));
    if (got <= 0) throw std::runtime_error("they lie outside the shared memory");
    rest = rest.subspan(got);
    offset += got;
  }
}

/// The agent gives each of a twin's parts whole pages. If this fails, they stay until the process
/// ends.
void free_cells(int memory, uint64_t offset, uint64_t cells) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const uint64_t bytes = (cells * sizeof(uint64_t) + page - 1) / page * page;
  fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(bytes));
}

}  // namespace

/// One context's mirrors, and the threads that drain them.
class Process::Rings {
 public:
  Rings(Process& process, const abi::AddRings& rings, uint32_t threads)
      : region_(process.memory_.get(), rings.offset, rings.layout.size()),
        router_({process.pid_, rings.device}, process.collector_.generations_),
        drain_(region_.at(), rings.layout, process.tables_, router_,
               {threads, [this] { return router_.sibling(); }}),
        heartbeat_(std::in_place, process.collector_.heartbeats_, *region_.at<uint32_t>()),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void settle() { drain_.settle(); }

  /// Returns what went wrong, or nothing.
  std::string finish() {
    thread_.request_stop();
    thread_.join();
    if (!failure_.empty()) return "its events could not be read: " + failure_;
    if (shared(*region_.at<uint32_t>()).load() == abi::kSilencedHeartbeat) {
      return "its rings were damaged, probably by a kernel that writes out of bounds";
    }
    const uint64_t bytes = drain_.undecoded_bytes();
    if (bytes == 0) return {};
    return std::to_string(bytes) + " bytes of its records were damaged or cut short";
  }

 private:
  void run(const std::stop_token& stop) {
    try {
      drain_.run(stop);
    } catch (const std::exception& error) {
      failure_ = error.what();
      heartbeat_.reset();  // Or a blocked kernel would wait for ever.
    }
  }

  Mapping region_;
  Router router_;
  Drain drain_;
  std::optional<SharedWords::Member> heartbeat_;
  std::string failure_;
  std::jthread thread_;
};

Process::Process(Collector& collector, uint32_t pid, Descriptor memory)
    : collector_(collector),
      pid_(pid),
      memory_(std::move(memory)),
      header_mapping_(memory_.get(), 0, sizeof(abi::SessionHeader)),
      header_(*header_mapping_.at<abi::SessionHeader>()),
      heartbeat_(collector.heartbeats_, header_.heartbeat),
      generation_(collector.generations_, header_.generation) {
  const std::lock_guard lock(collector_.mutex_);
  collector_.processes_.insert(this);
  write_sample_rates();
}

Process::~Process() {
  const std::lock_guard lock(collector_.mutex_);
  collector_.processes_.erase(this);
}

TwinNumbers Process::add_twin(abi::SiteTable table, std::shared_ptr<Ledger> ledger,
                              Attribution attribution) {
  return tables_.add(std::move(table), std::move(ledger), std::move(attribution));
}

void Process::add(const abi::AddRings& rings, uint32_t threads) {
  rings_.push_back(std::make_unique<Rings>(*this, rings, threads));
}

void Process::add(const abi::AddCounters& counters) {
  if (tables_.find_part(counters.twin, counters.stack) == nullptr) {
    throw std::runtime_error("counters belong to an unknown twin");
  }
  const std::lock_guard lock(collector_.mutex_);
  counters_.emplace(counters.twin, counters);
}

void Process::add(abi::AddTally tally) {
  if (tally.slot >= abi::kMaxTallies ||
      static_cast<uint32_t>(tally.outcome) >= abi::kOutcomeCount) {
    throw std::runtime_error("a launch tally is out of range");
  }
  const std::lock_guard lock(collector_.mutex_);
  tallies_[tally.slot] = {tally.outcome, std::move(tally.kernel), std::move(tally.detail)};
}

std::vector<std::string> Process::add(abi::LongLaunches launches) {
  std::erase_if(launches.launches, [](const abi::LongLaunch& own) { return own.warps.empty(); });
  const std::lock_guard lock(collector_.mutex_);
  const uint32_t device = launches.device;
  long_launches_[device] = std::move(launches);
  return report_hangs(false);
}

std::vector<std::string> Process::report_hangs(bool is_ending) {
  std::vector<std::string> notices;
  for (const auto& [device, latest] : long_launches_) {
    for (const abi::LongLaunch& launch : latest.launches) try {
        const abi::WarpState& warp = launch.warps.front();
        const TwinPart* part = tables_.find_part(warp.twin, warp.stack);
        if (part == nullptr) continue;
        const TwinEntry& twin = *tables_.find_twin(warp.twin);
        const auto check =
            std::ranges::find(twin.table.checks, abi::Check::Hang, &abi::CheckTable::check);
        if (check == twin.table.checks.end() ||
            (!is_ending && launch.seconds < twin.ledger->probes_.at(check->probe).timeout))
          continue;
        const CheckRow row = hang_row({twin.table, *check, part->attribution}, launch);
        Totals& totals = totals_in(twin.ledger->totals_, *twin.ledger, device);
        if (totals.checks().at(check->probe).set_hang(launch.launch, row))
          notices.push_back("hang: " + row.site.location + " in " + row.site.kernel + ": " +
                            row.what + '.');
      } catch (const std::out_of_range&) {
        add_gap("the states of its warps were damaged");
      }
  }
  return notices;
}

void Process::drop(const abi::DropTwin& dropped) {
  const TwinEntry* twin = tables_.find_twin(dropped.twin);
  if (twin == nullptr) throw std::runtime_error("an unknown twin was dropped");
  if (!twin->table.emitters.empty())
    settle_rings();  // Its last records may still be in the mirrors.
  {
    const std::lock_guard lock(collector_.mutex_);
    for (auto& [device, latest] : long_launches_) {
      std::erase_if(latest.launches, [&](const abi::LongLaunch& own) {
        return own.warps.front().twin == dropped.twin;
      });
    }
    while (const auto counters = counters_.extract(dropped.twin)) {
      close_counters(*twin, counters.mapped());
      free_cells(memory_.get(), counters.mapped().offset, twin->table.cells.host_cells());
    }
  }
  const std::unique_ptr<TwinEntry> last_owner = tables_.remove(dropped.twin);
  if (!twin->table.emitters.empty())
    settle_rings();  // A damaged record may have named it meanwhile.
}

void Process::settle_rings() {
  for (const std::unique_ptr<Rings>& rings : rings_) rings->settle();
}

void Process::finish() {
  std::vector<std::string> problems;
  problems.reserve(rings_.size());
  for (const std::unique_ptr<Rings>& rings : rings_) problems.push_back(rings->finish());
  rings_.clear();

  const std::lock_guard lock(collector_.mutex_);
  collector_.processes_.erase(this);
  for (const std::string& problem : problems) {
    if (!problem.empty()) add_gap(problem);
  }
  for (const auto& [twin, counters] : counters_) close_counters(*tables_.find_twin(twin), counters);
  read_tallies(collector_.finished_);
  if (const uint64_t untallied = shared(header_.untallied).load()) {
    add_gap(std::to_string(untallied) + " of its launches ran unprobed and could not be named");
  }
  if (shared(header_.unflushed).load() != 0) {
    report_hangs(true);
    add_gap(
        "it ended with results still in GPU memory (a crash, a kill, a GPU fault, or ptxprobe "
        "standing still)");
  }
}

void Process::write_sample_rates() {
  for (uint32_t probe = 0; probe < abi::kMaxProbes; ++probe) {
    shared(header_.sample_rates[probe]).store(collector_.sample_rates_[probe]);
  }
}

void Process::read_tallies(Collected& collected) const {
  collected.untallied += shared(header_.untallied).load();
  for (const auto& [slot, kind] : tallies_) {
    const uint64_t launches = shared(header_.tallies[slot]).load();
    if (launches != 0) collected.launches[kind] += launches;
  }
}

void Process::read_running_counters(const Ledger& ledger, std::map<Origin, Totals>& totals) const {
  for (const auto& [number, counters] : counters_) {
    const TwinEntry& twin = *tables_.find_twin(number);
    // A row that is being written is no fault. Any other shows again when the twin ends.
    if (twin.ledger.get() == &ledger) read_counters(twin, counters, totals, false);
  }
}

std::string Process::read_counters(const TwinEntry& twin, const abi::AddCounters& counters,
                                   std::map<Origin, Totals>& totals, bool is_final) const try {
  std::vector<uint64_t> cells(twin.table.cells.host_cells());
  read_cells(memory_.get(), counters.offset, cells);
  Totals& its = totals_in(totals, *twin.ledger, counters.device);
  const TwinPart& part = *tables_.find_part(counters.twin, counters.stack);
  const uint64_t damaged = its.add(twin.table, cells, tables_.phases(), part.attribution, is_final);
  return damaged == 0 ? "" : std::to_string(damaged) + " rows were damaged or cut short";
} catch (const std::exception& error) {
  return error.what();
}

Totals& Process::totals_in(std::map<Origin, Totals>& totals, const Ledger& ledger,
                           uint32_t device) const {
  return totals.try_emplace({pid_, device}, ledger.probes_, places_).first->second;
}

void Process::close_counters(const TwinEntry& twin, const abi::AddCounters& counters) {
  const std::string problem = read_counters(twin, counters, twin.ledger->totals_, true);
  for (const CheckReports& check :
       totals_in(twin.ledger->totals_, *twin.ledger, counters.device).checks()) {
    for (const std::string& gap : check.gaps()) collector_.finished_.add_gap(gap);
  }
  if (problem.empty()) return;
  add_gap("the counters of " + twin.table.kernel + " could not all be read: " + problem);
}

void Process::add_gap(const std::string& what) {
  collector_.finished_.add_gap("process " + std::to_string(pid_) + ": " + what);
}

}  // namespace ptxprobe::collector
