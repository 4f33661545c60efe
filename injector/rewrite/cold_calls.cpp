#include "injector/rewrite/cold_calls.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "injector/analysis/merged_accesses.h"
#include "injector/analysis/slice.h"
#include "ptxparse/builder.h"
#include "ptxparse/cfg.h"
#include "ptxparse/diagnostic.h"
#include "ptxparse/facts.h"
#include "ptxparse/liveness.h"
#include "ptxparse/symbols.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

// ---- What ptxas knows of a register's value, and would forget if that went through memory.

struct RegisterUses {
  std::vector<RegisterId> read;
  std::vector<RegisterId> written;
};

RegisterUses register_uses(const Function& function, const SymbolTable& symbols, size_t statement) {
  RegisterUses uses;
  const auto add = [&](std::vector<RegisterId>& ids, const std::string& own) {
    const RegisterId id = symbols.register_id(own, statement);
    if (id != kNoRegister) ids.push_back(id);
  };
  if (const auto* found = std::get_if<Instruction>(&function.body[statement])) {
    for_each_read(*found, [&](const std::string& own) { add(uses.read, own); });
    for_each_write(*found, [&](const Operand& own) { add(uses.written, own.name); });
  }
  return uses;
}

/// By register: it only ever holds a number, a parameter or the address of a variable. ptxas
/// recomputes those for free, which it could not after they had gone through memory.
std::vector<bool> find_constants(const Function& kernel, const SymbolTable& symbols) {
  std::vector<uint32_t> writes(symbols.register_count());
  for (size_t at = 0; at < kernel.body.size(); ++at) {
    for (const RegisterId id : register_uses(kernel, symbols, at).written) ++writes[id];
  }
  std::vector<bool> is_constant(writes.size());
  std::vector<bool> is_number(writes.size());  // Any arithmetic on these is folded.
  for (const auto& [at, instruction] : instructions_of(kernel)) {
    if (is_call(instruction)) continue;
    const bool is_parameter = instruction.opcode == "ld" && instruction.has("param");
    bool gives_constant =
        is_parameter || instruction.opcode == "mov" || instruction.opcode == "cvta";
    bool gives_number = instruction.operands.size() > 1 && !memory_access(instruction);
    for_each_read(instruction, [&](const std::string& own) {
      const Symbol symbol = symbols.resolve(own, at);
      const bool is_register = symbol.id != kNoRegister;
      const bool is_fixed =
          is_parameter ? symbol.kind == SymbolKind::kParameter : !own.starts_with('%');
      gives_number = gives_number && is_register && is_number[symbol.id];
      gives_constant = gives_constant && (is_register ? is_constant[symbol.id] : is_fixed);
    });
    if (!gives_constant && !gives_number) continue;
    for (const RegisterId id : register_uses(kernel, symbols, at).written) {
      is_number[id] = writes[id] == 1 && gives_number;
      is_constant[id] = writes[id] == 1;
    }
  }
  return is_constant;
}

/// The registers that add up to the addresses of neighbours in shared memory. ptxas merges those
/// accesses only while it knows the low bits.
std::set<RegisterId> find_merged_bases(const Function& function, const SymbolTable& symbols) {
  std::set<std::tuple<RegisterId, AccessKind, int64_t>> lines;
  std::vector<RegisterId> work;
  std::multimap<RegisterId, RegisterId> parts;  // By sum.
  for (const auto& [at, instruction] : instructions_of(function)) {
    if (const auto access = memory_access(instruction); access && access->space == Space::kShared) {
      const Operand& address = instruction.operands[access->address];
      const RegisterId id = symbols.register_id(address.name, at);
      if (id != kNoRegister &&
          !lines.emplace(id, access->kind, address.value / kWidestAccess).second) {
        work.push_back(id);
      }
    } else if (instruction.opcode == "add" || instruction.opcode == "mov") {
      const RegisterUses uses = register_uses(function, symbols, at);
      for (const RegisterId sum : uses.written) {
        for (const RegisterId part : uses.read) parts.emplace(sum, part);
      }
    }
  }
  std::set<RegisterId> bases;
  while (!work.empty()) {
    const RegisterId id = work.back();
    work.pop_back();
    const std::string& type = symbols.register_info(id).variable->type;
    if (type_bits(type) < 32 || type.starts_with('f') || !bases.insert(id).second) continue;
    for (auto [part, end] = parts.equal_range(id); part != end; ++part)
      work.push_back(part->second);
  }
  return bases;
}

/// A kernel with more has a budget in which the emitter is small, and saving them is much code.
constexpr size_t kMaxSaved = 64;

using Additions = std::multimap<size_t, Instruction>;  // By the statement that they come before.

/// Their registers may be in flight, and their descriptors belong in uniform registers.
bool has_async_mma(const Function& function) {
  return has_instruction(function, [](const Instruction& instruction) {
    return instruction.opcode == "wgmma" || instruction.opcode == "tcgen05";
  });
}

class Saver {
 public:
  Saver(const Function& kernel, const std::string& request, uint64_t first_byte,
        const std::set<std::string>& untouched)
      : kernel_(kernel), request_(request), first_byte_(first_byte), untouched_(untouched) {}

  void add(const ColdCalls& calls, size_t first) {
    const size_t begin = first + calls.starts.front();
    const size_t end = first + calls.end;
    std::set<RegisterId> written;
    std::map<size_t, std::set<RegisterId>> needed;  // By where they must be back.
    for (size_t i = 0; i < calls.starts.size(); ++i) {
      const size_t start = first + calls.starts[i];
      std::set<RegisterId> read;
      const size_t stop = i + 1 < calls.starts.size() ? first + calls.starts[i + 1] : end;
      for (size_t at = start; at < stop; ++at) {
        const RegisterUses uses = register_uses(kernel_, symbols_, at);
        read.insert(uses.read.begin(), uses.read.end());
        written.insert(uses.written.begin(), uses.written.end());
      }
      if (i != 0) needed[start] = std::move(read);
    }
    for (const RegisterId id : liveness_.live_before(end)) {
      if (!is_predicate(id)) needed[end].insert(id);
    }

    std::map<RegisterId, uint64_t> places;
    for (auto& [at, ids] : needed) {
      std::erase_if(ids,
                    [&](RegisterId id) { return written.contains(id) || !can_save(id, begin); });
      for (const RegisterId id : ids) places.emplace(id, first_byte_ + 8 * places.size());
    }
    if (places.size() > kMaxSaved) return;
    for (const auto& [id, place] : places) store(begin, id, place);
    for (const auto& [at, ids] : needed) {
      for (const RegisterId id : ids) load(at, id, places.at(id));
    }
    bytes_ = std::max<uint64_t>(bytes_, 8 * places.size());
  }

  Additions& additions() { return additions_; }
  uint64_t bytes() const { return bytes_; }
  /// The types of those that the additions need, by name.
  const std::map<std::string, std::string>& registers() const { return registers_; }

 private:
  uint32_t bits_of(RegisterId id) const {
    return type_bits(symbols_.register_info(id).variable->type);
  }
  bool is_predicate(RegisterId id) const { return bits_of(id) == 1; }

  bool can_save(RegisterId id, size_t at) const {
    const Register& info = symbols_.register_info(id);
    return !is_constant_[id] && info.variable->vector_width == 1 && bits_of(id) != 0 &&
           bits_of(id) <= 64 && !untouched_.contains(info.name) && symbols_.is_visible(id, at) &&
           liveness_.is_live_before(id, at);
  }

  void store(size_t at, RegisterId id, uint64_t place) {
    Operand value = name(symbols_.register_info(id).name);
    if (is_predicate(id)) {
      additions_.emplace(
          at, make_instruction("selp.b32", {name(spare()), integer(1), integer(0), value}));
      value = name(spare());
    }
    if (bases_.contains(id)) {
      additions_.emplace(at, make_instruction("and" + type_of(id),
                                              {low_bits(id), value, integer(kWidestAccess - 1)}));
    }
    additions_.emplace(at, make_instruction("st.local" + type_of(id), {address_of(place), value}));
  }

  void load(size_t at, RegisterId id, uint64_t place) {
    const Operand value = name(symbols_.register_info(id).name);
    const Operand loaded = is_predicate(id) ? name(spare()) : value;
    additions_.emplace(at, make_instruction("ld.local" + type_of(id), {loaded, address_of(place)}));
    if (is_predicate(id)) {
      additions_.emplace(at, make_instruction("setp.ne.b32", {value, loaded, integer(0)}));
    }
    if (!bases_.contains(id)) return;
    additions_.emplace(
        at, make_instruction("and" + type_of(id), {value, value, integer(-kWidestAccess)}));
    additions_.emplace(
        at, make_instruction("add.u" + std::to_string(bits_of(id)), {value, value, low_bits(id)}));
  }

  Operand low_bits(RegisterId id) {
    const std::string own = spare() + std::to_string(id);
    registers_.emplace(own, type_of(id).substr(1));
    return name(own);
  }
  /// Takes a predicate to and from memory.
  std::string spare() const { return '%' + request_ + "_spare"; }
  std::string type_of(RegisterId id) const {
    return ".b" + std::to_string(is_predicate(id) ? 32 : bits_of(id));
  }
  Operand address_of(uint64_t place) const {
    return address(request_, static_cast<int64_t>(place));
  }

  const Function& kernel_;
  const std::string& request_;
  const uint64_t first_byte_;
  const std::set<std::string>& untouched_;
  const SymbolTable symbols_{kernel_};
  const Liveness liveness_{kernel_, symbols_, Cfg(kernel_, symbols_)};
  const std::vector<bool> is_constant_ = find_constants(kernel_, symbols_);
  /// Their low bits stay with ptxas.
  const std::set<RegisterId> bases_ = find_merged_bases(kernel_, symbols_);
  std::map<std::string, std::string> registers_{{spare(), "b32"}};
  Additions additions_;
  uint64_t bytes_ = 0;
};

void insert(Function& kernel, Additions& additions,
            const std::map<std::string, std::string>& registers) {
  std::vector<Statement> body;
  body.reserve(registers.size() + kernel.body.size() + additions.size());
  for (const auto& [own, type] : registers) body.emplace_back(make_register(type, own));
  auto next = additions.begin();
  for (size_t at = 0; at < kernel.body.size(); ++at) {
    for (; next != additions.end() && next->first == at; ++next) {
      body.emplace_back(std::move(next->second));
    }
    body.push_back(std::move(kernel.body[at]));
  }
  kernel.body = std::move(body);
}

}  // namespace

void save_around(Function& kernel, std::span<const ColdCalls> calls, size_t first,
                 const std::string& request, const std::set<std::string>& untouched) {
  if (has_async_mma(kernel)) return;
  auto& array = std::get<Variable>(*std::ranges::find_if(kernel.body, [&](const Statement& own) {
    return std::holds_alternative<Variable>(own) && std::get<Variable>(own).name == request;
  }));
  std::optional<Saver> saver;
  try {
    saver.emplace(kernel, request, array.dimensions.front(), untouched);
  } catch (const ParseError&) {
    return;  // Too large to analyse. It is only slower.
  }
  for (const ColdCalls& own : calls) saver->add(own, first);
  array.dimensions.front() += saver->bytes();
  insert(kernel, saver->additions(), saver->registers());
}

}  // namespace ptxprobe::injector
