#include "injector/plan/site_facts.h"

#include <algorithm>

#include "injector/kernel_names.h"
#include "injector/refusal.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::AttachPoint;
using probes::Fact;
using probes::Field;

Fact run_time_if(bool is_there) { return is_there ? Fact::run_time() : Fact::absent(); }

Fact text_if_any(std::string_view text) {
  return text.empty() ? Fact::absent() : Fact::text(std::string(text));
}

Fact space_fact(Space space) {
  const auto choice = [](probes::Space value) {
    return Fact::integer(static_cast<uint64_t>(value));
  };
  switch (space) {
    case Space::kGlobal: return choice(probes::Space::Global);
    case Space::kShared: return choice(probes::Space::Shared);
    case Space::kLocal: return choice(probes::Space::Local);
    case Space::kConst: return choice(probes::Space::Const);
    default: return Fact::run_time();
  }
}

Fact barrier_number(const Instruction& instruction) {
  const size_t index = instruction.has("red") ? 1 : 0;
  const bool is_numbered = instruction.opcode.starts_with("bar") && !instruction.has("warp") &&
                           index < instruction.operands.size() &&
                           instruction.operands[index].kind == OperandKind::kInteger;
  return is_numbered ? Fact::integer(instruction.operands[index].value) : Fact::absent();
}

Fact size_fact(const CodeSite& site) {
  const std::optional<size_t> operand = site.size_operand();
  if (!operand) return site.access ? Fact::integer(site.access->bytes) : Fact::absent();
  const Operand& size = site.instruction->operands[*operand];
  return size.kind == OperandKind::kInteger ? Fact::integer(size.value) : Fact::run_time();
}

/// "%r1", "v.x", or "%q[1]" for part of a register.
std::vector<std::string> names_of(const OperandElements& elements) {
  std::vector<std::string> names;
  for (size_t i = 0; i < elements.size(); ++i) {
    const Operand& holder = elements[i].holder;
    std::string& name = names.emplace_back(holder.name);
    if (!holder.component.empty()) name += '.' + std::string(holder.component.view());
    if (elements[i].position != 0 || (i + 1 < elements.size() && elements[i + 1].position != 0)) {
      name += '[' + std::to_string(elements[i].position) + ']';
    }
  }
  return names;
}

void append(OperandElements& all, const OperandElements& more) {
  all.insert(all.end(), more.begin(), more.end());
}

class OperandFinder {
 public:
  OperandFinder(const KernelSites& sites, const CodeSite& site)
      : site_(site),
        view_(sites.view(site)),
        types_(sites.value_types(site)),
        in_flight_(sites.wgmma_registers(site).before(site.statement)) {}

  OperandElements value() const {
    if (!site_.access || site_.point == AttachPoint::Region) return {};
    const MemoryAccess& access = *site_.access;
    const auto index = access.kind == AccessKind::kLoad ? access.destination : access.value;
    return index ? types_.of_operand(site_.origin, *index) : OperandElements{};
  }

  OperandElements results() const {
    if (!site_.is_instruction() || site_.point == AttachPoint::Region) return {};
    if (waits_for_all_wgmma(*site_.instruction)) return arriving_accumulators();
    OperandElements all;
    for (size_t i = 0; i < readable_operands(); ++i) {
      if (operand_use(*site_.instruction, i).written) {
        append(all, types_.of_operand(site_.origin, i));
      }
    }
    return all;
  }

  /// One entry for each operand.
  std::vector<OperandElements> sources() const {
    std::vector<OperandElements> all;
    for (size_t i = 0; i < readable_operands(); ++i) {
      if (!operand_use(*site_.instruction, i).read) continue;
      OperandElements elements = types_.of_operand(site_.origin, i);
      if (!elements.empty()) all.push_back(std::move(elements));
    }
    return all;
  }

  OperandElements one_register(RegisterId id) const {
    const bool is_readable = site_.statement < view_.function.body.size() &&
                             view_.liveness().is_live_before(id, site_.statement) &&
                             view_.symbols.is_visible(id, site_.statement) &&
                             !in_flight_.contains(id);
    return is_readable ? types_.of_register(id, site_.statement) : OperandElements{};
  }

  OperandElements live_registers() const {
    if (site_.statement == view_.function.body.size()) return {};
    OperandElements all;
    for (const RegisterId id : view_.liveness().live_before(site_.statement)) {
      append(all, one_register(id));
    }
    return all;
  }

 private:
  /// None of a call, of an asynchronous tensor instruction, or of a move of what is in flight.
  size_t readable_operands() const {
    const Instruction* instruction = site_.instruction;
    if (instruction == nullptr || !is_known_opcode(*instruction) || is_call(*instruction) ||
        instruction->opcode == "wgmma" || instruction->opcode == "tcgen05") {
      return 0;
    }
    const auto is_in_flight = [&](const Operand& operand) {
      return in_flight_.contains(view_.symbols.register_id(operand.name, site_.origin));
    };
    const bool moves_accumulator = instruction->opcode == "mov" && !instruction->operands.empty() &&
                                   is_in_flight(instruction->operands.back());
    return moves_accumulator ? 0 : instruction->operands.size();
  }

  OperandElements arriving_accumulators() const {
    OperandElements all;
    for (const auto& [id, writer] : in_flight_) {
      if (view_.liveness().is_live_after(id, site_.origin) &&
          view_.symbols.is_visible(id, site_.origin)) {
        append(all, types_.of_register(id, site_.origin, first_type(*view_.instruction(writer))));
      }
    }
    return all;
  }

  const CodeSite& site_;
  const FunctionView& view_;
  const ValueTypes& types_;
  const WgmmaRegisters::InFlight& in_flight_;
};

}  // namespace

Fact Facts::location(Field field) const {
  const FunctionView& view = sites_.view(site_);
  if (field == Field::PtxLine) {
    const bool is_entry =
        site_.point == AttachPoint::KernelEntry || site_.point == AttachPoint::FunctionEntry;
    const Instruction* instruction = is_entry ? nullptr : view.instruction(site_.origin);
    return Fact::integer((instruction ? instruction->position : view.function.position).line);
  }
  if (view.function.body.empty()) return Fact::absent();
  if (field == Field::Instructions) return Fact::integer(sites_.block_size(site_));
  const auto location = view.source.at(std::min(site_.origin, view.function.body.size() - 1));
  if (!location) return Fact::absent();
  if (field == Field::File) return Fact::text(std::string(location->file));
  if (field == Field::InnerFile) return Fact::text(std::string(location->inner_file));
  return Fact::integer(field == Field::Line ? location->line : location->inner_line);
}

Fact Facts::of_instruction(Field field) const {
  if (site_.instruction == nullptr) return Fact::absent();
  const Instruction& instruction = *site_.instruction;
  switch (field) {
    case Field::Opcode: return Fact::text(instruction.full_opcode());
    case Field::Mnemonic: return Fact::text(instruction.opcode);
    case Field::Type:
      return text_if_any(site_.access ? site_.access->type : last_type(instruction));
    case Field::BarrierId: return barrier_number(instruction);
    default: break;
  }
  const std::optional<CallParts> call = call_parts(instruction);
  if (!call) return text_if_any(branch_target(instruction));
  return call->prototype.empty() ? Fact::text(kernel_names(std::string(call->callee)).short_name)
                                 : Fact::absent();
}

Fact Facts::of_memory(Field field) const {
  if (!site_.access && !site_.copy) return Fact::absent();
  const AccessKind kind = site_.access ? site_.access->kind : site_.copy->kind;
  const bool is_by_lane = site_.is_by_lane();
  const auto may_be = [&](Space space) {
    return site_.space == space || site_.space == Space::kGeneric;
  };
  switch (field) {
    case Field::Access:
      return Fact::text(kind == AccessKind::kLoad    ? "read"
                        : kind == AccessKind::kStore ? "write"
                                                     : "atomic");
    case Field::Size: return size_fact(site_);
    case Field::Space: return space_fact(site_.space);
    case Field::Addr: return run_time_if(site_.access || site_.copy->address);
    case Field::Bounds: {
      const bool has_extent = is_by_lane || (site_.copy && site_.copy->address && site_.copy->size);
      return has_extent && may_be(Space::kGlobal) ? of_launch(&abi::LaunchNeeds::memory_map)
                                                  : Fact::absent();
    }
    case Field::SharedAddr: return run_time_if(site_.copy.has_value());
    case Field::Latency:
      return run_time_if(site_.access && !operand_elements(sites_, site_, Field::Dst).empty());
    case Field::BankConflicts:
      if (!is_by_lane || site_.copy) return run_time_if(is_by_lane);
      return run_time_if(may_be(Space::kShared) &&
                         sites_.machine_access(site_).kind == MachineAccess::Kind::Runs);
    case Field::SameAddrLanes:  // Each lane has its own local memory.
      return site_.space == Space::kLocal ? Fact::integer(1) : run_time_if(is_by_lane);
    default: return run_time_if(is_by_lane && may_be(Space::kGlobal));
  }
}

Fact Facts::of_launch(bool abi::LaunchNeeds::* need) const {
  if (needs_ != nullptr) needs_->*need = true;
  return Fact::run_time();
}

Fact Facts::operand(Field field, uint32_t selector) const {
  const OperandElements elements = operand_elements(sites_, site_, field, selector);
  if (elements.empty()) return Fact::absent();
  Fact fact{.kind = Fact::Kind::Operand, .bits = selector};
  for (const OperandElement& element : elements) fact.elements.push_back(element.type);
  if (field == Field::Registers) fact.names = names_of(elements);
  fact.is_list = elements.size() > 1 || field == Field::Srcs || field == Field::Registers;
  return fact;
}

Fact Facts::field(Field field) const {
  if (!probes::info(field).points.contains(site_.point)) return Fact::absent();
  switch (field) {
    case Field::Kernel: return Fact::text(sites_.names().short_name);
    case Field::Variant: return Fact::text(sites_.variant());
    case Field::Function: return Fact::text(sites_.names(site_.function).short_name);
    case Field::Site: return Fact::integer(site_.id);
    case Field::PtxLine:
    case Field::File:
    case Field::Line:
    case Field::InnerFile:
    case Field::InnerLine:
    case Field::Instructions: return location(field);
    case Field::Opcode:
    case Field::Mnemonic:
    case Field::Type:
    case Field::BarrierId:
    case Field::Target: return of_instruction(field);
    case Field::Access:
    case Field::Size:
    case Field::Addr:
    case Field::SharedAddr:
    case Field::Space:
    case Field::Bounds:
    case Field::Latency:
    case Field::Sectors:
    case Field::SectorsNeeded:
    case Field::BankConflicts:
    case Field::SameAddrLanes: return of_memory(field);
    case Field::Value:
    case Field::Dst:
    case Field::Srcs:
    case Field::Registers: return operand(field, 0);
    case Field::Iteration: return run_time_if(site_.loop.has_value());
    case Field::Phase: return of_launch(&abi::LaunchNeeds::phase);
    default: return Fact::run_time();
  }
}

Fact Facts::source(uint32_t index) const { return operand(Field::Src, index); }

Fact Facts::named_register(const std::string& name) const {
  const RegisterId id = sites_.view(site_).symbols.register_id(name, site_.statement);
  return id == kNoRegister ? Fact::absent() : operand(Field::Reg, id);
}

uint32_t Facts::phase_test(probes::PhaseRelation relation, const std::string& text) const {
  static_assert(static_cast<int>(probes::PhaseRelation::Matches) ==
                    static_cast<int>(abi::PhaseRelation::Matches) &&
                static_cast<int>(probes::PhaseRelation::IsMatchedBy) ==
                    static_cast<int>(abi::PhaseRelation::IsMatchedBy));
  const abi::PhaseTest test{static_cast<abi::PhaseRelation>(relation), text};
  std::vector<abi::PhaseTest>& tests = needs_->phase_tests;
  const size_t index = std::ranges::find(tests, test) - tests.begin();
  if (index == abi::kMaxPhaseTests) {
    throw Refusal(abi::Outcome::UnsupportedPtx, "its probes compare `phase` with more than " +
                                                    std::to_string(index) + " texts; use a glob");
  }
  if (index == tests.size()) tests.push_back(test);
  return index;
}

std::optional<probes::Element> Facts::param(const probes::ParamRef& ref) const {
  const std::vector<Variable>& params = sites_.slice().kernel().params;
  if (ref.index >= params.size()) return std::nullopt;
  const Variable& param = params[ref.index];
  if (!ref.element) return param.dimensions.empty() ? element_named(param.type) : std::nullopt;
  const uint64_t end = uint64_t{ref.offset.value_or(0)} + probes::bit_width(*ref.element) / 8;
  return end <= param.byte_size() ? ref.element : std::nullopt;
}

abi::Site Facts::describe(uint32_t probe) const {
  return {.probe = probe,
          .id = site_.id,
          .function = field(Field::Function).string,
          .opcode = field(Field::Opcode).string,
          .ptx_line = static_cast<uint32_t>(field(Field::PtxLine).bits),
          .file = field(Field::File).string,
          .line = static_cast<uint32_t>(field(Field::Line).bits),
          .at = std::string(probes::info(site_.point).name)};
}

OperandElements operand_elements(const KernelSites& sites, const CodeSite& site, Field field,
                                 uint32_t selector) {
  const OperandFinder finder(sites, site);
  switch (field) {
    case Field::Value: return finder.value();
    case Field::Dst: return finder.results();
    case Field::Reg: return finder.one_register(selector);
    case Field::Registers: return finder.live_registers();
    default: break;
  }
  const std::vector<OperandElements> sources = finder.sources();
  OperandElements all;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (field == Field::Srcs || i == selector) append(all, sources[i]);
  }
  return all;
}

}  // namespace ptxprobe::injector
