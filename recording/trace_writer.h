// Puts a run's definitions, records and host events in a trace, in an order that a reader can
// follow in one pass.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recording/format/payloads.h"
#include "runtime/collector/record.h"

namespace ptxprobe::recording {

/// Thread-safe. What cannot be written is counted, and never holds up the caller.
class TraceWriter {
 public:
  /// As trace::ChunkWriter.
  TraceWriter(uint64_t run, std::function<bool(std::string_view)> write)
      : chunks_(run, std::move(write)) {}

  /// Writes `run`, and the definitions that were held back until now. Nothing else may come before
  /// it.
  void begin(const trace::Run& run);
  void define(const trace::Spec& spec) { define(trace::Spec::kType, trace::encode(spec)); }
  void define(const trace::Rules& rules) { define(trace::Rules::kType, trace::encode(rules)); }
  /// Writes it and those that continue it, unless they have been written.
  void define(const abi::Stack& stack);
  /// Writes a second copy of each definition that has none, as all else is useless without them.
  void repeat_definitions();

  /// For the records of a spec that has been defined. It must not outlive this.
  std::unique_ptr<collector::RecordSink> open(uint32_t spec, const collector::Origin& origin);

  void add(trace::HostEntry entry);
  void flush_host_events();

  trace::ChunkWriter& chunks() { return chunks_; }

  uint64_t unwritten_events(uint32_t spec, uint32_t probe) const;
  uint64_t unwritten_host_events() const;

 private:
  class Sink;

  void define(trace::ChunkType type, std::string payload);
  /// The trace's number for the table's first emitter, or nothing if it could not be written.
  std::optional<uint32_t> define(uint32_t spec, const abi::SiteTable& table);
  void count_unwritten(uint32_t spec, uint32_t probe, uint64_t events);

  /// Needs the mutex.
  void write_host_events();

  trace::ChunkWriter chunks_;
  mutable std::mutex mutex_;
  bool has_begun_ = false;
  std::vector<std::pair<trace::ChunkType, std::string>> unrepeated_;
  /// By the checksum and size of their payloads: processes share equal tables.
  std::map<std::pair<uint64_t, size_t>, std::optional<uint32_t>> tables_;
  uint32_t next_emitter_ = 0;
  std::set<uint32_t> stacks_;  ///< Those that have been written.
  trace::Host host_;
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> unwritten_;  ///< By spec and probe.
  uint64_t unwritten_host_events_ = 0;
};

}  // namespace ptxprobe::recording
