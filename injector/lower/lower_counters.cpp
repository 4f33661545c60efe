#include "injector/lower/lower_counters.h"

#include <algorithm>
#include <cstddef>
#include <map>

#include "injector/lower/lower_rows.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using probes::Scalar;
using Kind = Port::Kind;

constexpr uint64_t kSignBit = uint64_t{1} << 63;

Value* combine(WarpBuilder& b, CellKind kind, Value* x, Value* y) {
  switch (kind) {
    case CellKind::Count:
    case CellKind::IntegerSum: return b.CreateAdd(x, y);
    case CellKind::FloatSum: {
      Value* left = b.CreateBitCast(x, b.getDoubleTy());
      return b.bits_of(b.CreateFAdd(left, b.CreateBitCast(y, b.getDoubleTy())));
    }
    default: return b.CreateBinaryIntrinsic(llvm::Intrinsic::umax, x, y);
  }
}

/// The inverse of abi::bits_of_order_key(), inverted for a minimum. A NaN gives 0.
Value* order_key(WarpBuilder& b, CellKind kind, Value* value, Scalar type) {
  Value* key = b.bits_of(value);
  if (type == Scalar::I64) key = b.CreateXor(key, kSignBit);
  if (type == Scalar::F64) key = b.CreateXor(key, b.CreateOr(b.CreateAShr(key, 63), kSignBit));
  if (kind == CellKind::Min) key = b.CreateNot(key);
  return type == Scalar::F64 ? b.CreateSelect(b.CreateFCmpUNO(value, value), b.getInt64(0), key)
                             : key;
}

/// Spreads neighbouring warps and blocks. The SM's id would do as well, but is slow to read.
Value* warp_number(WarpBuilder& b) {
  Value* number = b.CreateTrunc(lower_thread_field(b, probes::Field::Warp), b.getInt32Ty());
  for (const auto& [name, step] : {std::pair{"%ctaid.x", 9}, {"%ctaid.y", 101}}) {
    number = b.CreateAdd(number, b.CreateMul(b.special(name), b.getInt32(step)));
  }
  return b.as_own(number);
}

/// Its high bits are spread evenly over any run of warps, blocks or launches.
Value* make_warp_hash(WarpBuilder& b) {
  Value* hash = b.getInt32(0x632BE5AB);
  const auto add = [&](Value* number, uint32_t step) {
    hash = b.CreateAdd(b.CreateMul(number, b.getInt32(step)), hash);
  };
  add(b.context(offsetof(abi::LaunchContext, launch), 4), 0x6A09E667);
  add(b.special("%ctaid.x"), 0x9E3779B9);
  add(b.special("%ctaid.y"), 0xBB67AE85);
  add(b.CreateTrunc(lower_thread_field(b, probes::Field::Warp), b.getInt32Ty()), 0xA54FF53B);
  return b.as_own(hash);
}

Value* warp_hash(WarpBuilder& b) { return b.read({Kind::WarpHash}, b.getInt32Ty()); }

/// Whether a probe that was given a rate after it was compiled keeps what this warp has counted.
Value* is_warp_kept(WarpBuilder& b) {
  return b.CreateICmpULE(warp_hash(b), b.read({Kind::Threshold}, b.getInt32Ty()));
}

/// The cell's address in the shard that `number` picks.
Value* shard_cell(WarpBuilder& b, const Port& cell, Value* number) {
  Value* shard = b.CreateAnd(number, abi::kShards - 1);
  Value* offset = b.CreateMul(b.widen(shard), b.widen(b.read({Kind::ShardBytes}, b.getInt32Ty())));
  return b.CreateAdd(b.CreateAdd(b.counters(), offset),
                     b.widen(b.CreateShl(b.read(cell, b.getInt32Ty()), 3)));
}

void add_at(WarpBuilder& b, Value* address, CellKind kind, Value* value, Value* condition) {
  const std::string operation = kind == CellKind::FloatSum                       ? "add.f64"
                                : kind == CellKind::Min || kind == CellKind::Max ? "max.u64"
                                                                                 : "add.u64";
  Value* changes = b.CreateAnd(condition, b.CreateIsNotNull(value));
  if (kind == CellKind::FloatSum) value = b.CreateBitCast(value, b.getDoubleTy());
  b.fixed(b.getVoidTy(), "@$0 red.global." + operation + " [$1], $2", {changes, address, value});
  b.lanes_may_join();
}

/// Adds every lane's value to the cell: with one atomic if the warp is whole.
void merge_at(WarpBuilder& b, Value* address, CellKind kind, Value* value) {
  b.branch(
      b.CreateICmpEQ(b.mask(), b.getInt32(UINT32_MAX)),
      [&] {
        Value* total = value;
        for (unsigned distance = 16; distance != 0; distance /= 2) {
          total = combine(b, kind, total, b.exchange(total, distance));
        }
        add_at(b, address, kind, total, b.CreateIsNull(b.special("%laneid")));
      },
      [&] { add_at(b, address, kind, value, b.getTrue()); });
}

/// What this lane adds to a counter: one value, or the buckets to count in.
std::vector<Value*> contribution(WarpBuilder& b, TermLowering& terms, const Update& update,
                                 Value* fires) {
  if (update.kind == CellKind::Count) return {b.widen(fires)};
  const bool is_key = update.kind == CellKind::Min || update.kind == CellKind::Max;
  std::vector<Value*> values;
  for (const probes::Term& term : update.values) {
    Value* value = terms.term(term, fires);
    values.push_back(is_key ? order_key(b, update.kind, value, term.type) : b.bits_of(value));
  }
  if (update.kind == CellKind::Histogram) return values;
  Value* total = values.front();
  for (size_t i = 1; i < values.size(); ++i) total = combine(b, update.kind, total, values[i]);
  return {b.CreateSelect(fires, total, b.getInt64(0))};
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
  add_to_cell(b, {Kind::OverflowCell}, b.widen(b.popcount(turned_away)),
              b.is_first_of(turned_away));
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

/// For one firing lane in a whole warp: lane i makes update i. A busy row takes its atomics one by
/// one, but those of an instruction by sectors.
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

Value* passes_threshold(WarpBuilder& b, Value* bits) {
  bits = b.CreateAdd(b.CreateMul(b.special("%ctaid.x"), b.getInt32(0x9E3779B9)), bits);
  bits = b.CreateMul(b.CreateAdd(bits, b.getInt32(0x632BE5AB)), b.getInt32(0x7FEB352D));
  bits = b.CreateMul(b.CreateXor(bits, b.CreateLShr(bits, 15)), b.getInt32(0x846CA68B));
  return b.CreateICmpULE(bits, b.read({Kind::Threshold}, b.getInt32Ty()));
}

void add_to_cell(WarpBuilder& b, const Port& cell, Value* count, Value* condition) {
  add_at(b, shard_cell(b, cell, warp_number(b)), CellKind::Count, count, condition);
}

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

void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  for (uint32_t i = 0; i < action.updates.size(); ++i) {
    const Port port{Kind::Accumulator, i};
    Value* value = contribution(b, terms, action.updates[i], fires).front();
    b.write_state(port,
                  combine(b, action.updates[i].kind, b.read_state(port, b.getInt64Ty()), value));
  }
}

void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, Value* holds) {
  Value* fired = b.ballot(holds);
  Value* fires = holds == b.getTrue() ? holds : b.CreateIsNotNull(fired);
  std::vector<Value*> values;
  values.reserve(action.updates.size());
  for (const Update& own : action.updates) {
    values.push_back(action.level == probes::Level::Warp
                         ? contribution(b, terms, own, fires).front()
                         : b.widen(b.popcount(fired)));
  }

  Value* absent = b.CreateAnd(b.read({Kind::Homes}, b.getInt32Ty()), b.CreateNot(b.first_mask()));
  Value* is_home = b.CreateIsNull(absent);
  for (const CellKind kind : {CellKind::IntegerSum, CellKind::Max}) {
    std::optional<Port> accumulator;
    Value* own = b.getInt64(0);
    for (uint32_t i = 0; i < values.size(); ++i) {
      if (merged_as(action.updates[i].kind) != kind) continue;
      accumulator = {Kind::Accumulator, i};
      Value* is_own = b.CreateICmpEQ(b.special("%laneid"), b.read({Kind::Home, i}, b.getInt32Ty()));
      own = b.CreateSelect(b.CreateAnd(is_own, is_home), values[i], own);
    }
    if (!accumulator) continue;
    b.write_state(*accumulator, combine(b, kind, b.read_state(*accumulator, b.getInt64Ty()), own));
  }
  b.branch(b.CreateNot(is_home), [&] {
    Value* adds = b.CreateAnd(b.is_first_of(b.first_mask()), is_warp_kept(b));
    for (uint32_t i = 0; i < values.size(); ++i) {
      add_at(b, shard_cell(b, {Kind::Cell, i}, warp_hash(b)), action.updates[i].kind, values[i],
             adds);
    }
  });
}

void update_for_block(WarpBuilder& b, const Action& action) {
  // Under a rate, each warp speaks for itself.
  Value* threshold = b.read({Kind::Threshold}, b.getInt32Ty());
  Value* is_sampled = b.CreateICmpNE(threshold, b.getInt32(UINT32_MAX));
  Value* is_first =
      b.CreateIsNull(b.CreateOr({b.special("%tid.x"), b.special("%tid.y"), b.special("%tid.z")}));
  b.branch(b.CreateIsNotNull(b.ballot(b.CreateOr(is_first, is_sampled))), [&] {
    Value* count =
        b.CreateMul(b.CreateMul(b.special("%ntid.x"), b.special("%ntid.y")), b.special("%ntid.z"));
    count = b.CreateSelect(is_sampled, b.popcount(b.first_mask()), count);
    if (action.level == probes::Level::Warp)
      count = b.CreateLShr(b.CreateAdd(count, b.getInt32(31)), 5);
    Value* hash = make_warp_hash(b);
    add_at(b, shard_cell(b, {Kind::Cell}, hash), CellKind::Count, b.widen(count),
           b.CreateAnd(b.is_first_of(b.first_mask()), b.CreateICmpULE(hash, threshold)));
  });
}

void lower_warp_hash(WarpBuilder& b) { b.write_state({Kind::WarpHash}, make_warp_hash(b)); }

void lower_thinning(WarpBuilder& b) {
  Value* is_others =
      b.CreateIsNull(b.CreateAnd(b.read({Kind::Homes}, b.getInt32Ty()), b.own_lane()));
  Value* value = b.read_state({Kind::Accumulator}, b.getInt64Ty());
  b.write_state({Kind::Accumulator},
                b.CreateSelect(b.CreateOr(is_others, is_warp_kept(b)), value, b.getInt64(0)));
}

void lower_flush(WarpBuilder& b, CellKind kind, Holders holders) {
  Value* address = shard_cell(b, {Kind::Cell}, warp_hash(b));
  Value* value = b.read_state({Kind::Accumulator}, b.getInt64Ty());
  if (holders == Holders::OneLane) {
    address = b.CreateAdd(address, b.widen(b.CreateShl(b.special("%laneid"), 3)));
  }
  if (holders != Holders::AllLanes) return add_at(b, address, kind, value, b.getTrue());
  if (kind != CellKind::Count) return merge_at(b, address, kind, value);
  // Most often all lanes have counted the same, which one shuffle shows.
  Value* first = b.widen(b.broadcast(b.CreateTrunc(value, b.getInt32Ty())));
  Value* is_uniform = b.all(b.CreateICmpEQ(value, first));
  // No branch comes first, so ptxas can work all this out while the program's loads are in flight.
  Value* total = b.CreateMul(first, b.widen(b.popcount(b.mask())));
  add_at(b, address, kind, total, b.CreateAnd(is_uniform, b.is_first_of(b.mask())));
  b.branch(b.CreateNot(is_uniform), [&] { merge_at(b, address, kind, value); });
}

}  // namespace ptxprobe::injector
