#include <algorithm>

#include "recording/format/little_endian.h"
#include "recording/replay.h"
#include "report/formats.h"
#include "tests/fuzz/targets.h"

namespace ptxprobe::fuzz {
namespace {

using namespace ptxprobe::trace;

constexpr std::string_view kChunkMagic = "\x89PPT";

// The bits of an input's first byte.
constexpr unsigned kAsJson = 1;
constexpr unsigned kKeepChecksums = 2;
constexpr unsigned kTwoFiles = 4;

/// Takes all up to the next magic number for a chunk, and gives it the size and checksums that it
/// needs. Otherwise no change to a payload would get past the chunk reader.
std::string with_right_checksums(std::string_view bytes) {
  std::string mended;
  while (!bytes.empty()) {
    std::string_view piece = bytes.substr(0, bytes.find(kChunkMagic, 1));
    bytes.remove_prefix(piece.size());
    if (!piece.starts_with(kChunkMagic) || piece.size() < kHeaderBytes) {
      mended += piece;
      continue;
    }
    Chunk chunk{.payload = piece.substr(kHeaderBytes)};
    piece.remove_prefix(kChunkMagic.size());
    chunk.version = take<uint16_t>(piece);
    chunk.type = static_cast<ChunkType>(take<uint16_t>(piece));
    take<uint32_t>(piece);
    chunk.run = take<uint64_t>(piece);
    chunk.sequence = take<uint64_t>(piece);
    mended += chunk_bytes(chunk);
  }
  return mended;
}

bool has_intact_chunk(const recording::TraceInput& input) {
  ChunkReader reader(input.open());
  while (const auto chunk = reader.next()) {
    if (is_readable(chunk->version)) return true;
  }
  return false;
}

}  // namespace

void trace(std::string_view input) {
  if (input.empty()) return;
  const auto options = static_cast<unsigned char>(input[0]);
  input.remove_prefix(1);
  const std::string bytes =
      (options & kKeepChecksums) != 0 ? std::string(input) : with_right_checksums(input);
  const size_t split = (options & kTwoFiles) != 0 ? bytes.size() / 2 : bytes.size();
  const std::string_view all = bytes;
  std::vector<recording::TraceInput> inputs = {recording::trace_in_memory(all.substr(0, split))};
  if (split < all.size()) inputs.push_back(recording::trace_in_memory(all.substr(split), "second"));
  // That is the one reason to refuse. Whatever else is wrong must end as a gap in the results.
  if (std::ranges::none_of(inputs, has_intact_chunk)) return;

  Output output("/dev/null");
  output.begin();
  using enum report::ReportFormat;
  recording::replay(inputs, *make_format((options & kAsJson) != 0 ? Json : Text, output));
}

}  // namespace ptxprobe::fuzz
