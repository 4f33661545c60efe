// The value of each of the spec's fields at a site: a constant, a run-time value, or absent.
#include <algorithm>

#include "injector/kernel_names.h"
#include "injector/plan/sites.h"
#include "injector/refusal.h"
#include "lifter/sass.h"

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

/// A cubin has only the sizes of parameters. One is a float if the code loads it as one.
std::optional<probes::Element> type_as_used(const KernelSites& sites, const Variable& param) {
  const CodeSite in_kernel;
  for (const auto& [at, instruction] : instructions_of(sites.view(in_kernel).function)) {
    if (instruction.opcode != "ld" || instruction.operands.at(1).name != param.name) continue;
    const OperandElements loaded = sites.value_types(in_kernel).of_operand(at, 0);
    if (loaded.size() == 1 && loaded[0].type >= probes::Element::F16 &&
        probes::bit_width(loaded[0].type) == 8 * param.byte_size())
      return loaded[0].type;
  }
  return element_named(param.type);
}

std::optional<SourceLocation> source_of(const KernelSites& sites, const CodeSite& site) {
  const FunctionView& view = sites.view(site);
  if (view.function.body.empty()) return std::nullopt;
  return view.source.at(std::min(site.origin, view.function.body.size() - 1));
}

Fact space_fact(Space space) {
  switch (space) {
    case Space::kGlobal: return Fact::integer(static_cast<uint64_t>(probes::Space::Global));
    case Space::kShared: return Fact::integer(static_cast<uint64_t>(probes::Space::Shared));
    case Space::kLocal: return Fact::integer(static_cast<uint64_t>(probes::Space::Local));
    case Space::kConst: return Fact::integer(static_cast<uint64_t>(probes::Space::Const));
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

/// How many of its operands a probe may read: none of a call, of an asynchronous tensor-core
/// instruction, or of a `mov` from a register that a `wgmma` is still writing.
size_t readable_operands(const KernelSites& sites, const CodeSite& site) {
  const Instruction* instruction = site.instruction;
  if (instruction == nullptr ||
      (sites.is_lifted() && instruction->position.column == Position::kPlaceholder) ||
      !is_known_opcode(*instruction) || is_call(*instruction) || instruction->opcode == "wgmma" ||
      instruction->opcode == "tcgen05") {
    return 0;
  }
  const std::vector<Operand>& operands = instruction->operands;
  if (instruction->opcode != "mov" || operands.empty()) return operands.size();
  const RegisterId source = sites.view(site).symbols.register_id(operands.back().name, site.origin);
  return sites.wgmma_registers(site).before(site.statement).contains(source) ? 0 : operands.size();
}

}  // namespace

Fact Facts::place_in_code(Field field) const {
  if (sites_.is_lifted() == (field == Field::PtxLine)) return Fact::absent();
  const FunctionView& view = sites_.view(site_);
  const bool is_entry =
      site_.point == AttachPoint::KernelEntry || site_.point == AttachPoint::FunctionEntry;
  const Instruction* instruction = is_entry ? nullptr : view.instruction(site_.origin);
  if (field == Field::PtxLine)
    return Fact::integer((instruction ? instruction->position : view.function.position).line);
  if (field == Field::Pc)
    return Fact::integer(
        instruction ? uint64_t{instruction->position.line - 1} * lifter::kInstructionBytes : 0);
  return instruction ? Fact::text(sites_.machine_opcode(*instruction)) : Fact::absent();
}

Fact Facts::location(Field field) const {
  if (sites_.view(site_).function.body.empty()) return Fact::absent();
  if (field == Field::Instructions) return Fact::integer(sites_.block_size(site_));
  const std::optional<SourceLocation> location = source_of(sites_, site_);
  if (!location) return Fact::absent();
  if (field == Field::UserFile) return Fact::text(std::string(location->user_frame().file));
  if (field == Field::UserLine) {
    return {.kind = Fact::Kind::Integer,
            .bits = location->user_frame().line,
            .is_guess = location->is_guess};
  }
  if (field == Field::Column)
    return location->column == 0 || sites_.is_lifted() ? Fact::absent()
                                                       : Fact::integer(location->column);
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
    case Field::Bounds:
    case Field::Allocation: {
      const bool has_extent = is_by_lane || (site_.copy && site_.copy->address && site_.copy->size);
      const bool is_known = has_extent && may_be(Space::kGlobal);
      needs().memory_map |= is_known;
      return run_time_if(is_known);
    }
    case Field::SharedAddr: return run_time_if(site_.copy != nullptr);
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

Fact Facts::operand(Field field, uint32_t selector) const {
  const OperandElements elements = operand_elements(sites_, site_, field, selector);
  if (elements.empty()) return Fact::absent();
  Fact fact{.kind = Fact::Kind::Operand, .bits = selector};
  for (const OperandElement& element : elements) {
    fact.elements.push_back(element.type);
    if (sites_.is_lifted() && field == Field::Value)
      fact.is_integer.push_back(element.type < probes::Element::F16 && !element.is_type_unknown);
  }
  if (field == Field::Registers) fact.names = names_of(elements);
  fact.is_list = elements.size() > 1 || field == Field::Srcs || field == Field::Registers;
  return fact;
}

Fact Facts::field(Field field) const {
  if (const auto found = assumed_.find(field); found != assumed_.end()) return found->second;
  if (!probes::info(field).points.contains(site_.point)) return Fact::absent();
  switch (field) {
    case Field::Kernel: return Fact::text(sites_.names().short_name);
    case Field::Variant: return Fact::text(sites_.variant());
    case Field::Function: return Fact::text(sites_.names(site_.function).short_name);
    case Field::Site: return Fact::integer(site_.id);
    case Field::PtxLine:
    case Field::Pc:
    case Field::MachineOpcode: return place_in_code(field);
    case Field::File:
    case Field::Line:
    case Field::Column:
    case Field::InnerFile:
    case Field::InnerLine:
    case Field::UserFile:
    case Field::UserLine:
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
    case Field::Allocation:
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
    case Field::Phase: needs().phase = true; return Fact::run_time();
    default: return Fact::run_time();
  }
}

Fact Facts::named_register(const std::string& name) const {
  const RegisterId id = sites_.view(site_).symbols.register_id(name, site_.statement);
  return id == kNoRegister ? Fact::absent() : operand(Field::Reg, id);
}

uint32_t Facts::text_test(const std::string& subject, probes::TextRelation relation,
                          const std::string& text) const {
  static_assert(static_cast<int>(probes::TextRelation::Matches) ==
                    static_cast<int>(abi::TextRelation::Matches) &&
                static_cast<int>(probes::TextRelation::IsMatchedBy) ==
                    static_cast<int>(abi::TextRelation::IsMatchedBy));
  const abi::TextTest test{static_cast<abi::TextRelation>(relation), text, subject};
  std::vector<abi::TextTest>& tests = needs().text_tests;
  const size_t index = std::ranges::find(tests, test) - tests.begin();
  if (index == abi::kMaxTextTests) {
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  "its probes compare `phase`, `caller`, `op` and `module` with more than " +
                      std::to_string(index) + " texts; use a glob");
  }
  if (index == tests.size()) tests.push_back(test);
  return index;
}

std::optional<probes::Element> Facts::param(const probes::ParamRef& ref) const {
  const std::vector<Variable>& params = sites_.slice().kernel().params;
  if (ref.index >= params.size()) return std::nullopt;
  const Variable& param = params[ref.index];
  if (!ref.element && !param.dimensions.empty()) return std::nullopt;
  if (!ref.element)
    return sites_.is_lifted() ? type_as_used(sites_, param) : element_named(param.type);
  const uint64_t end = uint64_t{ref.offset.value_or(0)} + probes::bit_width(*ref.element) / 8;
  return end <= param.byte_size() ? ref.element : std::nullopt;
}

abi::InlineChain Facts::chain() const {
  const std::optional<SourceLocation> location = source_of(sites_, site_);
  if (!location) return {};
  abi::InlineChain chain{.is_guess = location->is_guess};
  for (const SourceFrame& frame : location->frames) {
    chain.frames.push_back({.file = std::string(frame.file),
                            .line = frame.line,
                            .is_user = frame.is_user,
                            .is_device = true});
  }
  return chain;
}

abi::Site Facts::describe(uint32_t probe) const {
  return {.probe = probe,
          .id = site_.id,
          .function = field(Field::Function).string,
          .opcode = field(Field::Opcode).string,
          .ptx_line = static_cast<uint32_t>(field(Field::PtxLine).bits),
          .file = field(Field::File).string,
          .line = static_cast<uint32_t>(field(Field::Line).bits),
          .at = std::string(probes::info(site_.point).name),
          .is_lifted = sites_.is_lifted(),
          .pc = static_cast<uint32_t>(field(Field::Pc).bits),
          .machine_opcode = field(Field::MachineOpcode).string};
}

OperandElements operand_elements(const KernelSites& sites, const CodeSite& site, Field field,
                                 uint32_t selector) {
  const FunctionView& view = sites.view(site);
  const ValueTypes& types = sites.value_types(site);
  const WgmmaRegisters::InFlight& in_flight = sites.wgmma_registers(site).before(site.statement);
  OperandElements all;
  const auto add = [&](const OperandElements& more) {
    all.insert(all.end(), more.begin(), more.end());
  };

  if (field == Field::Reg || field == Field::Registers) {
    if (site.statement >= view.function.body.size()) return {};
    for (const RegisterId id : view.liveness().live_before(site.statement)) {
      if ((field == Field::Registers || id == selector) && !in_flight.contains(id) &&
          view.symbols.is_visible(id, site.statement)) {
        add(types.of_register(id, site.statement));
      }
    }
  } else if (field == Field::Src || field == Field::Srcs) {
    for (size_t i = 0, source = 0, count = readable_operands(sites, site); i < count; ++i) {
      if (!operand_use(*site.instruction, i).read) continue;
      const OperandElements elements = types.of_operand(site.origin, i);
      if (!elements.empty() && (source++ == selector || field == Field::Srcs)) add(elements);
    }
  } else if (!site.is_instruction() || site.point == AttachPoint::Region) {
    return {};
  } else if (field == Field::Value) {
    const MemoryAccess access = site.access ? *site.access : MemoryAccess();
    const auto index = access.kind == AccessKind::kLoad ? access.destination : access.value;
    if (index) add(types.of_operand(site.origin, *index));
  } else if (waits_for_all_wgmma(*site.instruction)) {  // Its results are the accumulators.
    for (const auto& [id, writer] : in_flight) {
      if (view.liveness().is_live_after(id, site.origin) &&
          view.symbols.is_visible(id, site.origin)) {
        add(types.of_register(id, site.origin, first_type(*view.instruction(writer))));
      }
    }
  } else {
    for (size_t i = 0, count = readable_operands(sites, site); i < count; ++i) {
      if (operand_use(*site.instruction, i).written) add(types.of_operand(site.origin, i));
    }
  }
  return all;
}

}  // namespace ptxprobe::injector
