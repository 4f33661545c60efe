#include "lifter/registers.h"

#include <ranges>
#include <stdexcept>

#include "lifter/unliftable.h"

namespace ptxprobe::lifter {

Registers::Registers(const Program& program, const Values& values, const WideValues& wide,
                     PtxBuffer& out)
    : program_(program),
      values_(values),
      wide_(wide),
      out_(out),
      bindings_(values.size()),
      roles_(find_accumulators(program, values)) {}

ValueId Registers::partner_of(ValueId low) const {
  const Definition& first = values_[low];
  if (low == kUndefined || first.reg % 2 != 0 || first.reg + 1 >= kBarrierCount) return kUndefined;
  const ValueId high = first.is_phi ? values_.before(first.node, first.reg + 1)
                                    : values_.after(first.node, first.reg + 1);
  return values_[high].node == first.node && values_[high].is_phi == first.is_phi ? high
                                                                                  : kUndefined;
}

const Registers::Binding& Registers::binding(ValueId value) {
  if (bindings_[value]) return *bindings_[value];
  const Definition& phi = values_[value];
  if (!phi.is_phi)
    throw std::logic_error("no rule gave a result to " + program_.instruction(phi.node).describe());
  const ValueId low = values_.before(phi.node, phi.reg & ~1);
  const bool is_pair =
      values_[low].is_phi && is_wide(low) && (value == low || value == partner_of(low));
  const Width width = is_pair ? Width::B64 : is_predicate(phi.reg) ? Width::Predicate : Width::B32;
  const Variable merged = out_.variable(width);
  const Variable carrier = out_.variable(width);
  if (is_pair) {
    bindings_[low] = {merged, Binding::Low};
    bindings_[partner_of(low)] = {merged, Binding::High, low};
  } else {
    bindings_[value] = {merged};
  }
  pending_phis_.push_back({is_pair ? low : value, carrier, width});
  const auto [node, slot] = out_.place();
  out_.move_to(phi.node, Slot::BlockStart);
  out_.add({ptxparse::make_instruction(move_opcode(width),
                                       {merged.written_lanes(), carrier.written_lanes()})});
  out_.move_to(node, slot);
  return *bindings_[value];
}

Ptx Registers::accumulator(RegisterId reg) {
  const auto [entry, is_new] = accumulators_.try_emplace(reg);
  if (is_new) entry->second = out_.variable(Width::B32);
  return entry->second.written_lanes();
}

/// A rule may ask for what an earlier instruction read. If that is gone by now, it is saved there.
Ptx Registers::read_accumulator(ValueId value) {
  const RegisterId reg = values_[value].reg;
  const auto [node, slot] = out_.place();
  std::vector<NodeId>& readers = accumulator_readers_[value];
  if (value == (slot == Slot::After ? values_.after(node, reg) : values_.before(node, reg))) {
    if (slot == Slot::Own) readers.push_back(node);
    return accumulator(reg);
  }
  for (const NodeId reader : std::views::reverse(readers)) {
    if (!program_.dominates(reader, node)) continue;
    out_.move_to(reader, Slot::Before);
    Ptx saved = out_.b32("mov.b32", {accumulator(reg)});
    out_.move_to(node, slot);
    return saved;
  }
  throw Unliftable("needs an accumulator's earlier value");
}

Ptx Registers::read(ValueId value, Condition lanes) {
  value = values_.seen_under(value, lanes);
  if (value == kUndefined) return integer(0);
  if (is_in_place(value)) return read_accumulator(value);
  const auto sum = sums_.find(value);
  const bool is_in_sum =
      sum != sums_.end() && program_.dominates(sum->second.first, out_.place().first);
  const Binding held = is_in_sum ? Binding{sum->second.second, Binding::Low} : binding(value);
  const Ptx name = values_.is_written_under(value, lanes) ? held.variable.written_lanes()
                                                          : held.variable.whole();
  return held.part == Binding::All ? name : out_.word_of(name, held.part == Binding::High);
}

Ptx Registers::read_origin(const Origin& origin, Condition lanes) {
  return origin.constant ? integer(static_cast<int32_t>(*origin.constant))
                         : read(origin.value, lanes);
}

std::optional<Ptx> Registers::find_pair(const Origin& low, const Origin& high, Condition lanes) {
  if (low.value == kUndefined || high.value == kUndefined || is_in_place(high.value))
    return std::nullopt;
  const Binding& held = binding(high.value);
  if (held.low != low.value) return std::nullopt;
  return values_.is_written_under(high.value, lanes) ? held.variable.written_lanes()
                                                     : held.variable.whole();
}

void Registers::note_pair(ValueId low, ValueId high) {
  std::vector<std::pair<ValueId, ValueId>> work = {{low, high}};
  while (!work.empty()) {
    const auto [first, second] = work.back();
    work.pop_back();
    if (second == kUndefined || partner_of(first) != second || is_in_place(first) ||
        is_in_place(second) || !seen_wide_.insert(first).second)
      continue;
    const Definition& phi = values_[first];
    if (!phi.is_phi) continue;
    for (const BlockId from : program_.blocks()[program_.node(phi.node).block].predecessors) {
      work.emplace_back(values_.origin(values_.at_end(from, phi.reg), {}).value,
                        values_.origin(values_.at_end(from, phi.reg + 1), {}).value);
    }
  }
}

Ptx Registers::read_pair(const Origin& low, const Origin& high, Condition lanes) {
  note_pair(low.value, high.value);
  if (const std::optional<Ptx> pair = find_pair(low, high, lanes)) return *pair;
  const auto pack = [&] { return out_.pack(read_origin(low, lanes), read_origin(high, lanes)); };
  if (low.constant || high.constant || out_.place().second != Slot::Own) return pack();
  const auto [entry, is_new] =
      packed_.try_emplace({program_.node(out_.place().first).block, low.value, high.value, lanes});
  if (is_new) entry->second = pack();
  return entry->second;
}

bool Registers::is_half(ValueId value) const {
  constexpr size_t kMaxVisits = 24;
  std::vector<ValueId> seen = {value};
  for (size_t i = 0; i < std::min(seen.size(), kMaxVisits); ++i) {
    const ValueId each = values_.origin(seen[i], {}).value;
    if (each == kUndefined) continue;
    if (bindings_[each] && bindings_[each]->part == Binding::High) return true;
    const Definition& definition = values_[each];
    const Instruction& maker = program_.instruction(definition.node);
    if (definition.is_phi) {
      for (const BlockId from :
           program_.blocks()[program_.node(definition.node).block].predecessors) {
        seen.push_back(values_.at_end(from, definition.reg));
      }
    } else if (maker.opcode == "SEL" || maker.opcode == "FSEL") {
      for (const size_t k : {1, 2})
        seen.push_back(values_.origin(definition.node, maker.operands[k], 0, {}).value);
    } else if (maker.guard.reg != kTrue) {
      seen.push_back(values_.before(definition.node, definition.reg));
    }
  }
  return false;
}

std::optional<Ptx> Registers::read_defined(Width width, ValueId low, ValueId high,
                                           Condition lanes) {
  if (values_.seen_under(low, lanes) == kUndefined && values_.seen_under(high, lanes) == kUndefined)
    return std::nullopt;
  return width == Width::B64
             ? read_pair(values_.origin(low, lanes), values_.origin(high, lanes), lanes)
             : read(low, lanes);
}

void Registers::keep_old_value(Variable variable, Width width, ValueId low, ValueId high) {
  const Condition guard = values_.guard_of(out_.place().first);
  if (!guard.predicate) return;
  if (const std::optional<Ptx> old = read_defined(width, low, high, guard.opposite()))
    out_.keep_old_value(variable, *old);
}

Ptx Registers::write(RegisterId reg, Width width) {
  const Variable variable = out_.variable(width);
  if (reg == kZero || reg == kTrue) return variable.written_lanes();
  const NodeId node = out_.place().first;
  if (is_in_place(values_.after(node, reg))) return accumulator(reg);
  const bool is_pair = width == Width::B64;
  keep_old_value(variable, width, values_.before(node, reg),
                 is_pair ? values_.before(node, reg + 1) : kUndefined);
  const ValueId value = values_.after(node, reg);
  bindings_[value] = {variable, is_pair ? Binding::Low : Binding::All};
  if (is_pair) bindings_[values_.after(node, reg + 1)] = {variable, Binding::High, value};
  return variable.written_lanes();
}

Ptx Registers::write_high(RegisterId reg, ValueId low) {
  const Variable variable = out_.variable(Width::B64);
  const NodeId node = out_.place().first;
  keep_old_value(variable, Width::B64, low, reg == kZero ? kUndefined : values_.before(node, reg));
  if (reg != kZero) bindings_[values_.after(node, reg)] = {variable, Binding::High, low};
  if (low != kUndefined && values_.guard_of(values_[low].node) == values_.guard_of(node))
    sums_.try_emplace(low, node, variable);
  return variable.written_lanes();
}

/// ptxas would keep the second copy, and so wait for a load at each of a series of early exits.
bool Registers::is_passed_before(const Phi& phi, BlockId from) const {
  const std::vector<Block>& blocks = program_.blocks();
  const std::vector<BlockId>& before = blocks[from].predecessors;
  const std::vector<BlockId>& all =
      blocks[program_.node(values_[phi.value].node).block].predecessors;
  if (from == 0 || before.size() != 1 || std::ranges::count(all, before[0]) == 0) return false;
  const auto is_unchanged = [&](RegisterId reg) {
    const ValueId value = values_.at_end(from, reg);
    return value == values_.at_end(before[0], reg) && roles_[value] == AccumulatorRole::None;
  };
  const RegisterId reg = values_[phi.value].reg;
  return is_unchanged(reg) && (phi.width != Width::B64 || is_unchanged(reg + 1));
}

void Registers::finish() {
  for (ValueId value = 0; value < roles_.size(); ++value) {
    if (roles_[value] != AccumulatorRole::Input) continue;
    out_.move_to(values_[value].node, Slot::After);
    out_.add({ptxparse::make_instruction("mov.b32",
                                         {accumulator(values_[value].reg), read(value, {})})});
  }
  while (!pending_phis_.empty()) {
    const auto [value, carrier, width] = pending_phis_.back();
    pending_phis_.pop_back();
    const Definition& phi = values_[value];
    for (const BlockId from : program_.blocks()[program_.node(phi.node).block].predecessors) {
      if (is_passed_before({value, carrier, width}, from)) continue;
      const NodeId last = program_.blocks()[from].end - 1;
      out_.move_to(
          last, program_.instruction(last).form->flow == Flow::Next ? Slot::After : Slot::Before);
      const std::optional<Ptx> value_there =
          read_defined(width, values_.at_end(from, phi.reg),
                       width == Width::B64 ? values_.at_end(from, phi.reg + 1) : kUndefined, {});
      out_.add({ptxparse::make_instruction(
          move_opcode(width), {carrier.written_lanes(), value_there.value_or(integer(0))})});
    }
  }
}

}  // namespace ptxprobe::lifter
