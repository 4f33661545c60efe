// The site tables of one process's twins, and the numbers by which records and messages name them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/abi/site_table.h"
#include "runtime/collector/phase_paths.h"
#include "runtime/collector/row_table.h"

namespace ptxprobe::collector {

class Ledger;

/// What the records with one emitter number mean.
struct EmitterInfo {
  uint32_t number = 0;
  uint32_t word_count = 0;  ///< Of all its captures.
  const abi::SiteTable* table = nullptr;
  const abi::Emitter* emitter = nullptr;
  Ledger* ledger = nullptr;
  std::vector<uint32_t> phase_columns;  ///< Set only for the decoder.
  // Counts of emitters from this one on, which lie next to it in memory: all those of its twin and
  // probe that follow without a gap, and those of them for which has_one_word() holds likewise.
  uint32_t run = 1;
  uint32_t one_word_run = 0;

  bool has_one_word() const { return word_count == 1 && phase_columns.empty(); }
};

struct TwinNumbers {
  uint32_t twin = 0;
  uint32_t first_emitter = 0;
};

/// The launches of a twin from one stack.
struct TwinPart {
  Attribution attribution;
  abi::SiteTable table;  ///< If the twin has emitters: the twin's, less its groups, for this stack.
  std::vector<EmitterInfo> emitters;
};

struct TwinEntry {
  abi::SiteTable table;
  std::shared_ptr<Ledger> ledger;      ///< Of the spec that made the twin.
  std::map<uint32_t, TwinPart> parts;  ///< By the number of the stack. Only TwinTables reads it.
};

/// Thread-safe. What it hands out lives as long as its twin's entry. No number is used twice, so a
/// stray record is never taken for a later twin's.
class TwinTables {
 public:
  /// Throws std::invalid_argument if an emitter captures more words than a record holds, and
  /// std::length_error if the numbers have run out. `attribution` is that of launches with no
  /// stack.
  TwinNumbers add(abi::SiteTable table, std::shared_ptr<Ledger> ledger = {},
                  Attribution attribution = {});
  /// Adds the part for a stack, unless there is one, and returns its first emitter. Also throws
  /// std::out_of_range if there is no such twin.
  uint32_t split(uint32_t twin, uint32_t stack, Attribution attribution);

  /// Null if there is none.
  const TwinEntry* find_twin(uint32_t twin) const;
  const TwinPart* find_part(uint32_t twin, uint32_t stack) const;
  const EmitterInfo* find_emitter(uint32_t number) const;

  /// Hands the entry over to the caller. Throws std::out_of_range if there is none.
  std::unique_ptr<TwinEntry> remove(uint32_t twin);

  PhasePaths& phases() { return phases_; }
  const PhasePaths& phases() const { return phases_; }

 private:
  /// Needs the mutex.
  uint32_t add_part(TwinEntry& twin, uint32_t stack, Attribution attribution);

  PhasePaths phases_;
  mutable std::mutex mutex_;
  TwinNumbers next_;
  std::map<uint32_t, std::unique_ptr<TwinEntry>> twins_;
  std::map<uint32_t, const EmitterInfo*> emitters_;
};

}  // namespace ptxprobe::collector
