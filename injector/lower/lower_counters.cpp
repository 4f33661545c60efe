// Updates counters in memory: in a shard of the twin's cells, or in a row of a hash table. A cell
// has 64 bits, and combining 0 into it changes nothing.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <span>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

using probes::Scalar;

constexpr uint64_t kSignBit = uint64_t{1} << 63;

/// The inverse of abi::bits_of_order_key(), inverted for a minimum. A NaN gives 0.
Value* order_key(WarpBuilder& b, CellKind kind, Value* value, Scalar type) {
  Value* key = b.bits_of(value);
  if (type == Scalar::I64) key = b.CreateXor(key, kSignBit);
  if (type == Scalar::F64) key = b.CreateXor(key, b.CreateOr(b.CreateAShr(key, 63), kSignBit));
  if (kind == CellKind::Min) key = b.CreateNot(key);
  return type == Scalar::F64 ? b.CreateSelect(b.CreateFCmpUNO(value, value), b.getInt64(0), key)
                             : key;
}

/// One atomic in each lane where `condition` holds.
void reduce_at(WarpBuilder& b, Value* address, CellKind kind, Value* value, Value* condition) {
  const std::string operation = kind == CellKind::FloatSum         ? "add.f64"
                                : merged_as(kind) == CellKind::Max ? "max.u64"
                                                                   : "add.u64";
  if (kind == CellKind::FloatSum) value = b.CreateBitCast(value, b.getDoubleTy());
  b.asm_volatile(b.getVoidTy(), "@$0 red.global." + operation + " [$1], $2",
                 {condition, address, value});
  b.note_divergence();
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

Value* lent_shard(WarpBuilder& b, Value* number) {
  Value* offset = b.CreateAdd(b.low_half(b.read({ArgKind::LentShards})),
                              b.CreateMul(number, b.getInt32(abi::kRowShardBytes)));
  return b.CreateAdd(b.counters(), b.widen(offset));
}

Value* own_lent_shard(WarpBuilder& b) {
  return lent_shard(b, b.CreateAnd(warp_number(b), lent_shard_mask(b)));
}

/// For a sharded row: one of the launch's shards, if it has been lent some.
Counters sharded_counters(WarpBuilder& b, const Action& action, const Values& key, Value* fires,
                          Value* fired) {
  const Values found = b.fast_path(has_lent_shards(b), {fired, own_lent_shard(b)}, [&] {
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

/// Lane i gets value i, by one test for each bit of the lane's number.
Value* value_of_lane(WarpBuilder& b, std::span<Value* const> values) {
  if (values.size() == 1) return values.front();
  const size_t half = std::bit_ceil(values.size()) / 2;
  return b.CreateSelect(b.CreateIsNull(b.CreateAnd(b.special("%laneid"), half)),
                        value_of_lane(b, values.first(half)),
                        value_of_lane(b, values.subspan(half)));
}

/// For one firing lane in a whole warp: lane i updates cell i of the row, so that each kind takes
/// one atomic. `fired` is called only if a value differs by lane.
void update_row_at_once(WarpBuilder& b, const Action& action, Value* row,
                        const std::vector<Values>& values, const std::function<Value*()>& fired) {
  const std::vector<uint32_t> cells = cells_in_row(action);
  Values by_cell(values.size());
  std::map<CellKind, uint32_t> sizes;  // In the row's order.
  for (size_t i = 0; i < values.size(); ++i) {
    const Update& update = action.updates[i];
    Value* value = update.kind == CellKind::Count ? b.getInt64(1) : values[i].front();
    const bool is_uniform = std::ranges::all_of(update.values, [&](const probes::Term& term) {
      return is_alike_in_whole_warp(term, action.uniform_variables);
    });
    by_cell[cells[i]] = is_uniform ? value : b.broadcast(value, fired());
    ++sizes[merged_as(update.kind)];
  }
  Value* own = value_of_lane(b, by_cell);
  Value* lane = b.special("%laneid");
  Value* address = b.CreateAdd(row, b.widen(b.CreateShl(lane, 3)));
  uint32_t first = 0;
  for (const auto& [kind, size] : sizes) {
    Value* index = b.CreateSub(lane, b.getInt32(std::exchange(first, first + size)));
    reduce_at(b, address, kind, own, b.CreateICmpULT(index, b.getInt32(size)));
  }
}

/// An atomic for each cell.
void update_in_turn(WarpBuilder& b, const Action& action, const Counters& to,
                    const std::vector<Values>& values) {
  const std::vector<uint32_t> cells = cells_in_row(action);
  for (uint32_t i = 0; i < action.updates.size(); ++i) {
    const CellKind kind = action.updates[i].kind;
    Value* address = to.row == nullptr ? shard_cell(b, {ArgKind::Cell, i}, warp_number(b))
                                       : b.CreateAdd(to.row, b.getInt64(uint64_t{8} * cells[i]));
    action.storage == Storage::LaneAtomics
        ? update_by_lane(b, to, address, kind, values[i])
        : update_by_warp(b, to, address, kind, values[i], action.level == probes::Level::Warp);
  }
}

Values key_of(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  Values key;
  key.reserve(action.key.size());
  for (const probes::Term& word : action.key) key.push_back(b.bits_of(terms.term(word, fires)));
  return key;
}

/// By update. Where one lane fires for its warp, only that lane's are used.
std::vector<Values> all_values(WarpBuilder& b, TermLowering& terms, const Action& action,
                               Value* fires) {
  std::vector<Values> values;
  values.reserve(action.updates.size());
  for (const Update& own : action.updates) {
    values.push_back(action.level == probes::Level::Warp ? values_of(b, terms, own, fires)
                                                         : contribution(b, terms, own, fires));
  }
  return values;
}

}  // namespace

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

Value* shard_cell(WarpBuilder& b, const SnippetArg& cell, Value* number) {
  Value* offset = shard_offset(b, number);
  return b.CreateAdd(b.CreateAdd(b.counters(), offset), cell_offset(b, cell));
}

void add_at(WarpBuilder& b, Value* address, CellKind kind, Value* value, Value* condition) {
  reduce_at(b, address, kind, value, b.CreateAnd(condition, b.CreateIsNotNull(value)));
}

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

Values contribution(WarpBuilder& b, TermLowering& terms, const Update& update, Value* fires) {
  Values values = values_of(b, terms, update, fires);
  if (update.kind == CellKind::Count || update.kind == CellKind::Histogram) return values;
  return {b.CreateSelect(fires, values.front(), b.getInt64(0))};
}

Value* warp_number(WarpBuilder& b) {
  // Reading `%smid` or the rest of the warp's index would take longer.
  Value* number = b.CreateLShr(b.special("%tid.x"), 5);
  for (const auto& [name, step] : {std::pair{"%ctaid.x", 9}, {"%ctaid.y", 101}}) {
    number = b.CreateAdd(number, b.CreateMul(b.special(name), b.getInt32(step)));
  }
  return b.non_uniform(number);
}

Value* shard_offset(WarpBuilder& b, Value* number) {
  Value* shard = b.CreateAnd(number, b.read({ArgKind::ShardMask}));
  return b.CreateMul(b.widen(shard), b.widen(b.read({ArgKind::ShardBytes})));
}

bool can_update_row_at_once(const Action& action) {
  return !action.key.empty() && action.level == probes::Level::Warp &&
         action.storage != Storage::LaneAtomics && action.updates.size() >= 3 &&
         action.updates.size() <= 32 &&
         std::ranges::count(action.updates, CellKind::Histogram, &Update::kind) == 0;
}

void update_cells(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires,
                  Value* fired) {
  // Compute the values before any branch, after which warp-wide operations cost more.
  const Values key = key_of(b, terms, action, fires);
  const std::vector<Values> values = all_values(b, terms, action, fires);
  const Counters to = key.empty()              ? Counters{fired}
                      : action.has_sharded_row ? sharded_counters(b, action, key, fires, fired)
                                               : keyed_counters(b, action, key, fires);
  if (!can_update_row_at_once(action)) return update_in_turn(b, action, to, values);
  b.branch(
      b.is_whole_warp(),
      [&] {
        Value* row = b.broadcast(to.row, fired);
        b.branch(b.CreateIsNotNull(row),
                 [&] { update_row_at_once(b, action, row, values, [&] { return fired; }); });
      },
      [&] { update_in_turn(b, action, to, values); });
}

Value* has_lent_shards(WarpBuilder& b) { return b.CreateIsNotNull(lent_shard_mask(b)); }

void update_lent_shard(WarpBuilder& b, TermLowering terms, const Action& action, Value* holds) {
  Value* lanes = nullptr;
  const auto fired = [&] { return lanes != nullptr ? lanes : lanes = b.ballot(holds); };
  const auto update = [&] {
    const std::vector<Values> values = all_values(b, terms, action, holds);
    update_row_at_once(b, action, own_lent_shard(b), values, fired);
  };
  const bool always_fires = action.ends_warp() && is_constant(action.trigger, true);
  b.with_all_lanes([&] { always_fires ? update() : b.branch(b.CreateIsNotNull(fired()), update); });
}

void lower_lent_key(WarpBuilder& b, const Action& action) {
  const auto write = [&] {
    TermLowering terms(b, action);
    const Values words = tagged(b, key_of(b, terms, action, b.getTrue()));
    const uint32_t first = cells_in_row(action).back();
    b.repeat([&](Value* run) {
      Value* number = b.CreateMul(run, b.getInt32(abi::kRunShards));
      for (size_t i = 0; i < words.size(); ++i) {
        b.asm_volatile(b.getVoidTy(), "st.global.cg.u64 [$0], $1",
                       {b.CreateAdd(lent_shard(b, number), b.getInt64(8 * (first + i))), words[i]});
      }
      return b.CreateICmpULT(b.CreateAdd(number, b.getInt32(abi::kRunShards)), lent_shard_mask(b));
    });
  };
  // The first test is enough for nearly all warps.
  b.branch(b.CreateIsNull(b.special("%ctaid.x")), [&] {
    Value* place = b.CreateOr({b.special("%ctaid.y"), b.special("%ctaid.z"),
                               b.low_half(lower_thread_field(b, probes::Field::Warp))});
    b.branch(b.CreateAnd(b.CreateIsNull(place), has_lent_shards(b)), write);
  });
}

}  // namespace ptxprobe::injector
