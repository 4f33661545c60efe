#include "tests/standin/interpreter/name_table.h"

#include <algorithm>
#include <ranges>

#include "tests/standin/interpreter/fault.h"

namespace ptxprobe::standin {
namespace {

using Form = Operand::Form;

constexpr std::pair<std::string_view, Special> kSpecials[] = {
    {"%tid", Special::kTid},
    {"%ntid", Special::kNtid},
    {"%ctaid", Special::kCtaid},
    {"%nctaid", Special::kNctaid},
    {"%laneid", Special::kLaneId},
    {"%warpid", Special::kWarpId},
    {"%nwarpid", Special::kNWarpId},
    {"%smid", Special::kSmId},
    {"%nsmid", Special::kNSmId},
    {"%gridid", Special::kGridId},
    {"%lanemask_eq", Special::kLanemaskEq},
    {"%lanemask_lt", Special::kLanemaskLt},
    {"%lanemask_le", Special::kLanemaskLe},
    {"%lanemask_gt", Special::kLanemaskGt},
    {"%lanemask_ge", Special::kLanemaskGe},
    {"%cluster_ctaid", Special::kClusterCtaid},
    {"%cluster_ctarank", Special::kClusterCtaid},
    {"%cluster_nctaid", Special::kClusterNctaid},
    {"%cluster_nctarank", Special::kClusterNctaid},
    {"%clusterid", Special::kClusterId},
    {"%nclusterid", Special::kNClusterId},
    {"%is_explicit_cluster", Special::kIsExplicitCluster},
    {"%clock", Special::kClock},
    {"%clock64", Special::kClock},
    {"%globaltimer", Special::kGlobalTimer},
    {"%globaltimer_lo", Special::kGlobalTimer},
    {"%globaltimer_hi", Special::kGlobalTimerHi},
    {"%dynamic_smem_size", Special::kDynamicSharedSize},
    {"%total_smem_size", Special::kTotalSharedSize}};

Operand constant(uint64_t value) { return {.form = Form::kConstant, .value = value}; }

[[noreturn]] void invalid(const std::string& message) {
  throw Fault(FaultKind::kInvalidPtx, message);
}

}  // namespace

NameTable::NameTable(KernelLayout& layout, const ptxparse::Function& source, Function& function)
    : layout_(layout), function_(function), scopes_(2) {
  collect_labels(source);
  for (const ptxparse::Variable& parameter : source.params) {
    declare(parameter, source.is_kernel);
    if (!source.is_kernel) function.parameters.push_back(slot_of(parameter));
  }
  for (const ptxparse::Variable& result : source.returns) {
    declare(result);
    function.results.push_back(slot_of(result));
  }
  open_.push_back(++opened_);
}

void NameTable::collect_labels(const ptxparse::Function& source) {
  std::vector<size_t> open = {1};
  uint32_t pc = 0;
  for (const ptxparse::Statement& statement : source.body) {
    if (std::holds_alternative<ptxparse::Instruction>(statement)) {
      ++pc;
    } else if (std::holds_alternative<ptxparse::ScopeBegin>(statement)) {
      open.push_back(scopes_.size());
      scopes_.emplace_back();
    } else if (std::holds_alternative<ptxparse::ScopeEnd>(statement)) {
      open.pop_back();
    } else if (const auto* list = std::get_if<ptxparse::TargetList>(&statement)) {
      scopes_[open.back()].target_lists[list->label] = list;
    } else if (const auto* label = std::get_if<ptxparse::Label>(&statement)) {
      if (!scopes_[open.back()].labels.emplace(label->name, pc).second) {
        invalid("label " + label->name + " is defined twice");
      }
    }
  }
}

void NameTable::visit(const ptxparse::Statement& statement) {
  if (std::holds_alternative<ptxparse::ScopeBegin>(statement)) open_.push_back(++opened_);
  if (std::holds_alternative<ptxparse::ScopeEnd>(statement)) open_.pop_back();
  if (const auto* variable = std::get_if<ptxparse::Variable>(&statement)) declare(*variable);
  if (const auto* directive = std::get_if<ptxparse::UnknownDirective>(&statement)) {
    throw Fault(FaultKind::kUnsupported, directive->text);
  }
}

void NameTable::declare(const ptxparse::Variable& variable, bool is_kernel_parameter) {
  Declaration declaration = {&variable};
  const auto bytes = static_cast<uint32_t>(variable.byte_size());
  if (is_kernel_parameter) {
    Kernel& kernel = layout_.kernel;
    const uint32_t offset = align_up(kernel.parameter_bytes, variable.alignment());
    kernel.parameters.push_back({offset, bytes});
    kernel.parameter_bytes = offset + bytes;
    declaration.address = constant(kKernelParamStart + offset);
  } else if (variable.space == ptxparse::Space::kLocal ||
             variable.space == ptxparse::Space::kParam) {
    const uint32_t offset = align_up(function_.frame_bytes, variable.alignment());
    function_.frame_bytes = offset + bytes;
    declaration.address = {.form = Form::kFrameAddress, .value = offset};
  } else if (variable.space != ptxparse::Space::kReg &&
             variable.space != ptxparse::Space::kShared) {
    throw Fault(FaultKind::kUnsupported,
                "the state space of " + variable.name + ", inside a function");
  }
  Scope& scope = scopes_[open_.back()];
  if (!(variable.count ? scope.ranges : scope.names).emplace(variable.name, declaration).second) {
    invalid(variable.name + " is declared twice");
  }
}

CallSlot NameTable::slot_of(const ptxparse::Variable& variable) {
  const Meaning meaning = resolve(variable.name);
  return {meaning.operand, meaning.space == Space::kParam ? meaning.bytes : 0};
}

NameTable::Declaration* NameTable::find(const std::string& name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  for (const size_t index : std::views::reverse(open_)) {
    Scope& scope = scopes_[index];
    if (const auto found = scope.names.find(name); found != scope.names.end())
      return &found->second;
    for (size_t split = digits; split < name.size(); ++split) {
      const auto found = scope.ranges.find(name.substr(0, split));
      if (found != scope.ranges.end() &&
          std::stoull(name.substr(split)) < *found->second.variable->count) {
        return &found->second;
      }
    }
  }
  return nullptr;
}

Meaning NameTable::resolve(const std::string& name, std::string_view component) {
  Declaration* declaration = find(name);
  if (declaration == nullptr) return resolve_in_module(name, component);
  const ptxparse::Variable& variable = *declaration->variable;
  if (variable.space == ptxparse::Space::kShared) return place_shared(variable);
  if (variable.space != ptxparse::Space::kReg) {
    return {declaration->address,
            variable.space == ptxparse::Space::kLocal ? Space::kLocal : Space::kParam,
            static_cast<uint32_t>(variable.byte_size())};
  }
  const std::optional<Type> type = parse_type(variable.type);
  if (!type || variable.vector_width != 1 || !component.empty()) {
    throw Fault(FaultKind::kUnsupported, "the type of register " + name);
  }
  const auto [entry, is_new] = declaration->registers.emplace(name, function_.registers);
  if (is_new) ++function_.registers;
  return {{.form = Form::kRegister, .value = entry->second}, Space::kGeneric, type->bytes()};
}

Meaning NameTable::resolve_in_module(const std::string& name, std::string_view component) {
  const LoadedModule& module = layout_.module;
  for (const auto& [spelling, special] : kSpecials) {
    if (spelling != name) continue;
    const size_t axis = component.empty() ? 0 : std::string_view("xyz").find(component);
    if (axis > 2) throw Fault(FaultKind::kUnsupported, "that component of " + name);
    return {{.form = Form::kSpecial, .special = special, .value = axis}};
  }
  if (name == "WARP_SZ") return {constant(kWarpSize)};
  if (const LoadedModule::Symbol* symbol = module.symbol(name)) {
    return {constant(module.space_address(*symbol)),
            symbol->is_const ? Space::kConst : Space::kGlobal};
  }
  if (const auto index = module.function_index(name)) {
    layout_.reachable.insert(*index);
    return {constant(kFunctionStart + *index)};
  }
  const ptxparse::Variable* variable = module.source().find_variable(name);
  if (variable != nullptr && variable->space == ptxparse::Space::kShared)
    return place_shared(*variable);
  if (variable != nullptr || module.source().find_function(name) != nullptr) {
    throw Fault(FaultKind::kUnsupported, "the external name " + name);
  }
  invalid("unknown name " + name);
}

Meaning NameTable::place_shared(const ptxparse::Variable& variable) {
  if (variable.linkage == ptxparse::Linkage::kExtern) {
    layout_.dynamic_shared_alignment =
        std::max(layout_.dynamic_shared_alignment, variable.alignment());
    return {{.form = Form::kDynamicShared}, Space::kShared};
  }
  uint32_t& used = layout_.kernel.static_shared_bytes;
  const auto [entry, is_new] =
      layout_.shared.emplace(&variable, align_up(used, variable.alignment()));
  if (is_new) used = entry->second + variable.byte_size();
  return {{.form = Form::kShared, .value = kSharedStart + entry->second}, Space::kShared};
}

std::vector<uint32_t> NameTable::targets(const std::string& label) const {
  for (const size_t index : std::views::reverse(open_)) {
    const Scope& scope = scopes_[index];
    if (const auto found = scope.labels.find(label); found != scope.labels.end())
      return {found->second};
    if (const auto list = scope.target_lists.find(label); list != scope.target_lists.end()) {
      std::vector<uint32_t> all;
      for (const std::string& target : list->second->targets) all.push_back(targets(target)[0]);
      return all;
    }
  }
  invalid("unknown label " + label);
}

}  // namespace ptxprobe::standin
