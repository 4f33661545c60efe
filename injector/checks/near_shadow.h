// For `races`: a block's shadow in its own shared memory, which is far faster than one in global
// memory. It suits a kernel with little shared memory that only whole-block barriers order.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "injector/checks/check_code.h"
#include "injector/checks/race_sites.h"

namespace ptxprobe::injector {

/// The size of such a shadow, or 0 if the kernel can't have one.
uint32_t near_shadow_bytes(const CheckPlan& plan, const RaceSites& sites,
                           const std::vector<const ptxparse::Variable*>& variables);

/// The rules are those of runtime/device/checks/races.cuh without clocks, written in line.
class NearShadow {
 public:
  using Operand = ptxparse::Operand;

  /// What the program is about to do.
  struct Access {
    const SharedAccess& shared;
    Operand is_active;
    Operand address;
    Operand barriers;                             ///< That the thread has passed.
    std::optional<std::array<Operand, 2>> value;  ///< Of a write, in two 64-bit words.
  };

  /// Both must outlive it.
  NearShadow(const RaceSites& sites, CheckCode& code) : sites_(sites), code_(code) {}

  /// Declares and clears it. All threads must get here, once the window is known.
  void begin_block();
  void check(const Access& access);

 private:
  /// Who accessed a cell, and when. All zero is none.
  struct Stamp {
    Operand what;  ///< The site, whether it is atomic, and a hash of what was written.
    Operand when;  ///< The barriers passed, from 1, and below them the warp.
  };

  Operand cell_at(const Operand& offset);
  Operand hash_of(const std::array<Operand, 2>& value, uint32_t cell);
  Stamp load(const Operand& cell, uint32_t member);
  Stamp swap(const Operand& is_active, const Operand& cell, uint32_t member, const Stamp& own);
  Operand is_unordered(const Stamp& earlier, const Stamp& own, const Operand& is_active);
  void check_cell(const Access& access, uint32_t index, const Operand& offset);

  const RaceSites& sites_;
  CheckCode& code_;
};

}  // namespace ptxprobe::injector
