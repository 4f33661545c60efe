#include "injector/checks/extents.h"

namespace ptxprobe::injector {

using namespace ptxparse;

bool has_fixed_extent(const Roots& roots) {
  const Root* root = roots.only();
  return roots.all.empty() || (root != nullptr && root->kind != Root::Kind::Loaded &&
                               root->kind != Root::Kind::LoadedParameter);
}

ExtentCode::ExtentCode(CheckCode& code, const Pointers& pointers,
                       const std::vector<RegisterId>& bases)
    : code_(code), pointers_(pointers) {
  std::map<RegisterId, std::vector<RegisterId>> sources;
  for (const auto& [at, step] : pointers.steps()) {
    for (const PointerStep::Source& source : step.sources) {
      if (source.id != kNoRegister && !has_fixed_extent(pointers.of(source.id)))
        sources[step.result].push_back(source.id);
    }
  }
  for (const RegisterId id : reachable(bases, [&](RegisterId own) { return sources[own]; }))
    handles_[id] = code.fresh("b32");
}

uint32_t ExtentCode::index_of(const abi::ParameterWord& word) const {
  const auto found = std::ranges::find(needs_.extents, word);
  return found == needs_.extents.end() ? 0 : found - needs_.extents.begin() + 1;
}

Operand ExtentCode::handle_of(const Root& root) {
  if (root.kind != Root::Kind::Parameter) return integer(0);
  return code_.b32("ld.param.u32",
                   {code_.extent_member(index_of(root.word), offsetof(abi::Extent, handle))});
}

Operand ExtentCode::handle_of(RegisterId id) {
  if (id == kNoRegister) return integer(0);
  if (const auto own = handles_.find(id); own != handles_.end()) return own->second;
  const Root* root = pointers_.of(id).only();
  return root != nullptr ? handle_of(*root) : integer(0);
}

void ExtentCode::enter() {
  for (const auto& [id, handle] : handles_) code_.add("mov.b32", {handle, integer(0)});
}

void ExtentCode::before(size_t statement) {
  const Instruction* instruction = code_.view.instruction(statement);
  if (instruction == nullptr || handles_.empty()) return;
  const auto [first, last] = pointers_.steps().equal_range(statement);
  for (const RegisterId id : RegisterUses(code_.view.symbols, *instruction, statement).written) {
    if (!handles_.contains(id)) continue;
    const auto found =
        std::find_if(first, last, [&](const auto& entry) { return entry.second.result == id; });
    Operand handle = integer(0);
    if (found != last && found->second.selects) {
      handle = code_.b32("selp.b32",
                         {handle_of(found->second.sources[0].id),
                          handle_of(found->second.sources[1].id), instruction->operands.back()});
    } else if (found != last) {
      if (found->second.root) handle = handle_of(*found->second.root);
      for (const auto& [source, is_subtracted] : found->second.sources)
        handle = code_.b32(is_subtracted ? "sub.s32" : "add.s32", {handle, handle_of(source)});
    }
    code_.add_if(instruction->guard, "mov.b32", {handles_.at(id), handle});
  }
}

void ExtentCode::after(size_t statement) {
  for (auto [entry, last] = pointers_.steps().equal_range(statement); entry != last; ++entry) {
    const PointerStep& step = entry->second;
    if (step.loaded.empty() || !handles_.contains(step.result)) continue;
    const Operand pointer = step.loaded.size() == 1 ? code_.b64("mov.b64", {step.loaded[0]})
                                                    : code_.pair(step.loaded[0], step.loaded[1]);
    code_.add_if(code_.view.instruction(statement)->guard, "mov.b32",
                 {handles_.at(step.result), look_up(pointer)});
  }
}

/// A binary search with no branch, which could come between a multiply and its add.
Operand ExtentCode::look_up(const Operand& pointer) {
  constexpr uint32_t kBitsForArguments = 12;
  const Operand table = code_.fact(offsetof(abi::CheckFacts, table), 8);
  const auto member = [&](const Operand& index, size_t offset) {
    const Operand place = code_.b64("mad.wide.u32", {index, integer(sizeof(abi::Extent)), table});
    return code_.b64("ld.global.u64", {address(place.name, static_cast<int64_t>(offset))});
  };
  const Operand last =
      code_.b32("sub.u32", {code_.fact(offsetof(abi::CheckFacts, table_size), 4), integer(1)});
  Operand found = code_.b32("mov.b32", {integer(0)});
  const bool is_short = needs_.table == abi::ExtentTable::Arguments;
  for (uint32_t bit = is_short ? kBitsForArguments : abi::kExtentTableBits; bit-- > 0;) {
    const Operand tried =
        code_.b32("min.u32", {code_.b32("add.u32", {found, integer(1 << bit)}), last});
    found = code_.b32("selp.b32",
                      {tried, found, code_.test("setp.le.u64", {member(tried, 0), pointer})});
  }
  const Operand offset = code_.b64("sub.u64", {pointer, member(found, 0)});
  const Operand is_inside =
      code_.test("setp.le.u64", {offset, member(found, offsetof(abi::Extent, length))});
  const Operand is_buffer = code_.test("setp.ne.and.u32", {found, integer(0), is_inside});
  return code_.b32("selp.b32", {code_.b32("add.u32", {found, integer(abi::kHandleBase)}),
                                integer(0), is_buffer});
}

ExtentCode::Extent ExtentCode::extent_at(const std::string& space, const Operand& place) {
  const auto member = [space, place](size_t offset) {
    return address(place.name, place.value + static_cast<int64_t>(offset));
  };
  return {code_.b64("ld." + space + ".u64", {member(offsetof(abi::Extent, begin))}),
          code_.b64("ld." + space + ".u64", {member(offsetof(abi::Extent, bytes))}),
          [this, space, member] {
            return code_.b64("ld." + space + ".u32", {member(offsetof(abi::Extent, below))});
          }};
}

ExtentCode::Extent ExtentCode::of_address(size_t statement, size_t operand) {
  const Roots roots = pointers_.of_address(statement, operand);
  const Root* root = roots.only();
  const auto none = [] { return integer(0); };
  if (roots.all.empty()) return {none(), none(), none};
  if (root != nullptr && root->kind == Root::Kind::Variable) {
    return {code_.b64("mov.u64", {name(root->variable->name)}),
            unsigned_integer(root->variable->byte_size()), none};
  }
  if (has_fixed_extent(roots))
    return extent_at("param", code_.extent_member(index_of(root->word), 0));

  const Operand& place = code_.view.instruction(statement)->operands[operand];
  const bool has_table = needs_.table != abi::ExtentTable::None;
  const Operand size = has_table ? code_.fact(offsetof(abi::CheckFacts, table_size), 4)
                                 : unsigned_integer(needs_.extents.size() + 1);
  Operand index =
      code_.b32("sub.u32", {handle_of(code_.view.symbols.register_id(place.name, statement)),
                            integer(abi::kHandleBase)});
  index = code_.b32("selp.b32", {index, integer(0), code_.test("setp.lt.u32", {index, size})});
  const Operand first = code_.extent_member(0, 0);
  const Operand table = has_table ? code_.fact(offsetof(abi::CheckFacts, table), 8)
                                  : code_.b64("mov.u64", {name(first.name)});
  const Operand entry = code_.b64("mad.wide.u32", {index, integer(sizeof(abi::Extent)), table});
  return extent_at(has_table ? "global" : "param",
                   address(entry.name, has_table ? 0 : first.value));
}

}  // namespace ptxprobe::injector
