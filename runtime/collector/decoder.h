// From the bytes of a ring to records. The probed program can overwrite a ring, so nothing in one
// is trusted.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/collector/bundle_reader.h"
#include "runtime/collector/record.h"
#include "runtime/collector/twin_tables.h"

namespace ptxprobe::collector {

/// One thread at a time. `tables` and `sink` must outlive it.
class Decoder {
 public:
  Decoder(const TwinTables& tables, RecordSink& sink) : tables_(tables), sink_(sink) {}

  /// Hands over each whole record in `words`, and returns what is left: the start of the next one.
  /// After an invalid record, it carries on from the next header that makes sense.
  std::span<const uint64_t> decode(std::span<const uint64_t> words);

  /// After this, twins that have left the tables may be freed.
  void forget();

  /// How much it has had to skip.
  uint64_t damaged_bytes() const { return damaged_bytes_; }

 private:
  static constexpr uint32_t kKnownEmitters = 1U << 14;
  static constexpr size_t kMostInBatch = 128;

  const EmitterInfo* find_emitter(uint32_t number);
  std::string_view find_phase();
  void take_record(const abi::RecordHeader& header, const EmitterInfo& source,
                   const uint64_t* payload);
  /// `words` begin with a valid bundle, whose header is `model`. Takes it and some that are like
  /// it, for as long as they are of the usual case, and returns how many words those were.
  size_t take_regular_bundles(abi::RecordHeader model, const EmitterInfo& first,
                              std::span<const uint64_t> words);
  void take_bundle(const abi::RecordHeader& header, const EmitterInfo& first,
                   const uint64_t* payload);
  /// Makes room in the batch for so many records that are like those of `source`.
  void prepare_batch(const EmitterInfo& source, size_t records);
  void start_run(const abi::RecordHeader& header, const EmitterInfo& first, uint32_t lanes);
  void add_to_run(const LaneWords& word);
  void deliver_batch();
  /// Its columns are set.
  void deliver(const abi::RecordHeader& header, const EmitterInfo& source, uint32_t lanes);

  const TwinTables& tables_;
  RecordSink& sink_;
  /// By the low bits of their numbers; saves taking the tables' lock.
  std::vector<const EmitterInfo*> known_ = std::vector<const EmitterInfo*>(kKnownEmitters);
  Record record_;
  std::array<RecordRun, kMostInBatch> runs_;  ///< The batch.
  std::array<LaneWords, kMostInBatch> run_words_;
  size_t run_count_ = 0;
  size_t batched_ = 0;                 ///< Records, and so words.
  BundleReader bundle_{kMostInBatch};  ///< The batch may point into it.
  uint64_t phase_word_ = 0;            ///< The latest that was looked up, and its path.
  std::string_view phase_;
  uint64_t damaged_bytes_ = 0;
};

}  // namespace ptxprobe::collector
