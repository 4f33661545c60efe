#include "injector/rewrite/probe_state.h"

#include <algorithm>

#include "injector/rewrite/kernel_code.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

std::string type_of(const SnippetArg& arg) { return 'b' + std::to_string(arg.bits()); }

}  // namespace

void ThreadState::require(const SnippetArg& arg) {
  if (arg.changes() || arg.kind == ArgKind::Context || arg.kind == ArgKind::Param ||
      arg.kind == ArgKind::Started) {
    slots_.emplace(arg, slots_.size());
  }
}

Operand ThreadState::register_of(const SnippetArg& arg) const {
  return name('%' + stem_ + "_state" + std::to_string(slots_.at(arg)));
}

Variable ThreadState::context_parameter() const {
  return make_bytes(Space::kParam, stem_ + "_context", context_bytes_, alignof(abi::LaunchContext));
}

Variable ThreadState::frame_parameter() const {
  return make_register("b64", '%' + stem_ + "_frame");
}

void ThreadState::declare_registers(BodyBuilder& out) const {
  for (const auto& [arg, slot] : slots_) {
    out.declare(make_register(type_of(arg), register_of(arg).name));
  }
}

void ThreadState::load_parameter(BodyBuilder& out, const SnippetArg& arg,
                                 const Variable& param) const {
  const Operand value = register_of(arg);
  if (arg.offset % arg.bytes == 0 && param.alignment() >= arg.bytes) {
    out.add("ld.param.u" + std::to_string(arg.bytes * 8), {value, address(param.name, arg.offset)});
    return;
  }
  // A misaligned load would fault.
  Temporaries temporaries(out);
  const Operand byte = temporaries.take("b64");
  out.add("mov.b64", {value, integer(0)});
  for (uint32_t i = arg.bytes; i-- > 0;) {
    out.add("ld.param.u8", {byte, address(param.name, arg.offset + i)});
    out.add("shl.b64", {value, value, integer(8)});
    out.add("or.b64", {value, value, byte});
  }
}

void ThreadState::enter_kernel(BodyBuilder& out, const Function& kernel, bool has_frame) const {
  declare_registers(out);
  for (const auto& [arg, slot] : slots_) {
    if (arg.changes()) {
      out.add("mov." + type_of(arg), {register_of(arg), integer(0)});
    } else if (arg.kind == ArgKind::Started) {
      out.add("mov.u64", {register_of(arg), name("%clock64")});
    } else {
      load_parameter(out, arg,
                     arg.kind == ArgKind::Context ? context_parameter() : kernel.params[arg.index]);
    }
  }
  if (!has_frame) return;
  const std::string frame = out.fresh_name("frame_memory");
  out.declare(make_bytes(Space::kLocal, frame, 8 * std::max<size_t>(slots_.size(), 1), 8));
  out.declare(frame_parameter());
  out.add("mov.u64", {name(frame_parameter().name), name(frame)});
  transfer(out, true, false);
}

void ThreadState::enter_callee(BodyBuilder& out) const {
  declare_registers(out);
  transfer(out, false, false);
  load(out);
}

void ThreadState::transfer(BodyBuilder& out, bool to_frame, bool changing) const {
  for (const auto& [arg, slot] : slots_) {
    if (arg.changes() != changing) continue;
    const Operand place = address(frame_parameter().name, int64_t{slot} * 8);
    if (to_frame) {
      out.add("st.local." + type_of(arg), {place, register_of(arg)});
    } else {
      out.add("ld.local." + type_of(arg), {register_of(arg), place});
    }
  }
}

FunctionState::FunctionState(const KernelCode& code, size_t function, BodyBuilder& out)
    : view_(code.sites.slice().functions[function]), out_(out) {
  for (const CompiledStep& compiled : code.by_function[function]) {
    const CodeSite& site = compiled.site;
    if (compiled.uses(ArgKind::Iteration)) count_trips(*site.loop);
    if (!compiled.uses(ArgKind::Elapsed)) continue;
    if (site.is_attempt()) time_waits(code.sites.retry_loops(function));
    if (site.point == probes::AttachPoint::FunctionExit)
      initial_[entered().name] = name("%clock64");
  }
}

Operand FunctionState::register_named(const std::string& word) const {
  return name('%' + out_.fresh_name(word));
}

Operand FunctionState::trips(LoopId loop) const {
  return register_named("trips" + std::to_string(loop));
}

void FunctionState::clear_at(BlockId block, const Operand& counter) {
  updates_.emplace(view_.start_of(block), make_instruction("mov.u64", {counter, integer(0)}));
}

void FunctionState::count_trips(LoopId id) {
  const Operand counter = trips(id);
  if (!initial_.emplace(counter.name, integer(0)).second) return;
  const BlockId header = view_.loops.loops()[id].header;
  updates_.emplace(view_.start_of(header),
                   make_instruction("add.u64", {counter, counter, integer(1)}));
  for (const BlockId before : view_.cfg.block(header).predecessors) {
    if (!view_.loops.contains(id, before)) clear_at(before, counter);
  }
}

/// An attempt that succeeds clears the register. So must a wait that gives up.
void FunctionState::time_waits(const RetryLoops& retry_loops) {
  if (!initial_.emplace(first_attempt().name, integer(0)).second) return;
  for (LoopId id = 0; id < view_.loops.loops().size(); ++id) {
    if (!retry_loops.is_retry(id)) continue;
    for (const Edge& exit : view_.loops.loops()[id].exits) {
      if (!retry_loops.holds(exit.to)) clear_at(exit.to, first_attempt());
    }
  }
}

void FunctionState::enter() const {
  for (const auto& [own, value] : initial_) {
    out_.declare(make_register("b64", own));
    out_.add("mov.u64", {name(own), value});
  }
}

void FunctionState::reach(size_t statement) const {
  const auto [first, last] = updates_.equal_range(statement);
  for (auto update = first; update != last; ++update) out_.add(update->second);
}

}  // namespace ptxprobe::injector
