// Tensor-core instructions of one warp. The fragments' layouts are those of the PTX ISA.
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

}  // namespace

void Executor::run_matrix(const Path& path, const Instruction& in) {
  if (warp_.live != ~LaneMask{0})
    fail(FaultKind::kIllegalInstruction, path, 0, "part of the warp has ended");
  in.opcode == "mma" ? multiply_matrices(path, in) : move_matrices(path, in);
}

/// Shapes m16n8kK. Sums are exact until the end, where a GPU may round earlier.
void Executor::multiply_matrices(const Path& path, const Instruction& in) {
  if (in.types.size() != 4) fail(FaultKind::kUnsupported, path, 0, "that form");
  const Type result = in.types[0];
  const unsigned depth = in.has("m16n8k8") ? 8 : in.has("m16n8k16") ? 16 : 32;
  const unsigned packed = 32 / in.types[1].bits;
  const unsigned tiles = depth / (kRowLanes * packed);  // Along K. A has twice as many registers.
  const unsigned results_packed = 32 / result.bits;
  std::vector<LaneValues> results(in.dst.size());
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned i = 0; i < 4; ++i) {
      const unsigned column = lane % kRowLanes * 2 + i % 2;
      long double sum = element(read_lane(path, in.src.at(3 * tiles + i / results_packed), lane),
                                i % results_packed, result);
      for (unsigned k = 0; k < depth; ++k) {
        const unsigned tile = k / (kRowLanes * packed);
        const unsigned holder = k / packed % kRowLanes;
        const uint64_t a =
            read_lane(path, in.src[2 * tile + i / 2], lane / kRowLanes * kRowLanes + holder);
        const uint64_t b = read_lane(path, in.src[2 * tiles + tile], column * kRowLanes + holder);
        sum += element(a, k % packed, in.types[1]) * element(b, k % packed, in.types[2]);
      }
      if (in.has("satfinite")) sum = std::clamp<long double>(sum, INT32_MIN, INT32_MAX);
      const uint64_t bits = result.is_float() ? from_real(sum, result) : static_cast<int64_t>(sum);
      results.at(i / results_packed)[lane] |= low_bits(bits, result.bits)
                                              << i % results_packed * result.bits;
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
