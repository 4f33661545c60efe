#include "injector/rewrite/code_writer.h"

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

using namespace ptxparse;

void CodeWriter::add_if(const std::optional<Guard>& guard, std::string_view opcode,
                        Operands operands) {
  Instruction instruction = make_instruction(opcode, std::move(operands));
  instruction.guard = guard;
  add(std::move(instruction));
}

Operand CodeWriter::make(const std::string& type, std::string_view opcode, Operands sources) {
  Operand result = fresh(type);
  sources.reserve(sources.size() + 1);  // Not twice the size, for each statement of a large twin.
  sources.insert(sources.begin(), result);
  add(opcode, std::move(sources));
  return result;
}

Operand CodeWriter::pair(const Operand& low, const Operand& high) {
  return b64("mov.b64", {vector_of({b32("mov.b32", {low}), b32("mov.b32", {high})})});
}

Operand CodeWriter::half(const Operand& whole, size_t index) {
  const Operands halves = {fresh("b32"), fresh("b32")};
  add("mov.b64", {vector_of(halves), whole});
  return halves[index];
}

void CodeWriter::only_if(const Operand& condition, const std::function<void()>& write) {
  const std::string after = out_.fresh_label();
  add_if(negated(condition.name), "bra", {name(after)});
  write();
  add(make_label(after));
}

void CodeWriter::repeat(const std::function<Operand()>& write) {
  const std::string again = out_.fresh_label();
  add(make_label(again));
  add_if(write(), "bra", {name(again)});
}

void CodeWriter::if_any(const Operand& condition, const std::function<void()>& write) {
  only_if(test("vote.sync.any.pred", {condition, active_lanes()}), write);
}

void CodeWriter::call_generated(std::string_view name, Operands arguments, Operands results) {
  Instruction instruction = make_call(std::string(kGeneratedPrefix).append(name),
                                      std::move(results), std::move(arguments));
  instruction.modifiers.emplace_back("uni");
  add(std::move(instruction));
}

Operand CodeWriter::thread_in_block() {
  const Operand rows =
      b32("mad.lo.u32", {special("%tid.z"), special("%ntid.y"), special("%tid.y")});
  return b32("mad.lo.u32", {rows, special("%ntid.x"), special("%tid.x")});
}

Operand CodeWriter::block_threads() {
  const Operand rows = b32("mul.lo.u32", {special("%ntid.z"), special("%ntid.y")});
  return b32("mul.lo.u32", {rows, special("%ntid.x")});
}

Operand CodeWriter::block_in_grid() {
  const Operand rows =
      b32("mad.lo.u32", {special("%ctaid.z"), special("%nctaid.y"), special("%ctaid.y")});
  return b32("mad.lo.u32", {rows, special("%nctaid.x"), special("%ctaid.x")});
}

}  // namespace ptxprobe::injector
