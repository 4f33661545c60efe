// Writing PTX by hand, with a fresh register for each result.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "injector/rewrite/body_builder.h"

namespace ptxprobe::injector {

class CodeWriter {
 public:
  using Operand = ptxparse::Operand;
  using Operands = std::vector<Operand>;

  /// `out` must outlive it.
  explicit CodeWriter(BodyBuilder& out) : out_(out) {}

  void add(ptxparse::Statement statement) { out_.add(std::move(statement)); }
  void add(std::string_view opcode, Operands operands) { out_.add(opcode, std::move(operands)); }
  void add_if(const std::optional<ptxparse::Guard>& guard, std::string_view opcode,
              Operands operands);
  void add_if(const Operand& predicate, std::string_view opcode, Operands operands) {
    add_if(ptxparse::Guard{predicate.name, predicate.negated}, opcode, std::move(operands));
  }
  Operand fresh(const std::string& type) { return registers_.take(type); }
  /// These compute into a fresh register.
  Operand make(const std::string& type, std::string_view opcode, Operands sources);
  Operand b32(std::string_view opcode, Operands sources) {
    return make("b32", opcode, std::move(sources));
  }
  Operand b64(std::string_view opcode, Operands sources) {
    return make("b64", opcode, std::move(sources));
  }
  Operand test(std::string_view opcode, Operands sources) {
    return make("pred", opcode, std::move(sources));
  }
  Operand pair(const Operand& low, const Operand& high);
  /// The low or the high half of 64 bits.
  Operand half(const Operand& whole, size_t index);

  /// What `write` adds is run by the lanes in which `condition` holds.
  void only_if(const Operand& condition, const std::function<void()>& write);
  Operand is_nonzero(const Operand& bits) {
    return test("setp.ne.u32", {bits, ptxparse::integer(0)});
  }
  void if_nonzero(const Operand& bits, const std::function<void()>& write) {
    only_if(is_nonzero(bits), write);
  }
  /// What `write` adds runs again for as long as the predicate that it returns holds.
  void repeat(const std::function<Operand()>& write);
  /// What `write` adds is run by all active lanes, if `condition` holds in any of them.
  void if_any(const Operand& condition, const std::function<void()>& write);
  /// Calls `ptxprobe_NAME` of runtime/device/checks.cu, or a function that a check has written.
  void call_generated(std::string_view name, Operands arguments, Operands results = {});

  Operand active_lanes() { return b32("activemask.b32", {}); }
  Operand thread_in_block();
  Operand block_threads();
  /// The low 32 bits of the block's index.
  Operand block_in_grid();

 private:
  Operand special(const char* own) { return b32("mov.u32", {ptxparse::name(own)}); }

  BodyBuilder& out_;
  Temporaries registers_{out_};
};

/// "pred" for 1 bit, else "b32" and the like.
inline std::string plain_type(uint32_t bits) {
  return bits == 1 ? "pred" : 'b' + std::to_string(bits);
}

}  // namespace ptxprobe::injector
