// From one context's drain to the specs that its records belong to.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include "runtime/collector/ledger.h"

namespace ptxprobe::collector {

/// Takes one context's records to their ledgers' sinks, counting them and cutting them to the
/// limits: the GPU applies a limit to each context on its own, and this applies it to the run.
class alignas(kUnsharedAlignment) Router : public RecordSink {
 public:
  /// `generations` advance when a probe reaches its limit.
  Router(Origin origin, SharedWords& generations)
      : origin_(std::move(origin)), generations_(generations) {}
  ~Router() override { publish(); }

  /// Another of the same context. Thread-safe.
  std::unique_ptr<Router> sibling() const {
    return std::make_unique<Router>(origin_, generations_);
  }

  void take(const Record& record) override;
  void take_batch(std::span<const RecordRun> runs) override;
  void flush() override;
  void forget() override;

 private:
  void switch_to(Ledger* ledger);
  /// That of the latest ledger.
  RecordSink& sink();
  /// Counts `events` more for the latest ledger, and returns how many of them are within the limit.
  uint32_t admit(uint32_t probe, uint32_t events);
  void publish();

  const Origin origin_;
  SharedWords& generations_;
  std::map<const Ledger*, std::unique_ptr<RecordSink>> sinks_;
  Ledger* latest_ledger_ = nullptr;
  RecordSink* latest_sink_ = nullptr;  ///< That ledger's, once it has been needed.
  /// A contended atomic add costs more than writing the record. So events of probes with no limit
  /// are counted here, and added to the ledger in batches.
  std::array<uint32_t, abi::kMaxProbes> pending_ = {};
  uint32_t all_pending_ = 0;
};

}  // namespace ptxprobe::collector
