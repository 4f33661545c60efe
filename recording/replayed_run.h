// Feeds one run's chunks to the gatherer, as the live run fed it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "recording/merger.h"
#include "recording/sequence_set.h"

namespace ptxprobe::recording {

class ReplayedRun {
 public:
  /// `name` is for messages. With `is_alone` no other run will add to its results, so snapshots and
  /// replaced specs are written as they come. `merger` must outlive it.
  ReplayedRun(Merger& merger, std::string name, bool is_alone)
      : merger_(merger), name_(std::move(name)), is_alone_(is_alone) {}

  /// A duplicate chunk is ignored, and one that makes no sense is counted. If a
  /// definition is missing, `search` is called to give define() the copies further on.
  void take(const trace::Chunk& chunk, const std::function<void()>& search);
  /// Takes only Run, Spec, Sites, Stack and Rules chunks, in any order.
  void define(const trace::Chunk& chunk);

  /// Flushes and ends them. More records open new ones.
  void close_sinks();

  const std::string& name() const { return name_; }
  /// Once all is read. Adds its launches to `results`, and leaves out specs that never ran.
  void finish(Results& results);
  std::vector<std::string> warnings() const;
  /// The run's own, and what the trace lacks.
  std::vector<std::string> gaps() const;

 private:
  struct Spec {
    MergedSpec& merged;
    SpecPart& part;
  };
  struct SiteTableEntry {
    uint32_t spec = 0;
    abi::SiteTable table;
    std::vector<collector::EmitterInfo> emitters;
  };
  using Search = std::function<void()>;

  void dispatch(const trace::Chunk& chunk, const Search& search);
  void add(const trace::Spec& stored);
  void add(trace::Sites sites, const Search& search);
  void add(trace::Stack stored, const Search& search);
  void add(trace::Host host, const Search& search);
  void add(const trace::Rules& stored);
  void add(trace::Summary summary, uint64_t sequence);
  void add_records(const trace::Chunk& chunk, const Search& search);
  void retire_if_ended(const Spec& spec);

  /// Throws trace::FormatError if there is none.
  const Spec& spec(uint32_t number, const Search& search);
  /// Replaces a stack that has only its number by the whole one, or by null if that is lost.
  void resolve(abi::Stack& stack, const Search& search);
  /// Null if no site table has that emitter.
  const SiteTableEntry* find_table(uint32_t emitter) const;
  collector::Origin origin_of(uint32_t pid, uint32_t device);
  collector::RecordSink& sink_for(uint32_t spec, uint32_t pid, uint32_t device);
  void add_launches(Results& results, const trace::Summary& summary) const;
  bool has_ended() const { return summary_ && summary_->occasion == trace::Occasion::End; }

  Merger& merger_;
  const std::string name_;
  const bool is_alone_;
  SequenceSet seen_;
  std::optional<trace::Run> run_;
  std::map<uint32_t, std::string> hosts_;  ///< By pid.
  std::map<uint32_t, Spec> specs_;
  std::map<uint32_t, abi::Stack> stacks_;      ///< By their numbers in the trace.
  std::set<uint32_t> fresh_specs_;             ///< Those with totals since the last summary.
  std::map<uint32_t, SiteTableEntry> tables_;  ///< By their first emitters.
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, std::unique_ptr<collector::RecordSink>> sinks_;
  std::optional<trace::Summary> summary_;  ///< The latest.
  uint64_t summary_sequence_ = 0;
  uint64_t unknown_parts_ = 0;  ///< Chunks and host events of a later version's kinds.
  uint64_t unusable_chunks_ = 0;
  std::string first_fault_;
};

}  // namespace ptxprobe::recording
