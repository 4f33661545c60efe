// Keeps the cost of calling the emitter, or a cold function, on the path that calls it.
//
// ptxas spills a register that is live across a call where it is defined, and reloads it at each
// use, however seldom the call runs. So this saves those registers just before the call and
// restores them after it, and none is live across it.
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <tuple>

#include "injector/analysis/async.h"
#include "injector/rewrite/step_writer.h"
#include "ptxparse/diagnostic.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// By register: it only ever holds a number, a parameter or the address of a variable. ptxas
/// recomputes those for free, which it could not after they had gone through memory.
std::vector<bool> find_constants(const Function& kernel, const SymbolTable& symbols) {
  std::vector<uint32_t> writes(symbols.register_count());
  for (const auto& [at, instruction] : instructions_of(kernel)) {
    for (const RegisterId id : RegisterUses(symbols, instruction, at).written) ++writes[id];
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
    for (const RegisterId id : RegisterUses(symbols, instruction, at).written) {
      is_number[id] = writes[id] == 1 && gives_number;
      is_constant[id] = writes[id] == 1;
    }
  }
  return is_constant;
}

/// The registers from which the addresses of adjacent shared-memory accesses are summed. ptxas
/// vectorises those accesses only while it knows the low bits.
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
      const RegisterUses uses(symbols, instruction, at);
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

/// By register: it is loaded, or is the result of arithmetic on floats. ptxas does keep such a one
/// in a register, whereas it may well compute an address again.
std::vector<bool> find_data(const Function& kernel, const SymbolTable& symbols) {
  std::vector<bool> is_data(symbols.register_count());
  for (const auto& [at, instruction] : instructions_of(kernel)) {
    const auto access = memory_access(instruction);
    const bool moves = instruction.opcode == "mov" || instruction.opcode == "cvt";
    if (access ? access->space == Space::kParam : moves || !instruction.has("f32")) continue;
    for (const RegisterId id : RegisterUses(symbols, instruction, at).written) is_data[id] = true;
  }
  return is_data;
}

/// Saving more live registers than this is much code. Some of them then make room for the emitter.
constexpr size_t kMaxSaved = 64;
constexpr size_t kEmitterRegisters = 40;
/// With more, ptxas spills less if it is left to itself, and takes a fraction of the time.
constexpr size_t kMaxSavedForSearch = 160;

class RegisterSaver {
 public:
  RegisterSaver(Function& kernel, Variable& request, const std::set<std::string>& untouched)
      : kernel_(kernel), request_(request), untouched_(untouched) {}

  void save_around(const ColdCalls& calls, size_t first) {
    const size_t begin = first + calls.starts.front();
    const size_t end = first + calls.end;
    std::set<RegisterId> written;
    std::map<size_t, std::set<RegisterId>>
        needed;  // By the statement before which to restore them.
    for (size_t i = 0; i < calls.starts.size(); ++i) {
      const size_t start = first + calls.starts[i];
      const size_t stop = i + 1 < calls.starts.size() ? first + calls.starts[i + 1] : end;
      for (const auto& [at, instruction] : instructions_of(kernel_, start, stop)) {
        const RegisterUses uses(symbols_, instruction, at);
        if (i != 0) needed[start].insert(uses.read.begin(), uses.read.end());
        written.insert(uses.written.begin(), uses.written.end());
      }
    }
    for (const RegisterId id : liveness_.live_before(end)) {
      if (bits_of(id) != 1) needed[end].insert(id);
    }
    std::map<RegisterId, int64_t> offsets;
    for (auto& [at, ids] : needed) {
      std::erase_if(ids,
                    [&](RegisterId id) { return written.contains(id) || !can_save(id, begin); });
      for (const RegisterId id : ids) offsets.emplace(id, first_byte_ + 8 * offsets.size());
    }
    if (offsets.size() > kMaxSaved) {
      offsets.clear();
      if (is_data_.empty()) is_data_ = find_data(kernel_, symbols_);
      std::set<RegisterId> data;
      for (const RegisterId id : needed[end]) {
        if (!is_data_[id] || data.size() == kEmitterRegisters) continue;
        offsets.emplace(id, first_byte_ + 8 * data.size());
        data.insert(id);
      }
      needed = {{end, data}};
    }
    for (const auto& [id, offset] : offsets) store(begin, id, address(request_.name, offset));
    for (const auto& [at, ids] : needed) {
      for (const RegisterId id : ids) load(at, id, address(request_.name, offsets.at(id)));
    }
    uint64_t& bytes = request_.dimensions.front();
    bytes = std::max<uint64_t>(bytes, first_byte_ + 8 * offsets.size());
  }

  /// For a single call, with predicates too.
  void save_around_call(size_t call) {
    std::vector<RegisterId> saved;
    std::ranges::copy_if(liveness_.live_after(call), std::back_inserter(saved),
                         [&](RegisterId id) { return can_save(id, call); });
    if (saved.size() > kMaxSavedForSearch) return;
    uint64_t end = first_byte_;
    for (const RegisterId id : saved) {
      const uint32_t bytes = bits_of(id) == 64 ? 8 : 4;
      end = (end + bytes - 1) / bytes * bytes + bytes;
      const Operand place = address(request_.name, static_cast<int64_t>(end - bytes));
      store(call, id, place);
      load(call + 1, id, place);
    }
    request_.dimensions.front() = std::max(request_.dimensions.front(), end);
  }

  /// Puts the saves and restores into the kernel.
  void finish() {
    std::vector<Statement> body;
    body.reserve(registers_.size() + kernel_.body.size() + additions_.size());
    for (const auto& [own, type] : registers_) body.emplace_back(make_register(type, own));
    auto next = additions_.begin();
    for (size_t at = 0; at < kernel_.body.size(); ++at) {
      for (; next != additions_.end() && next->first == at; ++next)
        body.emplace_back(std::move(next->second));
      body.push_back(std::move(kernel_.body[at]));
    }
    kernel_.body = std::move(body);
  }

 private:
  uint32_t bits_of(RegisterId id) const {
    return type_bits(symbols_.register_info(id).variable->type);
  }
  std::string size_of(RegisterId id) const {
    return std::to_string(bits_of(id) == 1 ? 32 : bits_of(id));
  }

  bool can_save(RegisterId id, size_t at) const {
    const Register& info = symbols_.register_info(id);
    return !is_constant_[id] && info.variable->vector_width == 1 && bits_of(id) != 0 &&
           bits_of(id) <= 64 && !untouched_.contains(info.name) && symbols_.is_visible(id, at) &&
           liveness_.is_live_before(id, at);
  }

  void add(size_t at, const std::string& opcode, std::vector<Operand> operands) {
    additions_.emplace(at, make_instruction(opcode, std::move(operands)));
  }

  void store(size_t at, RegisterId id, const Operand& place) {
    const Operand value = name(symbols_.register_info(id).name);
    const bool is_predicate = bits_of(id) == 1;
    if (is_predicate) add(at, "selp.b32", {spare_, integer(1), integer(0), value});
    if (bases_.contains(id))
      add(at, "and.b" + size_of(id), {low_bits(id), value, integer(kWidestAccess - 1)});
    add(at, "st.local.b" + size_of(id), {place, is_predicate ? spare_ : value});
  }

  void load(size_t at, RegisterId id, const Operand& place) {
    const Operand value = name(symbols_.register_info(id).name);
    const bool is_predicate = bits_of(id) == 1;
    add(at, "ld.local.b" + size_of(id), {is_predicate ? spare_ : value, place});
    if (is_predicate) add(at, "setp.ne.b32", {value, spare_, integer(0)});
    if (!bases_.contains(id)) return;
    add(at, "and.b" + size_of(id), {value, value, integer(-kWidestAccess)});
    add(at, "add.u" + size_of(id), {value, value, low_bits(id)});
  }

  /// Keeps the low bits of one of `bases_` out of memory, so that ptxas still knows them.
  Operand low_bits(RegisterId id) {
    return name(
        registers_.emplace(spare_.name + std::to_string(id), 'b' + size_of(id)).first->first);
  }

  Function& kernel_;
  Variable& request_;
  const std::set<std::string>& untouched_;
  const uint64_t first_byte_ = request_.dimensions.front();
  const SymbolTable symbols_{kernel_};
  const Liveness liveness_{kernel_, symbols_, Cfg(kernel_, symbols_)};
  const std::vector<bool> is_constant_ = find_constants(kernel_, symbols_);
  std::vector<bool> is_data_;  ///< Empty until it is needed.
  const std::set<RegisterId> bases_ = find_merged_bases(kernel_, symbols_);
  const Operand spare_ = name('%' + request_.name + "_spare");          ///< Carries predicates.
  std::map<std::string, std::string> registers_{{spare_.name, "b32"}};  ///< Types, by name.
  std::multimap<size_t, Instruction> additions_;  ///< By the statement that they precede.
};

Variable& declaration_of(Function& function, const std::string& array) {
  return std::get<Variable>(*std::ranges::find_if(function.body, [&](const Statement& own) {
    return std::holds_alternative<Variable>(own) && std::get<Variable>(own).name == array;
  }));
}

}  // namespace

void save_around_cold_functions(Function& function, const std::string& frame) try {
  if (has_instruction(function, is_async_mma)) return;
  // Products are saved too. No such call lies before an add that one could be fused with, so one
  // that is live there has a use already that prevents its fusion.
  const std::set<std::string> untouched;
  RegisterSaver saver(function, declaration_of(function, frame), untouched);
  for (const auto& [at, instruction] : instructions_of(function)) {
    const auto call = call_parts(instruction);
    if (call && call->callee.find(kColdFunctionWord) != std::string_view::npos)
      saver.save_around_call(at);
  }
  saver.finish();
} catch (const ParseError&) {
  return;  // As in save_around().
}

void save_around(Function& kernel, std::span<const ColdCalls> calls, size_t first,
                 const std::string& request, const std::set<std::string>& untouched) try {
  if (has_instruction(kernel, is_async_mma)) return;
  RegisterSaver saver(kernel, declaration_of(kernel, request), untouched);
  for (const ColdCalls& own : calls) saver.save_around(own, first);
  saver.finish();
} catch (const ParseError&) {
  return;  // The kernel is too large to analyse, and only runs slower for it.
}

}  // namespace ptxprobe::injector
