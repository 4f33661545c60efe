// Finds the sites at which a probe cannot give a true answer.
#include <fmt/core.h>

#include <algorithm>

#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::AttachPoint;
using probes::Expr;
using probes::ExprKind;
using probes::Fact;
using probes::Field;
using probes::Probe;
using probes::Term;

bool may_fire(const Probe& probe, const Facts& facts) {
  return !is_constant(specialise_condition(probe.when, facts), false);
}

struct Unknown {
  std::vector<Field> fields;
  std::string_view cause;
};

Unknown unknown_fields(const KernelSites& sites, const CodeSite& site, bool counts_conflicts) {
  using enum Field;
  const Instruction& instruction = *site.instruction;
  if (!is_known_opcode(instruction)) return {{Dst, Srcs}, "ptxprobe does not know the instruction"};
  if (instruction.opcode == "tcgen05" && instruction.has("mma")) {
    return {{Dst}, "its result is in tensor memory"};
  }
  if (site.copy && !site.copy->address) {
    return {{Addr, Size, Bounds, Allocation}, "only its descriptor knows its address and size"};
  }
  if (!site.access) return {};
  const bool may_be_shared = site.space == Space::kShared || site.space == Space::kGeneric;
  if (site.access->is_whole_matrix) {
    Unknown unknown{{SameAddrLanes}, "the ISA does not say which lane accesses which element"};
    if (may_be_shared) unknown.fields.push_back(BankConflicts);
    if (site.space != Space::kShared) {
      unknown.fields.insert(unknown.fields.end(), {Sectors, SectorsNeeded, Bounds, Allocation});
    }
    return unknown;
  }
  if (may_be_shared && counts_conflicts &&
      sites.machine_access(site).kind == MachineAccess::Kind::Unknown) {
    return {{BankConflicts}, "ptxas may merge it with other accesses, in a way that is not known"};
  }
  return {};
}

/// The site as it would be if the `unknown` fields were known.
Facts assuming_known(const KernelSites& sites, const CodeSite& site,
                     const std::vector<Field>& unknown) {
  Facts facts(sites, site);
  for (const Field field : unknown) {
    const bool is_operand = probes::info(field).type == probes::FieldType::Operand;
    facts.assume(field, is_operand ? Fact::operand(probes::Element::F32) : Fact::run_time());
  }
  return facts;
}

using Reading = Gaps::Reading;

/// How `expr` reads its operand `index`, given how it is read itself.
Reading reading_of(const Expr& expr, size_t index, Reading own) {
  using enum probes::Function;
  const auto is_whole_number = [](const Expr& operand) {
    return operand.kind == ExprKind::Number && operand.scalar != probes::Scalar::F64;
  };
  switch (expr.kind) {
    case ExprKind::Call:
      if (expr.function == IsNan || expr.function == IsInf) return Reading::Float;
      if (expr.function >= AsF16 && expr.function <= AsS64) return Reading::Bits;
      return expr.function == Has || expr.function == Popcount ? Reading::Bits : Reading::Number;
    case ExprKind::Equal:
    case ExprKind::NotEqual:
      return std::ranges::any_of(expr.operands, is_whole_number) ? Reading::Bits : Reading::Number;
    case ExprKind::Select: return index == 0 ? Reading::Bits : own;
    case ExprKind::Not:
    case ExprKind::And:
    case ExprKind::Or:
    case ExprKind::BitNot:
    case ExprKind::BitAnd:
    case ExprKind::BitOr:
    case ExprKind::BitXor:
    case ExprKind::ShiftLeft:
    case ExprKind::ShiftRight: return Reading::Bits;
    default: return Reading::Number;
  }
}

/// The most that `expr` assumes about the type of `field`.
Reading strictest_reading(const Expr& expr, Field field, Reading own) {
  Reading strictest = is_field(expr, field) ? own : Reading::Bits;
  for (size_t i = 0; i < expr.operands.size(); ++i) {
    strictest =
        std::max(strictest, strictest_reading(expr.operands[i], field, reading_of(expr, i, own)));
  }
  return strictest;
}

}  // namespace

const Gaps::Reads& Gaps::reads_of(const Probe& probe) {
  Reads& reads = reads_[&probe];
  if (!reads.expressions.empty()) return reads;
  // In these, a null or a misread value would go unnoticed. In captures and keys the user sees it.
  reads.expressions = {&probe.when};
  for (const probes::Aggregate& own : probe.aggregates) reads.expressions.push_back(&own.expr);
  for (const probes::Assignment& set : probe.sets) reads.expressions.push_back(&set.expr);
  reads.counts_conflicts = std::ranges::any_of(
      reads.expressions, [](const Expr* expr) { return names_field(*expr, Field::BankConflicts); });
  for (const Field field : {Field::Value, Field::Dst, Field::Src, Field::Srcs}) {
    Reading reading = Reading::Bits;
    for (const Expr* expr : reads.expressions) {
      const Reading own = expr == &probe.when ? Reading::Bits : Reading::Number;
      reading = std::max(reading, strictest_reading(*expr, field, own));
    }
    if (reading != Reading::Bits) reads.operands.emplace_back(field, reading);
  }
  return reads;
}

void Gaps::check_fields(const CodeSite& site, const Probe& probe) {
  const Reads& reads = reads_of(probe);
  const auto [fields, cause] = unknown_fields(sites_, site, reads.counts_conflicts);
  if (fields.empty()) return;
  const Facts full = assuming_known(sites_, site, fields);
  const Facts known(sites_, site);
  if (!may_fire(probe, full)) return;
  const bool matters = std::ranges::any_of(reads.expressions, [&](const Expr* expr) {
    return specialise(*expr, full).terms != specialise(*expr, known).terms;
  });
  if (matters) add(site, probe, std::string(cause));
}

void Gaps::check_hidden_access(const CodeSite& site, const Probe& probe) {
  const MemoryUse use = memory_use(*site.instruction);
  const bool is_unknown = use == MemoryUse::kUnknown;
  if (!is_unknown && (use < MemoryUse::kOpaqueLoad || use > MemoryUse::kOpaqueAtomic)) return;
  // Sectors and bounds mean nothing for a texture: the hardware lays it out and clamps accesses.
  std::vector<Field> fields = {Field::Size, Field::Value, Field::Dst};
  if (is_unknown) fields.insert(fields.end(), {Field::Sectors, Field::Bounds, Field::Allocation});
  CodeSite visible = site;
  visible.space = Space::kGlobal;
  const auto could_fire = [&](AttachPoint point, AccessKind kind, MemoryUse hidden) {
    if (!probe.at.contains(point) || (use != hidden && !is_unknown)) return false;
    visible.point = point;
    // As a whole matrix, it has no per-lane fields.
    visible.access =
        std::make_shared<MemoryAccess>(MemoryAccess{.kind = kind, .is_whole_matrix = true});
    return may_fire(probe, assuming_known(sites_, visible, fields));
  };
  if (could_fire(AttachPoint::Load, AccessKind::kLoad, MemoryUse::kOpaqueLoad) ||
      could_fire(AttachPoint::Store, AccessKind::kStore, MemoryUse::kOpaqueStore) ||
      could_fire(AttachPoint::Atomic, AccessKind::kAtomic, MemoryUse::kOpaqueAtomic)) {
    add(site, probe,
        is_unknown ? "ptxprobe does not know whether the instruction accesses memory"
                   : "only the hardware knows the address in a texture or a surface");
  }
}

void Gaps::check_types(const CodeSite& site, const Probe& probe, const Action& action) {
  if (!site.access) return;
  for (const auto& [field, reading] : reads_of(probe).operands) {
    const auto is_read = [&](const Term& term) {
      return term.op == probes::Op::Operand && term.field == field;
    };
    // A test for a NaN in 8 bits folds to false, and so reads nothing.
    if (!action.has(is_read) && reading != Reading::Float) continue;
    const auto is_misread = [&](const OperandElement& element) {
      // An instruction's own `.u32` or `.s32` is good enough for a number.
      return element.is_type_unknown &&
             (reading == Reading::Float || element.type <= probes::Element::B64);
    };
    if (std::ranges::none_of(operand_elements(sites_, site, field), is_misread) ||
        !may_fire(probe, assuming_known(sites_, site, {field}))) {
      continue;
    }
    add(site, probe,
        fmt::format("the type of `{0}` is not known, or is a float of 8 bits; state it, as in "
                    "as_f32({0}) or as_bf16({0} >> 16)",
                    probes::info(field).name));
  }
}

std::string gap_message(const std::string& probe, const abi::Site& first, size_t count,
                        const std::string& cause) {
  const std::string place =
      first.file.empty()
          ? (first.is_lifted ? fmt::format("SASS:{:#x}", first.pc)
                             : fmt::format("PTX line {}", first.ptx_line))
          : fmt::format("{}:{}", first.file.substr(first.file.rfind('/') + 1), first.line);
  return fmt::format("probe '{}' cannot judge {} at {}{}: {}", probe, first.opcode, place,
                     count == 1 ? "" : fmt::format(" and {} more", count - 1), cause);
}

std::vector<std::string> Gaps::messages() const {
  std::vector<std::string> messages;
  messages.reserve(gaps_.size());
  for (const auto& [key, ids] : gaps_) {
    const abi::Site first = Facts(sites_, sites_.all()[ids.front()]).describe(0);
    messages.push_back(gap_message(key.first, first, ids.size(), key.second));
  }
  return messages;
}

}  // namespace ptxprobe::injector
