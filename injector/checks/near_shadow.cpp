#include "injector/checks/near_shadow.h"

#include <ranges>

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

// A cell has three stamps: of the last write, the last read, and a read not ordered before that.
constexpr uint32_t kWrite = 0;
constexpr uint32_t kRead = 8;
constexpr uint32_t kOtherRead = 16;
constexpr uint32_t kCellBytes = 24;
/// On each side, for a program that overruns its arrays.
constexpr uint32_t kMargin = 256;

constexpr uint32_t kWarpBits = 5;
constexpr uint32_t kHashBits = 16;
constexpr uint32_t kIsAtomic = 1U << kHashBits;
constexpr uint32_t kSiteShift = kHashBits + 1;
static_assert(kSiteShift + abi::kCheckSiteBits <= 32);

uint32_t lane_bytes(const SharedAccess& access) {
  constexpr uint32_t kMatrixRow = 16;
  return access.site->access->matrix_rows != 0 ? kMatrixRow : access.site->access->bytes;
}

/// The code grows with the cells that an access covers.
bool is_short(const SharedAccess& access, uint32_t cell_shift) {
  constexpr uint32_t kMostCells = 4;
  return access.site->access && !access.site->size_operand() &&
         lane_bytes(access) >> cell_shift <= kMostCells;
}

}  // namespace

uint32_t near_shadow_bytes(const CheckPlan& plan, const RaceSites& sites,
                           const std::vector<const Variable*>& variables) {
  constexpr uint64_t kMostBytes = 13 << 10;
  constexpr uint32_t kPadding = 16;
  // These, lifted code and dynamic arrays rely on where the program's shared memory lies.
  const bool reads_size = plan.slice.has([](const Instruction& own) {
    return own.operands.size() == 2 && own.operands[1].name.ends_with("_smem_size");
  });
  if (sites.needs_clocks || reads_size || plan.sites.is_lifted()) return 0;
  for (const auto& accesses : sites.accesses) {
    for (const SharedAccess& access : std::views::values(accesses)) {
      if (!is_short(access, sites.cell_shift)) return 0;
    }
  }
  uint64_t bytes = kPadding;
  for (const Variable* variable : variables) {
    if (variable->linkage == Linkage::kExtern) return 0;
    bytes += variable->byte_size() + std::max(variable->align, kPadding);
  }
  bytes = ((bytes >> sites.cell_shift) + 1) * kCellBytes + uint64_t{2} * kMargin;
  return bytes <= kMostBytes ? (bytes + kPadding - 1) / kPadding * kPadding : 0;
}

void NearShadow::begin_block() {
  const std::string shadow = code_.context.out.fresh_name("race_shadow");
  code_.add(make_bytes(Space::kShared, shadow, sites_.near_bytes, 16));
  const Operand start = code_.b32("mov.u32", {name(shadow)});
  const Operand warp = code_.b32("shr.u32", {code_.thread_in_block(), integer(kWarpBits)});
  code_.add("mov.b64", {code_.variable(CheckVariable::Shadow), code_.pair(start, warp)});
  code_.call_generated("clear_shared",
                       {code_.b32("add.u32", {start, integer(kMargin)}),
                        code_.b32("mov.u32", {integer(sites_.near_bytes - 2 * kMargin)})});
}

Operand NearShadow::cell_at(const Operand& offset) {
  const Operand shadow = code_.half(code_.variable(CheckVariable::Shadow), 0);
  const Operand window = code_.half(code_.variable(CheckVariable::SharedWindow), 0);
  // ptxas may have put the shadow between the program's variables.
  const Operand is_behind =
      code_.test("setp.ge.u32", {offset, code_.b32("sub.u32", {shadow, window})});
  const Operand own = code_.b32(
      "sub.u32",
      {offset, code_.b32("selp.b32", {integer(sites_.near_bytes), integer(0), is_behind})});
  const Operand index =
      code_.b32("min.u32", {code_.b32("shr.u32", {own, integer(sites_.cell_shift)}),
                            integer((sites_.near_bytes - 2 * kMargin) / kCellBytes - 1)});
  return code_.b32("mad.lo.u32", {index, integer(kCellBytes), shadow});
}

Operand NearShadow::hash_of(const std::array<Operand, 2>& value, uint32_t cell) {
  const uint32_t bits = 8U << sites_.cell_shift;
  Operand part = bits > 64 ? code_.b64("mad.lo.u64", {value[1], integer(31), value[0]})
                           : value[cell * bits / 64 % 2];
  if (bits < 64) part = code_.b64("bfe.u64", {part, integer(cell * bits % 64), integer(bits)});
  const Operand mixed = code_.b64("mul.lo.u64", {part, unsigned_integer(0x9E3779B97F4A7C15)});
  return code_.b32("shr.u32", {code_.half(mixed, 1), integer(32 - kHashBits)});
}

NearShadow::Stamp NearShadow::load(const Operand& cell, uint32_t member) {
  const Operand both = code_.b64("ld.volatile.shared.b64", {address(cell.name, kMargin + member)});
  return {code_.half(both, 0), code_.half(both, 1)};
}

NearShadow::Stamp NearShadow::swap(const Operand& is_active, const Operand& cell, uint32_t member,
                                   const Stamp& own) {
  const Operand both = code_.pair(own.what, own.when);
  code_.add_if(is_active, "atom.shared.exch.b64",
               {both, address(cell.name, kMargin + member), both});
  return {code_.half(both, 0), code_.half(both, 1)};
}

Operand NearShadow::is_unordered(const Stamp& earlier, const Stamp& own, const Operand& is_active) {
  // They differ, but only in their warps.
  const Operand difference = code_.b32("xor.b32", {earlier.when, own.when});
  return code_.test("setp.lt.and.u32", {code_.b32("sub.u32", {difference, integer(1)}),
                                        integer((1 << kWarpBits) - 1), is_active});
}

void NearShadow::check_cell(const Access& access, uint32_t index, const Operand& offset) {
  const Operand& is_active = access.is_active;
  const bool is_atomic = (access.shared.flags & abi::kRaceIsAtomic) != 0;
  const Operand cell = cell_at(offset);
  const Operand time = code_.b32("add.u32", {access.barriers, integer(1)});
  const Stamp own{code_.b32("or.b32", {access.value ? hash_of(*access.value, index) : integer(0),
                                       integer(access.shared.number << kSiteShift |
                                               (is_atomic ? kIsAtomic : 0))}),
                  code_.b32("mad.lo.u32", {time, integer(1 << kWarpBits),
                                           code_.half(code_.variable(CheckVariable::Shadow), 1)})};
  const Stamp replaced = swap(is_active, cell, access.value ? kWrite : kRead, own);

  const Operand found = code_.test("mov.pred", {integer(0)});
  const Stamp other{code_.b32("mov.b32", {integer(0)}), code_.b32("mov.b32", {integer(0)})};
  const auto compare = [&](const Stamp& earlier, const Operand& matters) {
    Operand races = is_unordered(earlier, own, matters);
    if (is_atomic) {
      const Operand flag = code_.b32("and.b32", {earlier.what, integer(kIsAtomic)});
      races = code_.test("setp.eq.and.u32", {flag, integer(0), races});
    }
    code_.add_if(races, "mov.b32", {other.what, earlier.what});
    code_.add_if(races, "mov.b32", {other.when, earlier.when});
    code_.add("or.pred", {found, found, races});
  };
  if (access.value) {
    // Writing the same value twice does no harm.
    const Operand change = code_.b32(
        "and.b32", {code_.b32("xor.b32", {replaced.what, own.what}), integer(2 * kIsAtomic - 1)});
    compare(replaced, code_.test("setp.ne.and.u32", {change, integer(0), is_active}));
    compare(load(cell, kOtherRead), is_active);
    compare(load(cell, kRead), is_active);
  } else {
    compare(load(cell, kWrite), is_active);
    code_.add_if(
        is_unordered(replaced, own, is_active), "st.volatile.shared.b64",
        {address(cell.name, kMargin + kOtherRead), code_.pair(replaced.what, replaced.when)});
  }
  code_.if_any(found, [&] {
    code_.prepare_request({});
    code_.call("report_race",
               {code_.active_lanes(), code_.b32("selp.b32", {integer(1), integer(0), found}),
                code_.b32("mov.b32", {integer(access.shared.number)}),
                code_.b32("shr.u32", {other.what, integer(kSiteShift)}),
                code_.b32("and.b32", {other.when, integer((1 << kWarpBits) - 1)}), offset});
  });
}

void NearShadow::check(const Access& access) {
  const Operand window = code_.variable(CheckVariable::SharedWindow);
  const Operand offset = code_.b32("sub.u32", {access.address, code_.half(window, 0)});
  Access inside = access;
  inside.is_active =
      code_.test("setp.lt.and.u32", {offset, code_.half(window, 1), access.is_active});
  for (uint32_t index = 0; index < lane_bytes(access.shared) >> sites_.cell_shift; ++index)
    check_cell(inside, index, code_.b32("add.u32", {offset, integer(index << sites_.cell_shift)}));
}

}  // namespace ptxprobe::injector
