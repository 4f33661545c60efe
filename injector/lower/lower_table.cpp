// Finds a run-time key's row in its hash table, which abi::CellCounts describes.
#include <algorithm>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

// SplitMix64's finaliser.
Value* mix(WarpBuilder& b, Value* bits) {
  bits = b.CreateMul(b.CreateXor(bits, b.CreateLShr(bits, 30)), b.getInt64(abi::kFirstMixFactor));
  bits = b.CreateMul(b.CreateXor(bits, b.CreateLShr(bits, 27)), b.getInt64(abi::kSecondMixFactor));
  return b.CreateXor(bits, b.CreateLShr(bits, 31));
}

/// Sets the word to `wanted` if it is still 0. False if it holds something else.
Value* claim(WarpBuilder& b, Value* address, Value* wanted, Value* tries) {
  Value* seen = b.asm_if(tries, wanted, "ld.relaxed.gpu.global.u64 $0, [$2]", {address});
  Value* is_free = b.CreateAnd(tries, b.CreateIsNull(seen));
  seen = b.asm_if(is_free, seen, "atom.global.cas.b64 $0, [$2], 0, $3", {address, wanted});
  return b.CreateOr(b.CreateIsNull(seen), b.CreateICmpEQ(seen, wanted));
}

}  // namespace

Values tagged(WarpBuilder& b, const Values& key) {
  Value* tag = b.widen(b.CreateAdd(b.read({ArgKind::Group}), b.getInt32(1)));
  for (size_t i = 0; i < key.size(); ++i)
    tag = b.CreateOr(tag, b.CreateShl(b.widen(b.CreateIsNull(key[i])), 32 + i));
  Values words = {tag};
  words.insert(words.end(), key.begin(), key.end());
  return words;
}

Value* find_row(WarpBuilder& b, const Values& key, uint32_t slots, Value* fires) {
  const Values words = tagged(b, key);
  Value* hash = b.widen(b.low_half(words.front()));
  for (Value* word : key)
    hash = mix(b, b.CreateAdd(b.CreateMul(hash, b.getInt64(abi::kWordFactor)), word));
  const auto slot_at = [&](Value* trip) {
    Value* first = b.low_half(hash);
    Value* step = b.CreateOr(b.low_half(b.CreateLShr(hash, 32)), 1);
    Value* index = b.CreateAnd(b.CreateAdd(first, b.CreateMul(trip, step)), slots - 1);
    Value* table = b.CreateAdd(b.counters(), b.read({ArgKind::TableOffset}));
    Value* slot_bytes = b.widen(b.read({ArgKind::SlotBytes}));
    return b.CreateAdd(table, b.CreateMul(b.widen(index), slot_bytes));
  };
  const auto word = [&](Value* slot, size_t i) { return b.CreateAdd(slot, b.getInt64(8 * i)); };

  // A slot's words are written only once, so a match is valid even from a stale L1 line, and the
  // loads of the first try can all be in flight together.
  Value* slot = slot_at(b.getInt32(0));
  Value* fits = fires;
  for (size_t i = 0; i < words.size(); ++i) {
    Value* seen = b.asm_if(fires, b.getInt64(0), "ld.global.ca.u64 $0, [$2]", {word(slot, i)});
    fits = b.CreateAnd(fits, b.CreateICmpEQ(seen, words[i]));
  }
  Value* row = b.CreateSelect(fits, word(slot, words.size()), b.getInt64(0));
  const auto find_or_claim = [&] {
    b.repeat([&](Value* trip) {
      slot = slot_at(trip);
      fits = fires;
      for (size_t i = 0; i < words.size(); ++i) {
        Value* tries = b.CreateAnd(fits, b.CreateIsNotNull(words[i]));
        fits = b.CreateAnd(fits, claim(b, word(slot, i), words[i], tries));
      }
      row = b.CreateSelect(fits, word(slot, words.size()), b.getInt64(0));
      Value* has_more = b.CreateICmpULT(trip, b.getInt32(std::min(slots, abi::kMaxSlotsTried) - 1));
      return b.CreateAnd({fires, b.CreateNot(fits), has_more});
    });
    return Values{row};
  };
  Value* is_settled = b.all(b.CreateOr(b.CreateNot(fires), b.CreateIsNotNull(row)));
  return b.fast_path(is_settled, {row}, find_or_claim).front();
}

}  // namespace ptxprobe::injector
