// One place where probes can attach.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "injector/analysis/copies.h"
#include "injector/analysis/waits.h"
#include "probes/catalogue.h"

namespace ptxprobe::injector {

struct Site {
  probes::AttachPoint point{};
  uint32_t id = 0;      ///< Its index among the kernel's sites, whatever the spec.
  size_t function = 0;  ///< Index in the slice.
  ptxparse::BlockId block = 0;
  /// Its probes see the state before this statement. The body's size for falling off its end.
  size_t statement = 0;
  size_t origin = 0;  ///< The statement that gives it its lines, and that `instruction` is.
  const ptxparse::Instruction* instruction = nullptr;
  /// The innermost around it that does work, or the one that it leaves.
  std::optional<ptxparse::LoopId> loop;
  std::optional<ptxparse::MemoryAccess> access;
  std::optional<Copy> copy;
  /// Where the access or the copy goes: kGeneric if only the address tells.
  ptxparse::Space space = ptxparse::Space::kGeneric;

  /// Every instruction has one site for which this holds, under its most telling attach point.
  bool is_instruction() const {
    return instruction != nullptr && point != probes::AttachPoint::Block;
  }
  /// The same place as `instruction`, `region` or `warp.exit` sees it.
  Site as(probes::AttachPoint other) const {
    Site site = *this;
    site.point = other;
    return site;
  }

  /// The operand that gives its bytes, for a copy or a bulk store that has one.
  std::optional<size_t> size_operand() const {
    return access ? access->size : copy ? copy->size : std::nullopt;
  }
  /// Whether each lane accesses `size` bytes at its own address.
  bool is_by_lane() const {
    return access ? !access->is_whole_matrix && !access->size : copy && copy->lane_bytes != 0;
  }

  bool ends_thread() const {
    return point == probes::AttachPoint::KernelExit || point == probes::AttachPoint::WarpExit;
  }
  /// It fires only in lanes whose attempt succeeds.
  bool is_attempt() const {
    return point == probes::AttachPoint::Barrier && is_wait_attempt(*instruction);
  }
  /// Whether some lanes that get here may not be active.
  bool is_conditional() const {
    using enum probes::AttachPoint;
    if (point == LoopExit || point == WarpExit) return true;
    if (point == Branch || point == Block || point == Region || point == KernelExit) return false;
    return instruction != nullptr && (instruction->guard || is_attempt());
  }
};

}  // namespace ptxprobe::injector
