#include "injector/lower/lower_rows.h"

#include <algorithm>

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using Kind = Port::Kind;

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
  Value* seen = b.fixed_if(tries, wanted, "ld.relaxed.gpu.global.u64 $0, [$2]", {address});
  Value* is_free = b.CreateAnd(tries, b.CreateIsNull(seen));
  seen = b.fixed_if(is_free, seen, "atom.global.cas.b64 $0, [$2], 0, $3", {address, wanted});
  return b.CreateOr(b.CreateIsNull(seen), b.CreateICmpEQ(seen, wanted));
}

class RowSearch {
 public:
  RowSearch(WarpBuilder& builder, const std::vector<Value*>& key, uint32_t slots, Value* fires)
      : b_(builder), slots_(slots), fires_(fires) {
    Value* tag = b_.widen(b_.CreateAdd(b_.read({Kind::Group}, b_.getInt32Ty()), b_.getInt32(1)));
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
  Value* glance() {
    Value* slot = slot_at(b_.getInt32(0));
    Value* fits = fires_;
    for (size_t i = 0; i < words_.size(); ++i) {
      Value* seen =
          b_.fixed_if(fires_, b_.getInt64(0), "ld.global.ca.u64 $0, [$2]", {word(slot, i)});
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
    Value* first = b_.CreateTrunc(hash_, b_.getInt32Ty());
    Value* step = b_.CreateOr(b_.CreateTrunc(b_.CreateLShr(hash_, 32), b_.getInt32Ty()), 1);
    Value* index = b_.CreateAnd(b_.CreateAdd(first, b_.CreateMul(trip, step)), slots_ - 1);
    Value* table = b_.CreateAdd(b_.counters(), b_.read({Kind::TableOffset}, b_.getInt64Ty()));
    Value* slot_bytes = b_.widen(b_.read({Kind::SlotBytes}, b_.getInt32Ty()));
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

}  // namespace

Value* find_row(WarpBuilder& b, const std::vector<Value*>& key, uint32_t slots, Value* fires) {
  RowSearch search(b, key, slots, fires);
  Value* row = search.glance();
  Value* is_settled = b.all(b.CreateOr(b.CreateNot(fires), b.CreateIsNotNull(row)));
  return b.unless(is_settled, {row}, [&] { return WarpBuilder::Values{search.find_or_claim()}; })
      .front();
}

}  // namespace ptxprobe::injector
