#include "runtime/collector/mirrors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "support/handles.h"

namespace ptxprobe::collector {
namespace {

constexpr uint32_t kMaxRings = 1U << 20;

abi::MirrorLayout checked(abi::MirrorLayout layout) {
  if (layout.ring_count == 0 || layout.ring_count > kMaxRings ||
      !std::has_single_bit(layout.mirror_bytes) || layout.mirror_bytes < abi::kRecordAlignment ||
      layout.mirror_bytes > abi::kMaxRingBytes) {
    throw std::invalid_argument("the rings have an impossible shape");
  }
  return layout;
}

}  // namespace

Mirrors::Mirrors(std::byte* region, abi::MirrorLayout layout)
    : layout_(checked(layout)),
      published_(reinterpret_cast<uint32_t*>(region + layout.published())),
      drained_(reinterpret_cast<uint32_t*>(region + layout.drained())),
      data_(region + layout.mirrors()),
      positions_(drained_, drained_ + layout.ring_count),
      partial_(layout.ring_count) {}

template <class Visit>
void Mirrors::for_each_changed(RingShare share, Visit visit) const {
  constexpr uint32_t kDealt = RingShare::kDealtRings;
  const uint32_t rings = layout_.ring_count;
  uint32_t* const published = published_;
  const uint32_t* const positions = positions_.data();
  for (uint32_t first = share.index * kDealt; first < rings; first += share.count * kDealt) {
    for (uint32_t ring = first, end = std::min(first + kDealt, rings); ring < end; ++ring) {
      const uint32_t position = shared(published[ring]).load(std::memory_order_acquire);
      if (position != positions[ring]) visit(ring, position);
    }
  }
}

uint64_t Mirrors::backlog(RingShare share) const {
  uint64_t bytes = 0;
  for_each_changed(share, [&](uint32_t ring, uint32_t published) {
    bytes += std::min(published - positions_[ring], layout_.mirror_bytes);
  });
  return bytes;
}

uint64_t Mirrors::unfinished_bytes() const {
  uint64_t bytes = 0;
  for (const std::vector<uint64_t>& partial : partial_) bytes += partial.size() * sizeof(uint64_t);
  return bytes;
}

MirrorReader::MirrorReader(Mirrors& mirrors, const TwinTables& tables, RecordSink& sink)
    : mirrors_(mirrors),
      sink_(sink),
      decoder_(tables, sink),
      scratch_((abi::kMaxRecordBytes + mirrors.layout_.mirror_bytes) / sizeof(uint64_t)) {}

uint64_t MirrorReader::sweep(RingShare share) {
  uint64_t bytes = 0;
  mirrors_.for_each_changed(
      share, [&](uint32_t ring, uint32_t published) { bytes += empty_mirror(ring, published); });
  return bytes;
}

void MirrorReader::settle() {
  sink_.flush();
  sink_.forget();
  decoder_.forget();
}

uint32_t MirrorReader::empty_mirror(uint32_t ring, uint32_t published) {
  const uint32_t mirror_bytes = mirrors_.layout_.mirror_bytes;
  std::vector<uint64_t>& partial = mirrors_.partial_[ring];
  const uint32_t from = std::exchange(mirrors_.positions_[ring], published);
  const uint32_t bytes = std::min(published - from, mirror_bytes);
  const auto release = [&] {
    shared(mirrors_.drained_[ring]).store(published, std::memory_order_release);
  };
  if (bytes != published - from || (from | bytes) % abi::kRecordAlignment != 0) {
    skipped_bytes_ += bytes + partial.size() * sizeof(uint64_t);
    partial.clear();
    release();
    return bytes;
  }

  // Copied first: the GPU refills the mirror while this is decoded, and the program can't change a
  // header between its check and its use.
  std::ranges::copy(partial, scratch_.begin());
  auto* out = reinterpret_cast<std::byte*>(scratch_.data() + partial.size());
  const std::byte* mirror = mirrors_.data_ + uint64_t{ring} * mirror_bytes;
  const uint32_t start = from & (mirror_bytes - 1);
  const uint32_t before_wrap = std::min(bytes, mirror_bytes - start);
  std::memcpy(out, mirror + start, before_wrap);
  std::memcpy(out + before_wrap, mirror, bytes - before_wrap);
  release();

  const auto rest = decoder_.decode({scratch_.data(), partial.size() + bytes / sizeof(uint64_t)});
  partial.assign(rest.begin(), rest.end());
  return bytes;
}

}  // namespace ptxprobe::collector
