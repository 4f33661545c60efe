#include "injector/lower/lower_counters.h"

#include <algorithm>
#include <map>

#include "injector/lower/lower_cells.h"
#include "injector/lower/lower_rows.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using Kind = Port::Kind;

/// Spreads neighbouring warps and blocks. The SM's id would do as well, but is slow to read.
Value* warp_number(WarpBuilder& b) {
  Value* number = b.CreateTrunc(lower_thread_field(b, probes::Field::Warp), b.getInt32Ty());
  for (const auto& [name, step] : {std::pair{"%ctaid.x", 9}, {"%ctaid.y", 101}}) {
    number = b.CreateAdd(number, b.CreateMul(b.special(name), b.getInt32(step)));
  }
  return b.as_own(number);
}

/// The firing lanes that update the same counters as this one, and where those are.
struct Destination {
  Value* peers;          ///< 0 in a lane that has nothing to add.
  Value* row = nullptr;  ///< Null for the warp's shard.
};

Destination keyed_destination(WarpBuilder& b, const Action& action, const std::vector<Value*>& key,
                              Value* fires) {
  Value* row = find_row(b, key, action.slots, fires);
  Value* peers = b.match(row);
  Value* turned_away = b.ballot(b.CreateAnd(fires, b.CreateIsNull(row)));
  add_at(b, shard_cell(b, {Kind::OverflowCell}, warp_number(b)), CellKind::Count,
         b.widen(b.popcount(turned_away)), b.is_first_of(turned_away));
  return {b.CreateSelect(b.CreateIsNull(row), b.getInt32(0), peers), row};
}

Value* cell_address(WarpBuilder& b, const Destination& to, uint32_t index) {
  const Port cell{Kind::Cell, index};
  if (to.row == nullptr) return shard_cell(b, cell, warp_number(b));
  return b.CreateAdd(to.row, b.widen(b.CreateShl(b.read(cell, b.getInt32Ty()), 3)));
}

/// With an atomic in each lane.
void update_naively(WarpBuilder& b, const Destination& to, uint32_t index, CellKind kind,
                    const std::vector<Value*>& values) {
  Value* address = cell_address(b, to, index);
  Value* takes_part = b.CreateIsNotNull(b.CreateAnd(to.peers, b.own_lane()));
  if (kind != CellKind::Histogram) return add_at(b, address, kind, values.front(), takes_part);
  for (Value* bucket : values) {
    add_at(b, b.CreateAdd(address, b.CreateShl(bucket, 3)), kind, b.getInt64(1), takes_part);
  }
}

void update(WarpBuilder& b, const Destination& to, uint32_t index, CellKind kind,
            const std::vector<Value*>& values, bool is_one_lane) {
  Value* address = cell_address(b, to, index);
  const auto count = [&](Value* at, Value* lanes) {
    add_at(b, at, CellKind::Count, b.widen(b.popcount(lanes)), b.is_first_of(lanes));
  };
  if (kind == CellKind::Count) return count(address, to.peers);
  if (kind == CellKind::Histogram) {
    for (Value* bucket : values) {
      Value* same = is_one_lane ? b.own_lane() : b.match(b.CreateTrunc(bucket, b.getInt32Ty()));
      count(b.CreateAdd(address, b.CreateShl(bucket, 3)), b.CreateAnd(to.peers, same));
    }
    return;
  }
  Value* total = values.front();
  if (!is_one_lane) {
    if (to.row == nullptr) return merge_at(b, address, kind, total);
    total = b.reduce(total, to.peers, [&](Value* x, Value* y) { return combine(b, kind, x, y); });
  }
  add_at(b, address, kind, total, b.is_first_of(to.peers));
}

/// For one firing lane in a whole warp: lane i makes update i, so that each kind takes one atomic.
void update_row_at_once(WarpBuilder& b, const Action& action, const Destination& to, Value* fired,
                        const std::vector<std::vector<Value*>>& values) {
  Value* lane = b.special("%laneid");
  Value* row = b.broadcast(to.row, fired);
  Value* own = b.getInt64(0);
  std::map<CellKind, uint32_t> lanes;
  for (uint32_t i = 0; i < values.size(); ++i) {
    own = b.CreateSelect(b.CreateICmpEQ(lane, b.getInt32(i)), b.broadcast(values[i].front(), fired),
                         own);
    lanes[merged_as(action.updates[i].kind)] |= 1U << i;
  }
  Value* address = b.CreateAdd(row, b.widen(b.CreateShl(lane, 3)));
  for (const auto& [kind, its] : lanes) {
    add_at(b, address, kind, own,
           b.CreateAnd(b.CreateIsNotNull(b.CreateAnd(b.own_lane(), its)), b.CreateIsNotNull(row)));
  }
}

}  // namespace

void update_cells(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires,
                  Value* fired) {
  // Values come first, while warp-wide operations are still cheap: see WarpBuilder::mask().
  std::vector<Value*> key;
  key.reserve(action.key.size());
  for (const probes::Term& word : action.key) key.push_back(b.bits_of(terms.term(word, fires)));
  std::vector<std::vector<Value*>> values;
  values.reserve(action.updates.size());
  for (const Update& own : action.updates) values.push_back(contribution(b, terms, own, fires));

  const Destination to =
      key.empty() ? Destination{fired} : keyed_destination(b, action, key, fires);
  const bool is_one_lane = action.level == probes::Level::Warp;
  const auto update_in_turn = [&] {
    for (uint32_t i = 0; i < action.updates.size(); ++i) {
      if (action.is_naive) {
        update_naively(b, to, i, action.updates[i].kind, values[i]);
      } else {
        update(b, to, i, action.updates[i].kind, values[i], is_one_lane);
      }
    }
  };
  if (key.empty() || !is_one_lane || action.is_naive || values.size() < 3 || values.size() > 32 ||
      std::ranges::count(action.updates, CellKind::Histogram, &Update::kind) != 0) {
    return update_in_turn();
  }
  b.branch(
      b.CreateICmpEQ(b.first_mask(), b.getInt32(UINT32_MAX)),
      [&] { update_row_at_once(b, action, to, fired, values); }, update_in_turn);
}

}  // namespace ptxprobe::injector
