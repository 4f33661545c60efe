#include "lifter/ptx_buffer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <optional>
#include <ranges>
#include <tuple>

#include "ptxparse/facts.h"

namespace ptxprobe::lifter {
namespace {

using ptxparse::make_instruction;

// Until finish(), variable N is called %2N when it is read whole, and %2N+1 otherwise.
std::optional<uint32_t> name_number(const std::string& name) {
  uint32_t number = 0;
  if (!name.starts_with('%') ||
      std::from_chars(&name[1], &name[name.size()], number).ec != std::errc())
    return std::nullopt;
  return number;
}

template <class Operand, class Visit>
void visit_names(Operand& operand, const Visit& visit) {
  if (const std::optional<uint32_t> number = name_number(operand.name))
    visit(*number, operand.name);
  for (auto& element : operand.elements) visit_names(element, visit);
}

/// Visits the guard, and the operands from `first` on.
template <class Statement, class Visit>
void visit_statement(Statement& statement, size_t first, const Visit& visit) {
  auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
  if (instruction == nullptr) return;
  if (auto& guard = instruction->guard)
    visit(name_number(guard->predicate).value(), guard->predicate);
  for (size_t i = first; i < instruction->operands.size(); ++i)
    visit_names(instruction->operands[i], visit);
}

/// The bytes of the instruction's operand that the `wanted` bytes of its result depend on.
uint32_t bytes_read(const ptxparse::Instruction& instruction, size_t operand, uint32_t wanted) {
  constexpr uint32_t kAll = 0xff;
  const auto& operands = instruction.operands;
  const bool is_word = instruction.has("b32") && instruction.modifiers.size() == 1;
  if (instruction.opcode == "st" && operand == 1 && operands[1].elements.empty())
    return (1U << ptxparse::type_bits(ptxparse::last_type(instruction)) / 8) - 1;
  if (!is_word || !operands[operand].elements.empty()) return kAll;
  if (instruction.opcode == "mov") {
    const auto& halves = operands[0].elements;
    if (halves.empty()) return wanted;
    return halves.size() == 2 && halves[1].kind == ptxparse::OperandKind::kSink ? 0b11 : kAll;
  }
  if (instruction.opcode == "shl" && operand == 1 && is_immediate(operands[2], 16)) return 0b11;
  if (instruction.opcode != "prmt" || !is_immediate(operands[3])) return kAll;
  uint32_t both = 0;
  for (uint32_t byte = 0; byte < 4; ++byte)
    both |= (wanted >> byte & 1) << (operands[3].value >> 4 * byte & 7);
  return both >> 4 * (operand - 1) & 0xf;
}

struct RegisterKind {
  std::string_view type;
  std::string_view prefix;
};
constexpr std::array<RegisterKind, 4> kRegisterKinds = {
    {{"pred", "%p"}, {"b16", "%rs"}, {"b32", "%r"}, {"b64", "%rd"}}};

}  // namespace

std::string move_opcode(Width width) {
  return "mov." + std::string(kRegisterKinds[static_cast<size_t>(width)].type);
}

Ptx Variable::whole() const { return ptxparse::name('%' + std::to_string(2 * id)); }
Ptx Variable::written_lanes() const { return ptxparse::name('%' + std::to_string(2 * id + 1)); }

Variable PtxBuffer::variable(Width width) {
  widths_.push_back(width);
  has_old_value_.push_back(false);
  return {static_cast<uint32_t>(widths_.size() - 1)};
}

void PtxBuffer::keep_old_value(Variable variable, Ptx old) {
  has_old_value_[variable.id] = true;
  add({make_instruction(move_opcode(widths_[variable.id]), {variable.whole(), std::move(old)})});
}

void PtxBuffer::add(Entry entry) {
  std::tie(entry.node, entry.slot) = place_;
  entries_.push_back(std::move(entry));
}

void PtxBuffer::hide_node() {
  const auto own = std::ranges::find_if(entries_.rbegin(), entries_.rend(), &Entry::is_main);
  if (own != entries_.rend() && own->node == place_.first) own->is_main = false;
}

Ptx PtxBuffer::compute(Width width, std::string_view opcode, PtxList sources) {
  Ptx result = variable(width).written_lanes();
  sources.insert(sources.begin(), result);
  add({make_instruction(opcode, std::move(sources))});
  return result;
}

Ptx PtxBuffer::pack(Ptx low, Ptx high) {
  if (is_immediate(low) && is_immediate(high)) {
    return integer(static_cast<int64_t>(high.bits() << 32 | (low.bits() & UINT32_MAX)));
  }
  if (is_immediate(high, 0)) return b64("cvt.u64.u32", {std::move(low)});
  return b64("mov.b64", {ptxparse::vector_of({in_register(std::move(low), Width::B32),
                                              in_register(std::move(high), Width::B32)})});
}

Ptx PtxBuffer::word_of(const Ptx& wide, bool is_high) {
  if (is_immediate(wide)) return integer(static_cast<int32_t>(wide.value >> (is_high ? 32 : 0)));
  PtxList words(2, ptxparse::sink());
  Ptx word = words[is_high ? 1 : 0] = variable(Width::B32).written_lanes();
  add({make_instruction("mov.b64", {ptxparse::vector_of(std::move(words)), wide})});
  return word;
}

Ptx PtxBuffer::half_of(const Ptx& word, bool is_high) {
  PtxList halves(2, ptxparse::sink());
  Ptx half = halves[is_high ? 1 : 0] = variable(Width::B16).written_lanes();
  add({make_instruction("mov.b32",
                        {ptxparse::vector_of(std::move(halves)), in_register(word, Width::B32)})});
  return half;
}

Ptx PtxBuffer::in_register(Ptx value, Width width) {
  if (!is_immediate(value)) return value;
  return compute(width, move_opcode(width), {std::move(value)});
}

Ptx PtxBuffer::unknown(std::string failure) {
  Ptx result = b32("mov.b32", {integer(0)});
  entries_.back().failure = std::move(failure);
  return result;
}

Ptx PtxBuffer::negation(const Ptx& predicate) {
  return is_immediate(predicate) ? integer(predicate.value ^ 1) : test("not.pred", {predicate});
}

Ptx PtxBuffer::both(const Ptx& first, const Ptx& second) {
  if (is_immediate(first)) return first.value != 0 ? second : first;
  if (is_immediate(second)) return second.value != 0 ? first : second;
  return test("and.pred", {first, second});
}

Ptx PtxBuffer::either(const Ptx& first, const Ptx& second) {
  if (is_immediate(first)) return first.value != 0 ? first : second;
  if (is_immediate(second)) return second.value != 0 ? second : first;
  return test("or.pred", {first, second});
}

std::vector<bool> PtxBuffer::find_live_names() const {
  std::vector<bool> live(2 * widths_.size());
  std::vector<std::vector<const Entry*>> writers(live.size());
  std::vector<uint32_t> work;
  const auto read = [&](uint32_t number, const std::string&) {
    for (const uint32_t each : {number, number | 1}) {
      if (!live[each]) work.push_back(each);
      live[each] = true;
    }
  };
  for (const Entry& entry : entries_) {
    if (entry.has_effect) {
      visit_statement(entry.statement, 0, read);
    } else {
      visit_names(std::get<ptxparse::Instruction>(entry.statement).operands[0],
                  [&](uint32_t number, const std::string&) { writers[number].push_back(&entry); });
    }
  }
  while (!work.empty()) {
    const uint32_t number = work.back();
    work.pop_back();
    for (const Entry* writer : writers[number]) visit_statement(writer->statement, 1, read);
  }
  return live;
}

/// Machine code writes half a register with a PRMT that keeps the other half. That is mostly never
/// read, yet it would keep whatever was there alive.
void PtxBuffer::forget_unread_halves() {
  const std::vector<bool> live = find_live_names();
  std::vector<uint32_t> wanted(widths_.size());  // By variable, a bit for each byte.
  const auto wanted_of = [&](const ptxparse::Instruction& instruction) {
    const std::optional<uint32_t> result = name_number(instruction.operands[0].name);
    return result ? wanted[*result / 2] : UINT32_MAX;
  };
  for (bool grew = true; std::exchange(grew, false);) {
    for (const Entry& entry : std::views::reverse(entries_)) {
      const auto* instruction = std::get_if<ptxparse::Instruction>(&entry.statement);
      if (instruction == nullptr || instruction->operands.empty()) continue;
      bool is_live = entry.has_effect;
      visit_names(instruction->operands[0],
                  [&](uint32_t number, const std::string&) { is_live = is_live || live[number]; });
      for (size_t i = entry.has_effect ? 0 : 1; is_live && i < instruction->operands.size(); ++i) {
        const uint32_t bytes =
            bytes_read(*instruction, i, entry.has_effect ? UINT32_MAX : wanted_of(*instruction));
        visit_names(instruction->operands[i], [&](uint32_t number, const std::string&) {
          grew |= (bytes & ~wanted[number / 2]) != 0;
          wanted[number / 2] |= bytes;
        });
      }
    }
  }
  for (Entry& entry : entries_) {
    auto* instruction = std::get_if<ptxparse::Instruction>(&entry.statement);
    if (instruction == nullptr || instruction->opcode != "prmt" || wanted_of(*instruction) == 0)
      continue;
    for (const size_t i : {1, 2}) {
      if (bytes_read(*instruction, i, wanted_of(*instruction)) == 0)
        instruction->operands[i] = integer(0);
    }
  }
}

/// nvcc hardly guards arithmetic, and ptxas 13.0 miscompiles some, such as `set`. So it runs in all
/// lanes, and a guarded move keeps the result where other lanes need their old value.
void PtxBuffer::add_without_guard(Entry entry, const std::vector<bool>& live) {
  auto& instruction = std::get<ptxparse::Instruction>(entry.statement);
  std::vector<ptxparse::Instruction> moves;
  visit_names(instruction.operands[0], [&](uint32_t number, std::string& name) {
    if (!keeps_old_value({number / 2}, live)) return;
    const Ptx result = variable(widths_[number / 2]).written_lanes();
    moves.push_back(
        make_instruction(move_opcode(widths_[number / 2]), {ptxparse::name(name), result}));
    moves.back().guard = instruction.guard;
    name = result.name;
  });
  if (entry.is_main) {
    instruction.position.column = ptxparse::Position::kSpeculable;
  } else {
    instruction.guard.reset();
  }
  add(std::move(entry));
  for (ptxparse::Instruction& move : moves) add({std::move(move)});
}

/// ptxas 13.0 takes two registers to be equal if they are so wherever both are defined, and then
/// reads the wrong one. So where no old value is kept, the other lanes get zero.
void PtxBuffer::add_with_guard(Entry entry, const std::vector<bool>& live) {
  ptxparse::for_each_write(std::get<ptxparse::Instruction>(entry.statement),
                           [&](const Ptx& written) {
                             const Variable variable{name_number(written.name).value() / 2};
                             if (!keeps_old_value(variable, live))
                               keep_old_value(variable, integer(0));
                           });
  add(std::move(entry));
}

void PtxBuffer::settle_guards(const std::vector<bool>& live) {
  for (Entry& entry : std::exchange(entries_, {})) {
    move_to(entry.node, entry.slot);
    const auto* instruction = std::get_if<ptxparse::Instruction>(&entry.statement);
    if (instruction == nullptr || !instruction->guard) {
      add(std::move(entry));
      continue;
    }
    const bool may_fault =
        instruction->opcode == "ld" && name_number(instruction->operands[1].name);
    if (entry.has_effect || may_fault || instruction->has("sync")) {
      add_with_guard(std::move(entry), live);
    } else {
      add_without_guard(std::move(entry), live);
    }
  }
}

std::vector<PtxBuffer::Entry> PtxBuffer::finish(const Program& program) {
  forget_unread_halves();
  const std::vector<bool> live = find_live_names();
  std::vector<bool> has_main(program.nodes().size());
  std::vector<std::optional<ptxparse::Guard>> guards(program.nodes().size());
  std::erase_if(entries_, [&](const Entry& entry) {
    bool is_live = entry.has_effect;
    if (const auto* instruction = std::get_if<ptxparse::Instruction>(&entry.statement); !is_live) {
      visit_names(instruction->operands[0],
                  [&](uint32_t number, const std::string&) { is_live = is_live || live[number]; });
      if (entry.is_main && instruction->guard &&
          live[name_number(instruction->guard->predicate).value()]) {
        guards[entry.node] = instruction->guard;
      }
    }
    if (is_live && entry.is_main) has_main[entry.node] = true;
    return !is_live;
  });

  settle_guards(live);

  const Ptx unused = variable(Width::Predicate).whole();
  for (NodeId id = 0; id < has_main.size(); ++id) {
    if (has_main[id] || !program.blocks()[program.node(id).block].is_reachable) continue;
    ptxparse::Instruction placeholder = make_instruction("mov.pred", {unused, integer(0)});
    placeholder.guard = std::move(guards[id]);
    placeholder.position.column = ptxparse::Position::kPlaceholder;
    entries_.push_back(
        {.statement = std::move(placeholder), .is_main = true, .node = id, .slot = Slot::Before});
  }
  std::vector<uint32_t> order(entries_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](uint32_t i) { return std::tuple(entries_[i].node, entries_[i].slot, i); });

  std::vector<Entry> finished(kRegisterKinds.size());
  std::array<uint32_t, kRegisterKinds.size()> counts{};
  std::vector<std::string> names(widths_.size());
  for (const uint32_t i : order) {
    Entry& entry = finished.emplace_back(std::move(entries_[i]));
    visit_statement(entry.statement, 0, [&](uint32_t number, std::string& name) {
      const auto kind = static_cast<size_t>(widths_[number / 2]);
      std::string& final_name = names[number / 2];
      if (final_name.empty())
        final_name = std::string(kRegisterKinds[kind].prefix) + std::to_string(counts[kind]++);
      name = final_name;
    });
  }
  for (size_t kind = 0; kind < counts.size(); ++kind) {
    finished[kind].statement = ptxparse::make_registers(
        kRegisterKinds[kind].type, kRegisterKinds[kind].prefix, counts[kind] + 1);
  }
  entries_.clear();
  return finished;
}

}  // namespace ptxprobe::lifter
