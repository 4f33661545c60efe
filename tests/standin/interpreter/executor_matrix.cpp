// Tensor-core instructions. The fragments' layouts are those of the PTX ISA.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "tests/standin/interpreter/executor.h"

namespace ptxprobe::standin {
namespace {

/// Each register of a fragment is an 8-row tile, where four lanes hold a row between them.
constexpr unsigned kTileRows = 8;
constexpr unsigned kRowLanes = 4;

using Tile = std::array<std::array<uint16_t, kTileRows>, kTileRows>;

uint16_t& cell(Tile& tile, unsigned lane, unsigned half, bool is_transposed) {
  const unsigned column = lane % kRowLanes * 2 + half;
  return is_transposed ? tile[column][lane / kRowLanes] : tile[lane / kRowLanes][column];
}

long double element(uint64_t bits, unsigned index, Type type) {
  bits = extend(bits >> index * type.bits, type);
  return type.is_float() ? to_double(bits, type)
                         : static_cast<long double>(static_cast<int64_t>(bits));
}

uint64_t round_sum(const Instruction& in, long double sum) {
  if (in.has("satfinite")) sum = std::clamp<long double>(sum, INT32_MIN, INT32_MAX);
  return low_bits(in.type.is_float() ? from_real(sum, in.type) : static_cast<int64_t>(sum),
                  in.type.bits);
}

}  // namespace

void Executor::run_matrix(const Path& path, const Instruction& in) {
  if (warp_.live != ~LaneMask{0})
    fail(FaultKind::kIllegalInstruction, path, 0, "part of the warp has ended");
  if (in.opcode == "wgmma") return multiply_in_warpgroup(path, in);
  in.opcode == "mma" ? multiply_matrices(path, in) : move_matrices(path, in);
}

/// Shapes m16n8kK. Sums are exact until the end, where a GPU may round earlier.
void Executor::multiply_matrices(const Path& path, const Instruction& in) {
  if (in.types.size() != 4) fail(FaultKind::kUnsupported, path, 0, "that form");
  const Type result = in.types[0];
  const bool is_sparse = in.has("sp") || in.has("sp::ordered_metadata");
  const unsigned full_depth = in.has("m16n8k8")    ? 8
                              : in.has("m16n8k16") ? 16
                              : in.has("m16n8k32") ? 32
                                                   : 64;
  const unsigned depth = is_sparse ? full_depth / 2 : full_depth;  // Of what A stores.
  const unsigned packed = 32 / in.types[1].bits;
  const unsigned a_registers = 2 * depth / (kRowLanes * packed);
  const unsigned c_first = a_registers + full_depth / (kRowLanes * packed);
  if (is_sparse && a_registers != 4) fail(FaultKind::kUnsupported, path, 0, "that shape");
  // The column of A's stored element `k`. Two bits of metadata place each, or four for tf32.
  const auto column_of = [&](unsigned group, unsigned half, unsigned k) -> unsigned {
    if (!is_sparse) return k;
    const unsigned bit = k * (packed == 1 ? 4 : 2);
    const unsigned holder =
        packed == 4 ? bit / 32 * 2 + half : read_lane(path, in.src.back(), 0) * 2 + bit / 16;
    const unsigned index = read_lane(path, in.src[in.src.size() - 2], group * kRowLanes + holder) >>
                               (packed == 4 ? bit % 32 : half * 16 + bit % 16) &
                           3;
    return packed == 1 ? 2 * k + index / 2 : k / 2 * 4 + index;
  };
  const unsigned results_packed = 32 / result.bits;
  std::vector<LaneValues> results(in.dst.size());
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned i = 0; i < 4; ++i) {
      const unsigned column = lane % kRowLanes * 2 + i % 2;
      long double sum = element(read_lane(path, in.src.at(c_first + i / results_packed), lane),
                                i % results_packed, result);
      for (unsigned k = 0; k < depth; ++k) {
        const unsigned tile = k / (kRowLanes * packed);
        const unsigned holder = k / packed % kRowLanes;
        const uint64_t a =
            read_lane(path, in.src[2 * tile + i / 2], lane / kRowLanes * kRowLanes + holder);
        const unsigned row = column_of(lane / kRowLanes, i / 2, k);
        const uint64_t b = read_lane(path, in.src[a_registers + row / (kRowLanes * packed)],
                                     column * kRowLanes + row / packed % kRowLanes);
        sum += element(a, k % packed, in.types[1]) * element(b, row % packed, in.types[2]);
      }
      results.at(i / results_packed)[lane] |= round_sum(in, sum)
                                              << i % results_packed * result.bits;
    }
  }
  for (size_t i = 0; i < results.size(); ++i) path.frame->registers[in.dst[i].value] = results[i];
}

/// Each warp computes its 16 rows at once, without waiting for the other three.
void Executor::multiply_in_warpgroup(const Path& path, const Instruction& in) {
  const Type result = in.types.at(0);
  const unsigned packed = 32 / in.types.at(1).bits;
  const size_t b_descriptor = in.has_fragment ? 4 : 1;
  const auto option = [&](size_t index, int32_t otherwise) {
    index += b_descriptor + 2;
    return index < in.src.size() ? static_cast<int32_t>(read_lane(path, in.src[index], 0))
                                 : otherwise;
  };
  // Shared memory holds tiles of 8 rows of 16 bytes. A row runs along K, unless it is transposed.
  const auto from_shared = [&](size_t source, bool is_transposed, unsigned line, unsigned k,
                               Type type) {
    const uint64_t descriptor = read_lane(path, in.src[source], 0);
    if (descriptor >> 62 != 0) fail(FaultKind::kUnsupported, path, 0, "a swizzle");
    const auto field = [&](unsigned shift) { return low_bits(descriptor >> shift, 14) * 16; };
    const unsigned row_length = 4 * packed;
    const uint64_t address =
        (uint64_t{block_.rank} << kSharedOffsetBits) + field(0) + k / row_length * field(16) +
        line / kTileRows * field(32) +
        (is_transposed ? k % kTileRows * 16 + line % kTileRows * 2
                       : line % kTileRows * 16 + k % row_length * type.bytes());
    uint64_t bits = 0;
    std::memcpy(&bits,
                locate_address(path, Op::kLoad, Space::kShared, address, 0, type.bytes()).data,
                type.bytes());
    return element(bits, 0, type);
  };
  const unsigned results_packed = 32 / result.bits;
  std::vector<LaneValues> results(in.dst.size());
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const bool adds = (read_lane(path, in.src.at(b_descriptor + 1), lane) & 1) != 0;
    for (unsigned i = 0; i < in.dst.size() * results_packed; ++i) {
      const unsigned half = i / 2 % 2;
      const unsigned row = (warp_.index % 4 * 2 + half) * kTileRows + lane / kRowLanes;
      const unsigned column = i / 4 * kTileRows + lane % kRowLanes * 2 + i % 2;
      long double sum = adds ? element(read_lane(path, in.dst[i / results_packed], lane),
                                       i % results_packed, result)
                             : 0;
      for (unsigned k = 0; k < 2 * kRowLanes * packed; ++k) {
        const long double a =
            in.has_fragment
                ? element(read_lane(path, in.src[k / (kRowLanes * packed) * 2 + half],
                                    lane / kRowLanes * kRowLanes + k / packed % kRowLanes),
                          k % packed, in.types[1])
                : from_shared(0, option(2, 0) != 0, row, k, in.types[1]);
        const long double b = from_shared(b_descriptor, option(in.has_fragment ? 2 : 3, 0) != 0,
                                          column, k, in.types.at(2));
        sum += option(0, 1) * a * option(1, 1) * b;
      }
      results[i / results_packed][lane] |= round_sum(in, sum) << i % results_packed * result.bits;
    }
  }
  for (size_t i = 0; i < results.size(); ++i) path.frame->registers[in.dst[i].value] = results[i];
}

void Executor::move_matrices(const Path& path, const Instruction& in) {
  const bool loads = in.opcode == "ldmatrix";
  const bool stores = in.opcode == "stmatrix";
  std::vector<Tile> tiles(stores ? in.src.size() - 1 : in.dst.size());
  for (unsigned i = 0; i < tiles.size(); ++i) {
    for (unsigned lane = 0; !loads && lane < kWarpSize; ++lane) {
      const uint64_t word = read_lane(path, in.src[stores ? i + 1 : 0], lane);
      for (const unsigned half : {0, 1})
        cell(tiles[i], lane, half, stores && in.has("trans")) = word >> 16 * half;
    }
    for (unsigned row = 0; (loads || stores) && row < kTileRows; ++row) {
      auto& cells = tiles[i][row];
      uint8_t* data = locate(path, in, i * kTileRows + row, sizeof(cells)).data;
      loads ? std::memcpy(cells.data(), data, sizeof(cells))
            : std::memcpy(data, cells.data(), sizeof(cells));
    }
  }
  for (unsigned i = 0; i < in.dst.size(); ++i) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      write_lane(path, in.dst[i], lane,
                 uint32_t{cell(tiles[i], lane, 1, in.has("trans"))} << 16 |
                     cell(tiles[i], lane, 0, in.has("trans")));
    }
  }
}

}  // namespace ptxprobe::standin
