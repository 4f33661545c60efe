// What the files of this folder share, as they translate actions to LLVM IR.
#pragma once

#include <map>
#include <span>
#include <string>

#include "injector/lower/probe_compiler.h"
#include "injector/lower/warp_builder.h"

namespace ptxprobe::injector {

/// Translates one action's expressions. It reuses what it has computed, so each use must be
/// dominated by the earlier ones.
///
/// Only calls of the user's code have side effects. So `&&`, `||` and `?:` need no branch to give
/// their short-circuit results, and all lanes stay converged for warp-wide fields.
class TermLowering {
 public:
  using Value = llvm::Value;

  TermLowering(WarpBuilder& builder, const Action& action) : b_(builder), action_(action) {}

  /// An i1, an i64 or a double, as probes/evaluate.h would compute it. The user's code runs only
  /// in lanes where `is_needed` holds.
  Value* term(const probes::Term& whole, Value* is_needed);
  /// Whether this lane executes the site's instruction.
  Value* is_active();
  /// Terms go on reading the old value.
  void set_variable(uint32_t index, Value* condition, Value* bits);

 private:
  Value* active_lanes();
  Value* field(probes::Field name);
  Value* compute_field(probes::Field name);
  Value* variable(uint32_t index);
  Value* over_warp(const probes::Term& whole);
  Value* call(const probes::Term& whole, Value* is_needed);

  WarpBuilder& b_;
  const Action& action_;
  std::map<std::string, Value*> known_;
};

// ---- Fields (lower_field.cpp, lower_access.cpp)

/// A Thread or Launch field other than the clocks, as an i64.
llvm::Value* lower_thread_field(WarpBuilder& b, probes::Field field);
/// An i64 that is 1 if test `index` of `phase` holds for this launch.
llvm::Value* lower_phase_test(WarpBuilder& b, uint32_t index);
/// Whether the site's generic address lies in `space` ("global").
llvm::Value* is_in_space(WarpBuilder& b, const std::string& space);
/// `sectors`, `sectors_needed`, `bank_conflicts` or `same_addr_lanes`, over the lanes in which
/// `is_active` holds. Any other field of the action that is computed with it is given too.
std::map<probes::Field, llvm::Value*> lower_access_field(WarpBuilder& b, probes::Field field,
                                                         const Action& action,
                                                         llvm::Value* is_active);

// ---- Cells in memory (lower_counters.cpp). Each holds 64 bits, and adding 0 changes none.

/// What this lane adds to a counter: one value, or the buckets to count in.
std::vector<llvm::Value*> contribution(WarpBuilder& b, TermLowering& terms, const Update& update,
                                       llvm::Value* fires);
llvm::Value* combine(WarpBuilder& b, CellKind kind, llvm::Value* x, llvm::Value* y);
/// The offset of the shard that `number` picks, which must come from WarpBuilder::per_lane().
llvm::Value* shard_offset(WarpBuilder& b, llvm::Value* number);
/// The cell's offset in a shard or a row.
llvm::Value* cell_offset(WarpBuilder& b, const SnippetArg& cell);
/// The cell's address in the shard that `number` picks.
llvm::Value* shard_cell(WarpBuilder& b, const SnippetArg& cell, llvm::Value* number);
/// With an atomic in each lane where `condition` holds.
void add_at(WarpBuilder& b, llvm::Value* address, CellKind kind, llvm::Value* value,
            llvm::Value* condition);
/// Adds every lane's value to the cell: with one atomic if all 32 lanes are active.
void merge_at(WarpBuilder& b, llvm::Value* address, CellKind kind, llvm::Value* value);
/// Applies the action's updates in the lanes of `fired`, which are those where `fires` holds.
void update_cells(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* fires,
                  llvm::Value* fired);

// ---- Storage::Threads, Lanes and Blocks (lower_thread.cpp)

void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* fires);
/// `holds` is the trigger, whatever the level.
void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* holds);
void update_for_block(WarpBuilder& b, const Action& action);

// ---- Whole snippets, as ProbeCompiler describes them

void lower_action(WarpBuilder& b, const Action& action);
void lower_gate(WarpBuilder& b, const Action& action);
void lower_records(WarpBuilder& b, std::span<const Action* const> actions);
void lower_flush(WarpBuilder& b, CellKind kind, LaneUse lane_use);

}  // namespace ptxprobe::injector
