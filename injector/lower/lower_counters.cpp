// Updates counters in memory: in a shard of the twin's cells, or in a row of a hash table.
#include <algorithm>
#include <map>

#include "injector/lower/lowering.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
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

/// A table is at most half full while it has room, so all these fail once in 2^32 keys.
constexpr uint32_t kMaxSlotsTried = 32;

// SplitMix64's steps.
Value* mix(WarpBuilder& b, Value* bits) {
  bits = b.CreateMul(b.CreateXor(bits, b.CreateLShr(bits, 30)), b.getInt64(0xBF58476D1CE4E5B9));
  bits = b.CreateMul(b.CreateXor(bits, b.CreateLShr(bits, 27)), b.getInt64(0x94D049BB133111EB));
  return b.CreateXor(bits, b.CreateLShr(bits, 31));
}

/// Makes the word `wanted` if it is still zero. False if it is something else.
Value* claim(WarpBuilder& b, Value* address, Value* wanted, Value* tries) {
  Value* seen = b.asm_if(tries, wanted, "ld.relaxed.gpu.global.u64 $0, [$2]", {address});
  Value* is_free = b.CreateAnd(tries, b.CreateIsNull(seen));
  seen = b.asm_if(is_free, seen, "atom.global.cas.b64 $0, [$2], 0, $3", {address, wanted});
  return b.CreateOr(b.CreateIsNull(seen), b.CreateICmpEQ(seen, wanted));
}

/// Open addressing in the hash table of rows with run-time keys. abi::CellCounts describes a slot.
class RowSearch {
 public:
  RowSearch(WarpBuilder& builder, const std::vector<Value*>& key, uint32_t slots, Value* fires)
      : b_(builder), slots_(slots), fires_(fires) {
    Value* tag = b_.widen(b_.CreateAdd(b_.read({ArgKind::Group}), b_.getInt32(1)));
    hash_ = tag;
    for (size_t i = 0; i < key.size(); ++i) {
      tag = b_.CreateOr(tag, b_.CreateShl(b_.widen(b_.CreateIsNull(key[i])), 32 + i));
      hash_ = b_.CreateAdd(b_.CreateMul(hash_, b_.getInt64(0x9E3779B97F4A7C15)), key[i]);
      hash_ = mix(b_, hash_);
    }
    words_ = {tag};
    words_.insert(words_.end(), key.begin(), key.end());
  }

  /// A word is written only once. So a match holds however old the L1 cache's copy is, and all
  /// words can be asked for at once.
  Value* try_first_slot() {
    Value* slot = slot_at(b_.getInt32(0));
    Value* fits = fires_;
    for (size_t i = 0; i < words_.size(); ++i) {
      Value* seen = b_.asm_if(fires_, b_.getInt64(0), "ld.global.ca.u64 $0, [$2]", {word(slot, i)});
      fits = b_.CreateAnd(fits, b_.CreateICmpEQ(seen, words_[i]));
    }
    return row_if(fits, slot);
  }

  Value* find_or_claim() {
    Value* row = nullptr;
    b_.repeat([&](Value* trip) {
      Value* slot = slot_at(trip);
      Value* fits = fires_;
      for (size_t i = 0; i < words_.size(); ++i) {
        Value* tries = b_.CreateAnd(fits, b_.CreateIsNotNull(words_[i]));
        fits = b_.CreateAnd(fits, claim(b_, word(slot, i), words_[i], tries));
      }
      row = row_if(fits, slot);
      Value* has_more = b_.CreateICmpULT(trip, b_.getInt32(std::min(slots_, kMaxSlotsTried) - 1));
      return b_.CreateAnd({fires_, b_.CreateNot(fits), has_more});
    });
    return row;
  }

 private:
  Value* slot_at(Value* trip) {
    Value* first = b_.low_half(hash_);
    Value* step = b_.CreateOr(b_.low_half(b_.CreateLShr(hash_, 32)), 1);
    Value* index = b_.CreateAnd(b_.CreateAdd(first, b_.CreateMul(trip, step)), slots_ - 1);
    Value* table = b_.CreateAdd(b_.counters(), b_.read({ArgKind::TableOffset}));
    Value* slot_bytes = b_.widen(b_.read({ArgKind::SlotBytes}));
    return b_.CreateAdd(table, b_.CreateMul(b_.widen(index), slot_bytes));
  }
  Value* word(Value* slot, size_t index) { return b_.CreateAdd(slot, b_.getInt64(8 * index)); }
  Value* row_if(Value* fits, Value* slot) {
    return b_.CreateSelect(fits, word(slot, words_.size()), b_.getInt64(0));
  }

  WarpBuilder& b_;
  uint32_t slots_;
  Value* fires_;
  Value* hash_ = nullptr;
  std::vector<Value*> words_;  ///< The tag, then the key.
};

/// The address of the cells of the key's row, or 0 if the table is full or the lane does not fire.
Value* find_row(WarpBuilder& b, const std::vector<Value*>& key, uint32_t slots, Value* fires) {
  RowSearch search(b, key, slots, fires);
  Value* row = search.try_first_slot();
  Value* is_settled = b.all(b.CreateOr(b.CreateNot(fires), b.CreateIsNotNull(row)));
  return b.fast_path(is_settled, {row}, [&] { return WarpBuilder::Values{search.find_or_claim()}; })
      .front();
}

/// Spreads neighbouring warps and blocks. The SM's id would do as well, but is slow to read.
Value* warp_number(WarpBuilder& b) {
  Value* number = b.low_half(lower_thread_field(b, probes::Field::Warp));
  for (const auto& [name, step] : {std::pair{"%ctaid.x", 9}, {"%ctaid.y", 101}}) {
    number = b.CreateAdd(number, b.CreateMul(b.special(name), b.getInt32(step)));
  }
  return b.per_lane(number);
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
  add_at(b, shard_cell(b, {ArgKind::OverflowCell}, warp_number(b)), CellKind::Count,
         b.widen(b.popcount(turned_away)), b.is_first_of(turned_away));
  return {b.CreateSelect(b.CreateIsNull(row), b.getInt32(0), peers), row};
}

Value* cell_address(WarpBuilder& b, const Destination& to, uint32_t index) {
  const SnippetArg cell{ArgKind::Cell, index};
  if (to.row == nullptr) return shard_cell(b, cell, warp_number(b));
  return b.CreateAdd(to.row, cell_offset(b, cell));
}

void update_by_lane(WarpBuilder& b, const Destination& to, uint32_t index, CellKind kind,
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

Value* shard_offset(WarpBuilder& b, Value* number) {
  Value* shard = b.CreateAnd(number, abi::kShards - 1);
  return b.CreateMul(b.widen(shard), b.widen(b.read({ArgKind::ShardBytes})));
}

Value* cell_offset(WarpBuilder& b, const SnippetArg& cell) {
  return b.widen(b.CreateShl(b.read(cell), 3));
}

Value* shard_cell(WarpBuilder& b, const SnippetArg& cell, Value* number) {
  Value* offset = shard_offset(b, number);
  return b.CreateAdd(b.CreateAdd(b.counters(), offset), cell_offset(b, cell));
}

void add_at(WarpBuilder& b, Value* address, CellKind kind, Value* value, Value* condition) {
  const std::string operation = kind == CellKind::FloatSum         ? "add.f64"
                                : merged_as(kind) == CellKind::Max ? "max.u64"
                                                                   : "add.u64";
  Value* changes = b.CreateAnd(condition, b.CreateIsNotNull(value));
  if (kind == CellKind::FloatSum) value = b.CreateBitCast(value, b.getDoubleTy());
  b.asm_volatile(b.getVoidTy(), "@$0 red.global." + operation + " [$1], $2",
                 {changes, address, value});
  b.lanes_may_merge();
}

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

std::vector<Value*> contribution(WarpBuilder& b, TermLowering& terms, const Update& update,
                                 Value* fires) {
  if (update.kind == CellKind::Count) return {b.widen(fires)};
  const bool is_key = merged_as(update.kind) == CellKind::Max;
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
  const bool is_by_lane = action.storage == Storage::LaneAtomics;
  const auto update_in_turn = [&] {
    for (uint32_t i = 0; i < action.updates.size(); ++i) {
      const CellKind kind = action.updates[i].kind;
      is_by_lane ? update_by_lane(b, to, i, kind, values[i])
                 : update(b, to, i, kind, values[i], is_one_lane);
    }
  };
  if (key.empty() || !is_one_lane || is_by_lane || values.size() < 3 || values.size() > 32 ||
      std::ranges::count(action.updates, CellKind::Histogram, &Update::kind) != 0) {
    return update_in_turn();
  }
  b.branch(
      b.CreateICmpEQ(b.entry_mask(), b.getInt32(UINT32_MAX)),
      [&] { update_row_at_once(b, action, to, fired, values); }, update_in_turn);
}

}  // namespace ptxprobe::injector
