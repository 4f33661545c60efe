#include "injector/rewrite/thread_state.h"

#include <algorithm>

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using Kind = Port::Kind;

bool changes(const Port& port) {
  return port.kind == Kind::Accumulator || port.kind == Kind::Variable ||
         port.kind == Kind::Visits || port.kind == Kind::Random || port.kind == Kind::WarpHash ||
         port.kind == Kind::WarpSlot;
}

std::string type_of(const Port& port) {
  const bool is_narrow = port.kind == Kind::Random || port.kind == Kind::WarpHash ||
                         port.kind == Kind::WarpSlot ||
                         (port.kind == Kind::Context && port.bytes == 4);
  return is_narrow ? "b32" : "b64";
}

}  // namespace

void ThreadState::require(const Port& port) {
  if (changes(port) || port.kind == Kind::Context || port.kind == Kind::Param ||
      port.kind == Kind::Started) {
    slots_.emplace(port, slots_.size());
  }
}

Operand ThreadState::register_of(const Port& port) const {
  return name('%' + stem_ + "_state" + std::to_string(slots_.at(port)));
}

Variable ThreadState::context_parameter() const {
  return make_bytes(Space::kParam, stem_ + "_context", context_bytes_, alignof(abi::LaunchContext));
}

Variable ThreadState::frame_parameter() const {
  return make_register("b64", '%' + stem_ + "_frame");
}

void ThreadState::declare_registers(BodyBuilder& out) const {
  for (const auto& [port, slot] : slots_) {
    out.declare(make_register(type_of(port), register_of(port).name));
  }
}

void ThreadState::load_parameter(BodyBuilder& out, const Port& port, const Variable& param) const {
  const Operand value = register_of(port);
  if (port.offset % port.bytes == 0 && param.alignment() >= port.bytes) {
    out.add("ld.param.u" + std::to_string(port.bytes * 8),
            {value, address(param.name, port.offset)});
    return;
  }
  // A misaligned load would fault.
  Temporaries temporaries(out);
  const Operand byte = temporaries.take("b64");
  out.add("mov.b64", {value, integer(0)});
  for (uint32_t i = port.bytes; i-- > 0;) {
    out.add("ld.param.u8", {byte, address(param.name, port.offset + i)});
    out.add("shl.b64", {value, value, integer(8)});
    out.add("or.b64", {value, value, byte});
  }
}

void ThreadState::enter_kernel(BodyBuilder& out, const Function& kernel, bool has_frame) const {
  declare_registers(out);
  for (const auto& [port, slot] : slots_) {
    if (changes(port)) {
      out.add("mov." + type_of(port), {register_of(port), integer(0)});
    } else if (port.kind == Kind::Started) {
      out.add("mov.u64", {register_of(port), name("%clock64")});
    } else {
      load_parameter(out, port,
                     port.kind == Kind::Context ? context_parameter() : kernel.params[port.index]);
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
  for (const auto& [port, slot] : slots_) {
    if (changes(port) != changing) continue;
    const Operand place = address(frame_parameter().name, int64_t{slot} * 8);
    if (to_frame) {
      out.add("st.local." + type_of(port), {place, register_of(port)});
    } else {
      out.add("ld.local." + type_of(port), {register_of(port), place});
    }
  }
}

}  // namespace ptxprobe::injector
