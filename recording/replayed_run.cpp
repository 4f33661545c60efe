#include "recording/replayed_run.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "recording/format/little_endian.h"
#include "recording/format/record_unpacker.h"
#include "recording/stored_results.h"
#include "runtime/abi/site_table.h"
#include "support/text.h"

namespace ptxprobe::recording {
namespace {

using trace::ChunkType;
using trace::decode;
using trace::require;

/// Each may have a buffer, and a run may have had any number of processes.
constexpr size_t kMostOpenSinks = 64;

bool is_known(const abi::HostEvent& event) {
  return event.kind <= abi::HostKind::GraphLaunch && event.memory <= abi::MemoryKind::Managed &&
         event.source_memory <= abi::MemoryKind::Managed;
}

void fill(collector::Record& record, const trace::RecordUnpacker& from) {
  require(from.words().size() == record.source->word_count && !abi::is_end_mark(record.site()),
          "a record does not fit its site");
  record.lanes = from.lanes();
  record.warp = from.place().warp;
  record.launch = from.place().launch;
  record.block = from.place().block;
  record.phase = from.phase();
  auto column = record.columns.begin();
  for (const trace::PackedWord& word : from.words()) *column++ = {word.first, word.step, word.raw};
}

}  // namespace

void ReplayedRun::take(const trace::Chunk& chunk, const Search& search) try {
  if (!seen_.insert(chunk.sequence)) return;
  if (!run_ && chunk.type != ChunkType::Run) search();
  dispatch(chunk, search);
} catch (const trace::FormatError& error) {
  if (unusable_chunks_++ == 0) first_fault_ = error.what();
}

void ReplayedRun::define(const trace::Chunk& chunk) try {
  if (chunk.type == ChunkType::Run || chunk.type == ChunkType::Spec ||
      chunk.type == ChunkType::Sites || chunk.type == ChunkType::Stack ||
      chunk.type == ChunkType::Rules) {
    dispatch(chunk, [] {});
  }
} catch (const trace::FormatError&) {
  return;  // take() counts it when the reader gets there.
}

void ReplayedRun::dispatch(const trace::Chunk& chunk, const Search& search) {
  switch (chunk.type) {
    case ChunkType::Run: run_ = decode<trace::Run>(chunk.payload); return;
    case ChunkType::Spec: return add(decode<trace::Spec>(chunk.payload));
    case ChunkType::Sites: return add(decode<trace::Sites>(chunk.payload), search);
    case ChunkType::Records: return add_records(chunk, search);
    case ChunkType::Host: return add(decode<trace::Host>(chunk.payload), search);
    case ChunkType::Stack: return add(decode<trace::Stack>(chunk.payload), search);
    case ChunkType::Rules: return add(decode<trace::Rules>(chunk.payload));
    case ChunkType::Summary: return add(decode<trace::Summary>(chunk.payload), chunk.sequence);
    case ChunkType::Totals: {
      auto totals = decode<trace::Totals>(chunk.payload);
      const Spec& its = spec(totals.spec, search);
      fresh_specs_.insert(totals.spec);
      its.part.add(std::move(totals));
      return retire_if_ended(its);
    }
    case ChunkType::Rows: {
      auto rows = decode<trace::Rows>(chunk.payload);
      const Spec& its = spec(rows.spec, search);
      for (trace::Row& row : rows.rows) resolve(row.stack, search);
      for (trace::Finding& finding : rows.findings) resolve(finding.stack, search);
      collector::Origin origin;
      if (rows.origin) origin = origin_of(rows.origin->first, rows.origin->second);
      its.part.add(std::move(rows), std::move(origin));
      return retire_if_ended(its);
    }
  }
  ++unknown_parts_;
}

void ReplayedRun::add(const trace::Spec& stored) {
  if (specs_.contains(stored.number)) return;
  std::vector<const MergedSpec*> taken;
  taken.reserve(specs_.size());
  for (const auto& [number, each] : specs_) taken.push_back(&each.merged);
  MergedSpec& merged = merger_.spec_for(stored, taken);
  specs_.emplace(stored.number, Spec{merged, merged.join()});
}

void ReplayedRun::add(trace::Sites sites, const Search& search) {
  const Spec& its = spec(sites.spec, search);
  for (abi::Emitter& emitter : sites.table.emitters) resolve(emitter.site.stack, search);
  const uint32_t first = sites.first_emitter;
  if (tables_.contains(first)) return;
  check_sites(sites.table, its.merged.spec());
  const auto next = tables_.upper_bound(first);
  const uint32_t room = (next != tables_.end() ? next->first : UINT32_MAX) - first;
  const size_t count = sites.table.emitters.size();
  require(count != 0 && count <= room && find_table(first) == nullptr, "site tables overlap");
  its.part.note_sites(sites.table);
  SiteTableEntry& entry =
      tables_.emplace(first, SiteTableEntry{sites.spec, std::move(sites.table)}).first->second;
  for (const abi::Emitter& emitter : entry.table.emitters) {
    entry.emitters.push_back({static_cast<uint32_t>(first + entry.emitters.size()),
                              static_cast<uint32_t>(collector::word_count(emitter.captures)),
                              &entry.table, &emitter});
  }
}

void ReplayedRun::add_records(const trace::Chunk& chunk, const Search& search) {
  trace::RecordUnpacker records(chunk);
  const Spec& its = spec(records.spec(), search);
  require(!its.merged.is_written, "records come after the end of their spec");
  collector::RecordSink& sink = sink_for(records.spec(), records.pid(), records.device());
  collector::Record record;
  const SiteTableEntry* entry = nullptr;
  bool lacks_a_table = false;
  while (records.next()) {
    const uint32_t emitter = records.emitter();
    if (entry == nullptr || emitter - entry->emitters.front().number >= entry->emitters.size()) {
      if (find_table(emitter) == nullptr) search();
      entry = find_table(emitter);
    }
    if (entry == nullptr || entry->spec != records.spec()) {
      lacks_a_table = true;
      continue;
    }
    record.source = &entry->emitters[emitter - entry->emitters.front().number];
    fill(record, records);
    its.part.count_events(record.site().probe, std::popcount(record.lanes));
    sink.take(record);
  }
  require(!lacks_a_table, "the site table of some records is missing");
}

void ReplayedRun::add(trace::Stack stored, const Search& search) {
  constexpr size_t kMostLinks = 1024;  // Freeing a longer chain could overflow ptxprobe's stack.
  resolve(stored.stack.outer, search);
  const uint32_t number = stored.stack.number;
  if (stacks_.contains(number)) return;
  size_t links = 0;
  for (const abi::CallStack* part = &stored.stack; part != nullptr; part = part->outer.get())
    ++links;
  require(links <= kMostLinks, "a stack is too deep");
  stacks_[number] = merger_.gatherer().stacks().intern(std::move(stored.stack));
}

void ReplayedRun::resolve(abi::Stack& stack, const Search& search) {
  if (!stack) return;
  if (!stacks_.contains(stack->number)) search();
  const auto found = stacks_.find(stack->number);
  stack = found != stacks_.end() ? found->second : nullptr;
}

void ReplayedRun::add(trace::Host host, const Search& search) {
  for (trace::HostEntry& entry : host.entries) {
    if (entry.event) resolve(entry.event->stack, search);
    if (entry.measurement) resolve(entry.measurement->stack, search);
    if ((entry.event && !is_known(*entry.event)) ||
        (entry.measurement && entry.measurement->kind > abi::MeasurementKind::Paging)) {
      ++unknown_parts_;
    } else {
      const collector::Origin origin = origin_of(entry.pid, entry.device);
      if (entry.event) merger_.gatherer().add_host_event(origin, *entry.event);
      if (entry.clock) merger_.gatherer().add_clock(origin, *entry.clock);
      if (entry.measurement) merger_.gatherer().add_measurement(origin, *entry.measurement);
    }
  }
}

void ReplayedRun::add(const trace::Rules& stored) {
  RuleSet rules{.own_probes = stored.own_probes};
  for (const trace::Source& source : stored.sources)
    rules.sources.push_back({source.name, source.text});
  merger_.gatherer().set_rules(std::move(rules));
}

void ReplayedRun::add(trace::Summary summary, uint64_t sequence) {
  std::vector<MergedSpec*> fresh;
  fresh.reserve(fresh_specs_.size());
  for (const uint32_t number : fresh_specs_) fresh.push_back(&specs_.at(number).merged);
  fresh_specs_.clear();
  if (summary_ && sequence < summary_sequence_) return;
  summary_ = std::move(summary);
  summary_sequence_ = sequence;
  if (has_ended()) {
    close_sinks();
    if (seen_.missing() == 0) tables_.clear();
  } else if (is_alone_ && summary_->occasion == trace::Occasion::Snapshot) {
    for (const auto& [key, sink] : sinks_) sink->flush();
    Results so_far{.gaps = summary_->gaps, .seconds = summary_->seconds};
    add_launches(so_far, *summary_);
    merger_.write_snapshot(fresh, std::move(so_far));
  }
}

void ReplayedRun::retire_if_ended(const Spec& spec) {
  if (!is_alone_ || spec.merged.is_written || spec.merged.is_shared()) return;
  if (!spec.part.is_replaced() || !spec.part.is_final()) return;
  close_sinks();
  merger_.retire(spec.merged);
}

const ReplayedRun::Spec& ReplayedRun::spec(uint32_t number, const Search& search) {
  if (!specs_.contains(number)) search();
  require(specs_.contains(number), "their spec is missing");
  return specs_.at(number);
}

const ReplayedRun::SiteTableEntry* ReplayedRun::find_table(uint32_t emitter) const {
  const auto after = tables_.upper_bound(emitter);
  if (after == tables_.begin()) return nullptr;
  const auto& [first, entry] = *std::prev(after);
  return emitter - first < entry.emitters.size() ? &entry : nullptr;
}

collector::Origin ReplayedRun::origin_of(uint32_t pid, uint32_t device) {
  const auto [host, is_new] = hosts_.try_emplace(pid);
  if (is_new) host->second = merger_.name_host(run_ ? run_->host : "unknown", pid);
  return {pid, device, host->second};
}

collector::RecordSink& ReplayedRun::sink_for(uint32_t spec, uint32_t pid, uint32_t device) {
  const std::tuple key(spec, pid, device);
  if (!sinks_.contains(key)) {
    if (sinks_.size() == kMostOpenSinks) close_sinks();
    sinks_.emplace(key, specs_.at(spec).merged.events().open(origin_of(pid, device)));
  }
  return *sinks_.at(key);
}

void ReplayedRun::close_sinks() {
  for (const auto& [key, sink] : sinks_) {
    sink->flush();
    sink->forget();
  }
  sinks_.clear();
}

void ReplayedRun::add_launches(Results& results, const trace::Summary& summary) const {
  add_summary(results, summary, [&](uint32_t number) {
    return specs_.contains(number) ? specs_.at(number).merged.number() : number;
  });
}

void ReplayedRun::finish(Results& results) {
  if (summary_) add_launches(results, *summary_);
  for (const auto& [number, spec] : specs_) {
    if (has_ended() && std::ranges::count(summary_->specs, number) == 0) {
      spec.merged.leave_out(spec.part);
    }
  }
}

std::vector<std::string> ReplayedRun::warnings() const {
  std::vector<std::string> warnings;
  // Those of a snapshot take events that are on their way for lost.
  if (summary_ && summary_->occasion != trace::Occasion::Snapshot) warnings = summary_->warnings;
  if (unknown_parts_ != 0) {
    warnings.push_back(fmt::format("the trace has {} that only a later ptxprobe can show",
                                   counted(unknown_parts_, "part")));
  }
  return warnings;
}

std::vector<std::string> ReplayedRun::gaps() const {
  std::vector<std::string> gaps;
  if (summary_) gaps = summary_->gaps;
  if (const uint64_t missing = seen_.missing()) {
    gaps.push_back(fmt::format("the trace lacks {}", counted(missing, "chunk")));
  }
  if (unusable_chunks_ != 0) {
    gaps.push_back(fmt::format("{} of the trace could not be used: {}",
                               counted(unusable_chunks_, "chunk"), first_fault_));
  }
  if (!has_ended()) {
    gaps.push_back(
        "the trace stops before the end of its run (ptxprobe was killed or still runs, or the file "
        "was cut), so " +
        (summary_ ? fmt::format("launches are counted up to {:.1f} s", summary_->seconds)
                  : "launches are not counted"));
  }
  for (const auto& [number, spec] : specs_) {
    const bool never_ran = has_ended() && std::ranges::count(summary_->specs, number) == 0;
    if (never_ran || spec.part.is_final()) continue;
    const char* state = spec.part.batches() == nullptr ? "missing"
                        : spec.part.is_whole()         ? "from before its end"
                                                       : "incomplete";
    gaps.push_back(
        fmt::format("the aggregates and losses of spec {} are {}", spec.merged.number(), state));
  }
  return gaps;
}

}  // namespace ptxprobe::recording
