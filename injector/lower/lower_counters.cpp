// Updates counters: in accumulator registers, in a shard of the twin's cells, or in a row of a hash
// table. A cell has 64 bits, and combining 0 into it changes nothing.
#include <algorithm>
#include <cstddef>
#include <optional>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

using probes::Scalar;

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

Value* shard_cell(WarpBuilder& b, const SnippetArg& cell, Value* number) {
  Value* offset = shard_offset(b, number);
  return b.CreateAdd(b.CreateAdd(b.counters(), offset), cell_offset(b, cell));
}

/// One atomic in each lane where `condition` holds.
void add_at(WarpBuilder& b, Value* address, CellKind kind, Value* value, Value* condition) {
  const std::string operation = kind == CellKind::FloatSum         ? "add.f64"
                                : merged_as(kind) == CellKind::Max ? "max.u64"
                                                                   : "add.u64";
  Value* changes = b.CreateAnd(condition, b.CreateIsNotNull(value));
  if (kind == CellKind::FloatSum) value = b.CreateBitCast(value, b.getDoubleTy());
  b.asm_volatile(b.getVoidTy(), "@$0 red.global." + operation + " [$1], $2",
                 {changes, address, value});
  b.note_divergence();
}

/// Adds every lane's value to the cell: with one atomic if all 32 lanes are active.
void merge_at(WarpBuilder& b, Value* address, CellKind kind, Value* value) {
  b.branch(
      b.CreateICmpEQ(b.mask(), b.getInt32(UINT32_MAX)),
      [&] {
        Value* total = value;
        for (unsigned distance = 16; distance != 0; distance /= 2) {
          total = combine(b, kind, total, b.shuffle_xor(total, distance));
        }
        add_at(b, address, kind, total, b.CreateIsNull(b.special("%laneid")));
      },
      [&] { add_at(b, address, kind, value, b.getTrue()); });
}

/// What this lane adds to a counter if it fires: one value, or a histogram's buckets.
Values values_of(WarpBuilder& b, TermLowering& terms, const Update& update, Value* fires) {
  if (update.kind == CellKind::Count) return {b.widen(fires)};
  const bool is_key = merged_as(update.kind) == CellKind::Max;
  Values values;
  for (const probes::Term& term : update.values) {
    Value* value = terms.term(term, fires);
    values.push_back(is_key ? order_key(b, update.kind, value, term.type) : b.bits_of(value));
  }
  if (update.kind == CellKind::Histogram) return values;
  Value* total = values.front();
  for (size_t i = 1; i < values.size(); ++i) total = combine(b, update.kind, total, values[i]);
  return {total};
}

/// The same, with a value of 0 if it does not.
Values contribution(WarpBuilder& b, TermLowering& terms, const Update& update, Value* fires) {
  Values values = values_of(b, terms, update, fires);
  if (update.kind == CellKind::Count || update.kind == CellKind::Histogram) return values;
  return {b.CreateSelect(fires, values.front(), b.getInt64(0))};
}

/// Spreads neighbouring warps and blocks over the shards. `%smid` would too, but is slow to read.
Value* warp_number(WarpBuilder& b) {
  Value* number = b.low_half(lower_thread_field(b, probes::Field::Warp));
  for (const auto& [name, step] : {std::pair{"%ctaid.x", 9}, {"%ctaid.y", 101}}) {
    number = b.CreateAdd(number, b.CreateMul(b.special(name), b.getInt32(step)));
  }
  return b.non_uniform(number);
}

/// The firing lanes that update the same counters as this one, and where those are.
struct Counters {
  Value* peers;          ///< 0 in a lane that has nothing to add.
  Value* row = nullptr;  ///< Null for the warp's shard.
};

Counters keyed_counters(WarpBuilder& b, const Action& action, const Values& key, Value* fires) {
  Value* row = find_row(b, key, action.slots, fires);
  Value* peers = b.match(row);
  Value* turned_away = b.ballot(b.CreateAnd(fires, b.CreateIsNull(row)));
  add_at(b, shard_cell(b, {ArgKind::OverflowCell}, warp_number(b)), CellKind::Count,
         b.widen(b.popcount(turned_away)), b.is_first_of(turned_away));
  return {b.CreateSelect(b.CreateIsNull(row), b.getInt32(0), peers), row};
}

Value* lent_shard_mask(WarpBuilder& b) {
  return b.low_half(
      b.CreateLShr(b.read({ArgKind::LentShards}), 8 * offsetof(abi::LentShards, mask)));
}

Value* has_lent_shards(WarpBuilder& b) { return b.CreateIsNotNull(lent_shard_mask(b)); }

Value* lent_shard(WarpBuilder& b) {
  Value* shard = b.CreateAnd(warp_number(b), lent_shard_mask(b));
  Value* offset = b.CreateAdd(b.low_half(b.read({ArgKind::LentShards})),
                              b.CreateMul(shard, b.getInt32(abi::kRowShardBytes)));
  return b.CreateAdd(b.counters(), b.widen(offset));
}

/// For a sharded row: one of the launch's shards, if it has been lent some.
Counters sharded_counters(WarpBuilder& b, const Action& action, const Values& key, Value* fires,
                          Value* fired) {
  const Values found = b.fast_path(has_lent_shards(b), {fired, lent_shard(b)}, [&] {
    const Counters own = keyed_counters(b, action, key, fires);
    return Values{own.peers, own.row};
  });
  return {found[0], found[1]};
}

/// For Storage::LaneAtomics.
void update_by_lane(WarpBuilder& b, const Counters& to, Value* address, CellKind kind,
                    const Values& values) {
  Value* takes_part = b.CreateIsNotNull(b.CreateAnd(to.peers, b.own_lane()));
  if (kind != CellKind::Histogram) return add_at(b, address, kind, values.front(), takes_part);
  for (Value* bucket : values) {
    add_at(b, b.CreateAdd(address, b.CreateShl(bucket, 3)), kind, b.getInt64(1), takes_part);
  }
}

/// For Storage::WarpAtomics.
void update_by_warp(WarpBuilder& b, const Counters& to, Value* address, CellKind kind,
                    const Values& values, bool is_one_lane) {
  const auto count = [&](Value* at, Value* lanes) {
    add_at(b, at, CellKind::Count, b.widen(b.popcount(lanes)), b.is_first_of(lanes));
  };
  if (kind == CellKind::Count) return count(address, to.peers);
  if (kind == CellKind::Histogram) {
    for (Value* bucket : values) {
      Value* same = is_one_lane ? b.own_lane() : b.match(b.low_half(bucket));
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

/// For one firing lane in a whole warp: lane i updates cell i of the row, so that each kind takes
/// one atomic. `key_words` follow the cells.
void update_row_at_once(WarpBuilder& b, const Action& action, Value* row, Value* fired,
                        const std::vector<Values>& values, const Values& key_words) {
  Value* lane = b.special("%laneid");
  Value* own = b.getInt64(0);
  std::map<CellKind, uint32_t> lanes;
  const auto give = [&](uint32_t cell, CellKind kind, Value* value) {
    own = b.CreateSelect(b.CreateICmpEQ(lane, b.getInt32(cell)), value, own);
    lanes[merged_as(kind)] |= 1U << cell;
  };
  const std::vector<uint32_t> cells = cells_in_row(action);
  for (size_t i = 0; i < values.size(); ++i) {
    const Update& update = action.updates[i];
    Value* value = update.kind == CellKind::Count ? b.getInt64(1) : values[i].front();
    const bool is_uniform = std::ranges::all_of(update.values, is_warp_uniform);
    give(cells[i], update.kind, is_uniform ? value : b.broadcast(value, fired));
  }
  for (size_t i = 0; i < key_words.size(); ++i) give(cells.back() + i, CellKind::Max, key_words[i]);
  Value* address = b.CreateAdd(row, b.widen(b.CreateShl(lane, 3)));
  for (const auto& [kind, its] : lanes)
    add_at(b, address, kind, own, b.CreateIsNotNull(b.CreateAnd(b.own_lane(), its)));
}

/// An atomic for each cell. `key_words` follow the cells, if the counters are a lent shard.
void update_in_turn(WarpBuilder& b, const Action& action, const Counters& to,
                    const std::vector<Values>& values, const Values& key_words) {
  const std::vector<uint32_t> cells = cells_in_row(action);
  const auto in_row = [&](uint64_t cell) { return b.CreateAdd(to.row, b.getInt64(8 * cell)); };
  for (uint32_t i = 0; i < action.updates.size(); ++i) {
    const CellKind kind = action.updates[i].kind;
    Value* address =
        to.row == nullptr ? shard_cell(b, {ArgKind::Cell, i}, warp_number(b)) : in_row(cells[i]);
    action.storage == Storage::LaneAtomics
        ? update_by_lane(b, to, address, kind, values[i])
        : update_by_warp(b, to, address, kind, values[i], action.level == probes::Level::Warp);
  }
  for (size_t i = 0; i < key_words.size(); ++i) {
    add_at(b, in_row(cells.back() + i), CellKind::Max, key_words[i],
           b.CreateAnd(b.is_first_of(to.peers), has_lent_shards(b)));
  }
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
  add(b.low_half(lower_thread_field(b, probes::Field::Warp)), 0xA54FF53B);
  return b.non_uniform(hash);
}

Value* warp_hash(WarpBuilder& b) { return b.read({ArgKind::WarpHash}); }

/// Whether this warp's counts are kept, under a sampling rate that was set after compiling.
Value* is_warp_kept(WarpBuilder& b) {
  return b.CreateICmpULE(warp_hash(b), b.read({ArgKind::Threshold}));
}

/// The n-th of the lanes that are here adds field n. If they are too few, they go round again.
void flush_bit_fields(WarpBuilder& b, const Accumulator& accumulator, Value* first_cell) {
  Value* totals = b.redux(b.read_state({ArgKind::BitFields}));
  const auto add_round = [&](Value* trip) {
    Value* lanes = b.popcount(b.entry_mask());
    Value* done = b.CreateMul(trip, lanes);
    Value* field = b.CreateAdd(done, b.popcount(b.CreateAnd(b.entry_mask(), b.lower_lanes())));
    // Unlike LLVM's shift, this gives 0 past the last field, and so nothing is added.
    Value* count = b.asm_pure(b.getInt32Ty(), "shr.u32 $0, $1, $2",
                              {totals, b.CreateMul(field, b.getInt32(accumulator.field_bits))});
    count = b.CreateAnd(count, (uint64_t{1} << accumulator.field_bits) - 1);
    add_at(b, b.CreateAdd(first_cell, b.widen(b.CreateShl(field, 3))), CellKind::Count,
           b.widen(count), b.getTrue());
    return b.CreateICmpULT(b.CreateAdd(done, lanes), b.getInt32(accumulator.fields));
  };
  b.branch(b.CreateAnd(b.CreateIsNotNull(totals), is_warp_kept(b)), [&] { b.repeat(add_round); });
}

/// One lane adds the low bits of all, whose sum fits 32 bits. Each adds its others, if it has any.
void flush_count(WarpBuilder& b, Value* cell, Value* count) {
  constexpr uint64_t kLowBits = (1U << 27) - 1;
  Value* total = b.redux(b.low_half(b.CreateAnd(count, kLowBits)));
  total = b.CreateSelect(b.is_first_of(b.entry_mask()), total, b.getInt32(0));
  add_at(b, cell, CellKind::Count, b.CreateAdd(b.CreateAnd(count, ~kLowBits), b.widen(total)),
         b.getTrue());
}

}  // namespace

Value* shard_offset(WarpBuilder& b, Value* number) {
  Value* shard = b.CreateAnd(number, b.read({ArgKind::ShardMask}));
  return b.CreateMul(b.widen(shard), b.widen(b.read({ArgKind::ShardBytes})));
}

void update_cells(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires,
                  Value* fired) {
  // Compute the values before any branch, after which warp-wide operations cost more.
  Values key;
  key.reserve(action.key.size());
  for (const probes::Term& word : action.key) key.push_back(b.bits_of(terms.term(word, fires)));
  std::vector<Values> values;
  values.reserve(action.updates.size());
  const bool is_one_lane = action.level == probes::Level::Warp;
  for (const Update& own : action.updates)
    values.push_back(is_one_lane ? values_of(b, terms, own, fires)
                                 : contribution(b, terms, own, fires));
  if (key.empty()) return update_in_turn(b, action, {fired}, values, {});

  const Values key_words = action.has_sharded_row ? tagged(b, key) : Values();
  const size_t words = values.size() + key_words.size();
  if (!is_one_lane || action.storage == Storage::LaneAtomics || words < 3 || words > 32 ||
      std::ranges::count(action.updates, CellKind::Histogram, &Update::kind) != 0) {
    const Counters to = action.has_sharded_row ? sharded_counters(b, action, key, fires, fired)
                                               : keyed_counters(b, action, key, fires);
    return update_in_turn(b, action, to, values, key_words);
  }
  Value* is_whole = b.CreateICmpEQ(b.entry_mask(), b.getInt32(UINT32_MAX));
  const auto update = [&](const Counters& to) {
    b.branch(
        is_whole,
        [&] {
          Value* row = b.broadcast(to.row, fired);
          b.branch(b.CreateIsNotNull(row),
                   [&] { update_row_at_once(b, action, row, fired, values, {}); });
        },
        [&] { update_in_turn(b, action, to, values, key_words); });
  };
  if (!action.has_sharded_row) return update(keyed_counters(b, action, key, fires));
  b.branch(
      b.CreateAnd(is_whole, has_lent_shards(b)),
      [&] {
        b.with_all_lanes(
            [&] { update_row_at_once(b, action, lent_shard(b), fired, values, key_words); });
      },
      [&] { update(sharded_counters(b, action, key, fires, fired)); });
}

void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  for (uint32_t i = 0; i < action.updates.size(); ++i) {
    const SnippetArg arg{ArgKind::Accumulator, i};
    Value* value = contribution(b, terms, action.updates[i], fires).front();
    b.write_state(arg, combine(b, action.updates[i].kind, b.read_state(arg), value));
  }
}

void update_bit_field(WarpBuilder& b, Value* fires) {
  Value* unit = b.CreateSelect(fires, b.read({ArgKind::FieldUnit}), b.getInt32(0));
  b.write_state({ArgKind::BitFields}, b.CreateAdd(b.read_state({ArgKind::BitFields}), unit));
}

void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, Value* holds) {
  Value* fired = b.ballot(holds);
  Value* fires = holds == b.getTrue() ? holds : b.CreateIsNotNull(fired);
  Values values;
  values.reserve(action.updates.size());
  for (const Update& own : action.updates) {
    values.push_back(action.level == probes::Level::Warp
                         ? contribution(b, terms, own, fires).front()
                         : b.widen(b.popcount(fired)));
  }

  Value* absent = b.CreateAnd(b.read({ArgKind::CounterLanes}), b.CreateNot(b.entry_mask()));
  Value* has_all_lanes = b.CreateIsNull(absent);
  for (const CellKind kind : {CellKind::IntegerSum, CellKind::Max}) {
    std::optional<SnippetArg> accumulator;
    Value* own = b.getInt64(0);
    for (uint32_t i = 0; i < values.size(); ++i) {
      if (merged_as(action.updates[i].kind) != kind) continue;
      accumulator = {ArgKind::Accumulator, i};
      Value* is_own = b.CreateICmpEQ(b.special("%laneid"), b.read({ArgKind::CounterLane, i}));
      own = b.CreateSelect(b.CreateAnd(is_own, has_all_lanes), values[i], own);
    }
    if (!accumulator) continue;
    b.write_state(*accumulator, combine(b, kind, b.read_state(*accumulator), own));
  }
  b.branch(b.CreateNot(has_all_lanes), [&] {
    Value* adds = b.CreateAnd(b.is_first_of(b.entry_mask()), is_warp_kept(b));
    for (uint32_t i = 0; i < values.size(); ++i) {
      add_at(b, shard_cell(b, {ArgKind::Cell, i}, warp_hash(b)), action.updates[i].kind, values[i],
             adds);
    }
  });
}

void update_for_block(WarpBuilder& b, const Action& action) {
  // If the probe is sampled, each warp counts its own lanes.
  Value* threshold = b.read({ArgKind::Threshold});
  Value* is_sampled = b.CreateICmpNE(threshold, b.getInt32(UINT32_MAX));
  Value* is_first =
      b.CreateIsNull(b.CreateOr({b.special("%tid.x"), b.special("%tid.y"), b.special("%tid.z")}));
  b.branch(b.CreateIsNotNull(b.ballot(b.CreateOr(is_first, is_sampled))), [&] {
    Value* count = b.block_threads();
    count = b.CreateSelect(is_sampled, b.popcount(b.entry_mask()), count);
    if (action.level == probes::Level::Warp)
      count = b.CreateLShr(b.CreateAdd(count, b.getInt32(31)), 5);
    Value* hash = make_warp_hash(b);
    add_at(b, shard_cell(b, {ArgKind::Cell}, hash), CellKind::Count, b.widen(count),
           b.CreateAnd(b.is_first_of(b.entry_mask()), b.CreateICmpULE(hash, threshold)));
  });
}

void lower_warp_hash(WarpBuilder& b) { b.write_state({ArgKind::WarpHash}, make_warp_hash(b)); }

void lower_drop_unsampled(WarpBuilder& b) {
  Value* is_others = b.CreateIsNull(b.CreateAnd(b.read({ArgKind::CounterLanes}), b.own_lane()));
  Value* value = b.read_state({ArgKind::Accumulator});
  b.write_state({ArgKind::Accumulator},
                b.CreateSelect(b.CreateOr(is_others, is_warp_kept(b)), value, b.getInt64(0)));
}

void lower_flush(WarpBuilder& b, const Accumulator& accumulator, bool has_redux) {
  const CellKind kind = accumulator.kind;
  const LaneUse lane_use = accumulator.lane_use;
  Value* address = shard_cell(b, {ArgKind::Cell}, warp_hash(b));
  if (lane_use == LaneUse::BitFields) return flush_bit_fields(b, accumulator, address);
  Value* value = b.read_state({ArgKind::Accumulator});
  if (lane_use == LaneUse::OneLane) {
    address = b.CreateAdd(address, b.widen(b.CreateShl(b.special("%laneid"), 3)));
  }
  if (lane_use != LaneUse::AllLanes) return add_at(b, address, kind, value, b.getTrue());
  if (kind != CellKind::Count) return merge_at(b, address, kind, value);
  if (has_redux) return flush_count(b, address, value);
  // Most often all lanes have counted the same, which one shuffle shows.
  Value* first = b.widen(b.broadcast(b.low_half(value)));
  Value* is_uniform = b.all(b.CreateICmpEQ(value, first));
  // With no branch before it, ptxas can overlap this with the program's outstanding loads.
  Value* total = b.CreateMul(first, b.widen(b.popcount(b.mask())));
  add_at(b, address, kind, total, b.CreateAnd(is_uniform, b.is_first_of(b.mask())));
  b.branch(b.CreateNot(is_uniform), [&] { merge_at(b, address, kind, value); });
}

}  // namespace ptxprobe::injector
