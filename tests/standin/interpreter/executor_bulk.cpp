// Bulk copies, tensor copies and `st.async`. They finish at once.
#include <cstring>
#include <optional>
#include <vector>

#include "tests/standin/interpreter/alu.h"
#include "tests/standin/interpreter/executor.h"
#include "tests/standin/interpreter/tensor_map.h"

namespace ptxprobe::standin {
namespace {

constexpr unsigned kWordBytes = sizeof(uint32_t);

size_t rank_of(const Instruction& in) {
  return in.has("1d")   ? 1
         : in.has("2d") ? 2
         : in.has("3d") ? 3
         : in.has("4d") ? 4
         : in.has("5d") ? 5
                        : 0;
}

uint32_t reduce_word(const Instruction& in, uint32_t old, uint32_t word) {
  Instruction operation{.op = Op::kAtomic, .modifiers = in.modifiers, .type = in.type};
  if (in.types.empty()) operation.type = {Kind::kUnsigned, 32};
  if (operation.type.bits == 16) operation.type = {in.type.kind, 32, true};
  operation.source_type = operation.result_type = operation.type;
  return reduce(operation, old, word, 0);
}

}  // namespace

uint64_t Executor::bulk_operand(const Path& path, const Instruction& in, size_t index,
                                unsigned lane) {
  return read_lane(path, in.src.at(index), lane) + in.offsets[index];
}

std::vector<std::optional<uint64_t>> Executor::tensor_words(const Path& path, const Instruction& in,
                                                            size_t first, unsigned lane) {
  std::array<uint64_t, sizeof(TensorMap) / 8> bits;
  for (size_t i = 0; i < bits.size(); ++i) {
    const uint64_t address = bulk_operand(path, in, first, lane) + 8 * i;
    std::memcpy(&bits[i], locate_address(path, Op::kLoad, Space::kGeneric, address, lane, 8).data,
                8);
  }
  const auto map = std::bit_cast<TensorMap>(bits);
  std::vector<std::optional<uint64_t>> words = {map.address};
  for (size_t axis = 0; axis < rank_of(in); ++axis) {
    const std::vector<std::optional<uint64_t>> inner = std::exchange(words, {});
    for (uint32_t i = 0; i < map.box[axis]; ++i) {
      const uint32_t at = bulk_operand(path, in, first + 1 + axis, lane) + i;
      for (const std::optional<uint64_t>& word : inner)
        words.push_back(word && at < map.extents[axis]
                            ? std::optional(*word + at * map.strides[axis])
                            : std::nullopt);
    }
  }
  return words;
}

void Executor::copy_bulk(const Path& path, const Instruction& in, unsigned lane) {
  size_t next = 0;
  const auto take = [&] { return bulk_operand(path, in, next++, lane); };
  const auto word_at = [&](Op op, Space space, uint64_t address) {
    return reinterpret_cast<uint32_t*>(
        locate_address(path, op, space, space == Space::kShared ? low_bits(address, 32) : address,
                       lane, kWordBytes)
            .data);
  };
  const bool signals = in.has("mbarrier::complete_tx::bytes");
  const size_t rank = rank_of(in);
  launch_.activity.changed_memory = true;

  // The address of each word on one side. Those outside a tensor have none.
  const auto take_side = [&](bool is_tensor, size_t count) {
    std::vector<std::optional<uint64_t>> words;
    if (is_tensor) {
      words = tensor_words(path, in, std::exchange(next, next + 1 + rank), lane);
    } else {
      for (uint64_t address = take(); words.size() < count; address += kWordBytes)
        words.emplace_back(address);
    }
    return words;
  };
  const bool is_store = in.opcode == "st";
  const size_t count = is_store    ? in.src.size() - 2
                       : rank != 0 ? tensor_words(path, in, signals ? 1 : 0, lane).size()
                                   : low_bits(bulk_operand(path, in, 2, lane), 32) / kWordBytes;
  const auto targets = take_side(rank != 0 && !signals, count);
  std::vector<uint32_t> values;
  if (is_store) {
    while (values.size() < count) values.push_back(take());
  } else {
    const Space space = signals && in.has("global") ? Space::kGlobal : Space::kShared;
    for (const std::optional<uint64_t>& source : take_side(rank != 0 && signals, count))
      values.push_back(source ? *word_at(Op::kLoad, space, *source) : 0);
    if (rank == 0) ++next;
  }

  if (!signals) {
    for (size_t i = 0; i < count; ++i) {
      if (!targets[i]) continue;
      uint32_t& word = *word_at(Op::kStore, Space::kGlobal, targets[i].value_or(0));
      word = in.has("reduce") ? reduce_word(in, word, values[i]) : values[i];
    }
    return;
  }
  const uint64_t mbarrier = low_bits(take(), 32);
  const bool is_multicast = in.has("multicast::cluster");
  for_lanes(is_multicast ? low_bits(take(), 16) : 1, [&](uint64_t block) {
    const auto there = [&](uint64_t address) {
      return is_multicast ? low_bits(address, kSharedOffsetBits) | block << kSharedOffsetBits
                          : address;
    };
    for (size_t i = 0; i < count; ++i)
      *word_at(Op::kStore, Space::kShared, there(targets[i].value_or(0))) = values[i];
    complete_bytes(path, there(mbarrier), lane, count * kWordBytes);
  });
}

}  // namespace ptxprobe::standin
