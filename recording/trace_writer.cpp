#include "recording/trace_writer.h"

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>

#include "recording/format/record_packer.h"

namespace ptxprobe::recording {
namespace {

constexpr size_t kHostEntriesInChunk = 512;

}  // namespace

/// The drain waits for take(), so that only packs the record: no lock, no look-up while records
/// come from one twin, and nothing per lane.
class alignas(collector::kUnsharedAlignment) TraceWriter::Sink : public collector::RecordSink {
 public:
  Sink(TraceWriter& writer, uint32_t spec, const collector::Origin& origin)
      : writer_(writer), spec_(spec), packer_(spec, origin.pid, origin.device) {}

  void take(const collector::Record& record) override {
    const collector::EmitterInfo& source = *record.source;
    if (source.table != table_) switch_table(source);
    const uint32_t probe = record.site().probe;
    const uint32_t events = collector::count_lanes(record.lanes);
    if (!shift_) return writer_.count_unwritten(spec_, probe, events);
    held_[probe] += events;
    packer_.add(source.number + *shift_, record.lanes, {record.launch, record.block, record.warp},
                std::span(record.columns.data(), source.word_count), record.phase);
    if (packer_.is_full()) flush();
  }

  [[gnu::flatten]] void take_batch(std::span<const collector::RecordRun> runs) override {
    const collector::EmitterInfo& first = *runs.front().source;
    if (first.table != table_) switch_table(first);
    if (!shift_) return RecordSink::take_batch(runs);
    const uint32_t shift = *shift_;
    uint32_t& held = held_[runs.front().site().probe];
    for (const collector::RecordRun& run : runs) {
      held += run.events();
      packer_.add_run(run.source->number + shift, run.lanes, {run.launch, run.block, run.warp},
                      run.words);
      if (packer_.is_full()) flush();
    }
  }

  void flush() override {
    if (packer_.is_empty()) return;
    writer_.flush_host_events();  // An allocation comes before the records that point into it.
    if (!writer_.chunks_.write_in_place(trace::ChunkType::Records, packer_.take_chunk())) {
      for (uint32_t probe = 0; probe < held_.size(); ++probe) {
        if (held_[probe] != 0) writer_.count_unwritten(spec_, probe, held_[probe]);
      }
    }
    held_ = {};
  }

  void forget() override {
    shifts_.clear();
    table_ = nullptr;
  }

 private:
  void switch_table(const collector::EmitterInfo& source) {
    table_ = source.table;
    const auto [entry, is_new] = shifts_.try_emplace(table_);
    if (const auto first = is_new ? writer_.define(spec_, *table_) : std::nullopt) {
      const auto index = static_cast<uint32_t>(source.emitter - table_->emitters.data());
      entry->second = *first + index - source.number;
    }
    shift_ = entry->second;
  }

  TraceWriter& writer_;
  const uint32_t spec_;
  trace::RecordPacker packer_;
  std::array<uint32_t, abi::kMaxProbes> held_ = {};  ///< Events in the packer.
  /// What turns the process's emitter numbers into the trace's, modulo 2^32.
  std::unordered_map<const abi::SiteTable*, std::optional<uint32_t>> shifts_;
  const abi::SiteTable* table_ = nullptr;  ///< Of the latest record.
  std::optional<uint32_t> shift_;
};

void TraceWriter::begin(const trace::Run& run) {
  const std::lock_guard lock(mutex_);
  has_begun_ = true;
  unrepeated_.emplace(unrepeated_.begin(), trace::Run::kType, trace::encode(run));
  for (const auto& [type, payload] : unrepeated_) chunks_.write(type, payload);
}

void TraceWriter::define(trace::ChunkType type, std::string payload) {
  const std::lock_guard lock(mutex_);
  if (has_begun_) chunks_.write(type, payload);
  unrepeated_.emplace_back(type, std::move(payload));
}

void TraceWriter::define(const abi::Stack& stack) {
  if (!stack) return;
  define(stack->outer);
  const std::lock_guard lock(mutex_);
  if (!stacks_.insert(stack->number).second) return;
  const auto& [type, payload] =
      unrepeated_.emplace_back(trace::Stack::kType, trace::encode(trace::Stack{*stack}));
  chunks_.write(type, payload);
}

std::optional<uint32_t> TraceWriter::define(uint32_t spec, const abi::SiteTable& table) {
  for (const abi::Emitter& emitter : table.emitters) define(emitter.site.stack);
  trace::Sites sites{0, spec, {table.kernel, table.probes, table.sites, table.emitters}};
  const std::string unnumbered = trace::encode(sites);
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] =
      tables_.try_emplace({trace::checksum(unnumbered), unnumbered.size()});
  if (is_new && table.emitters.size() <= UINT32_MAX - next_emitter_) {
    sites.first_emitter = next_emitter_;
    std::string payload = trace::encode(sites);
    if (chunks_.write(trace::Sites::kType, payload)) {
      entry->second = next_emitter_;
      next_emitter_ += table.emitters.size();
      unrepeated_.emplace_back(trace::Sites::kType, std::move(payload));
    }
  }
  return entry->second;
}

void TraceWriter::repeat_definitions() {
  const std::lock_guard lock(mutex_);
  for (const auto& [type, payload] : unrepeated_) chunks_.write(type, payload);
  unrepeated_.clear();
}

std::unique_ptr<collector::RecordSink> TraceWriter::open(uint32_t spec,
                                                         const collector::Origin& origin) {
  return std::make_unique<Sink>(*this, spec, origin);
}

void TraceWriter::add(trace::HostEntry entry) {
  if (entry.event) define(entry.event->stack);
  if (entry.measurement) define(entry.measurement->stack);
  const std::lock_guard lock(mutex_);
  host_.entries.push_back(std::move(entry));
  if (host_.entries.size() == kHostEntriesInChunk) write_host_events();
}

void TraceWriter::flush_host_events() {
  const std::lock_guard lock(mutex_);
  if (!host_.entries.empty()) write_host_events();
}

void TraceWriter::write_host_events() {
  if (!chunks_.write(trace::Host::kType, trace::encode(host_))) {
    unwritten_host_events_ += std::ranges::count_if(
        host_.entries,
        [](const trace::HostEntry& entry) { return entry.event || entry.measurement; });
  }
  host_.entries.clear();
}

void TraceWriter::count_unwritten(uint32_t spec, uint32_t probe, uint64_t events) {
  const std::lock_guard lock(mutex_);
  unwritten_[{spec, probe}] += events;
}

uint64_t TraceWriter::unwritten_events(uint32_t spec, uint32_t probe) const {
  const std::lock_guard lock(mutex_);
  const auto found = unwritten_.find({spec, probe});
  return found != unwritten_.end() ? found->second : 0;
}

uint64_t TraceWriter::unwritten_host_events() const {
  const std::lock_guard lock(mutex_);
  return unwritten_host_events_;
}

}  // namespace ptxprobe::recording
