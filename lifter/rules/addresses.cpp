#include "lifter/rules/addresses.h"

namespace ptxprobe::lifter {
namespace {

Ptx address_of(const Step& step, size_t index, Width width, PtxList parts) {
  std::erase_if(parts, [](const Ptx& part) { return is_immediate(part, 0); });
  Ptx base = parts.empty() ? integer(0) : parts[0];
  for (size_t i = 1; i < parts.size(); ++i) {
    base = step.out.compute(width, width == Width::B64 ? "add.s64" : "add.s32", {base, parts[i]});
  }
  return ptxparse::address(step.out.in_register(base, width).name, step.operand(index).value);
}

Ptx narrow_address(const Step& step, size_t index, Ptx start) {
  const Operand& address = step.operand(index);
  Ptx base = step.read_register(address.reg);
  if (!address.suffix.empty())
    base = step.out.b32("mul.lo.s32", {base, integer(std::stoi(address.suffix.substr(1)))});
  return address_of(step, index, Width::B32,
                    {base, step.read_register(address.uniform), std::move(start)});
}

}  // namespace

Ptx wide_address(const Step& step, size_t index) {
  const Operand& address = step.operand(index);
  const auto wide = [&](RegisterId reg) {
    return step.wide({.kind = Operand::Kind::Register, .reg = reg});
  };
  const Ptx base = address.suffix == "U32"
                       ? step.out.pack(step.read_register(address.reg), integer(0))
                       : wide(address.reg);
  return address_of(step, index, Width::B64, {base, wide(address.uniform)});
}

Ptx local_address(const Step& step, size_t index) {
  return narrow_address(step, index, integer(0));
}

Ptx shared_address(const Step& step, size_t index) {
  return narrow_address(step, index, step.lifting.data.shared_offset());
}

std::string space_of(const Step& step) {
  const std::string_view mnemonic = step.instruction().mnemonic();
  if (mnemonic.ends_with('G') || mnemonic == "RED") return ".global";
  return mnemonic.ends_with('S') ? ".shared" : mnemonic.ends_with('L') ? ".local" : "";
}

Ptx access_address(const Step& step, size_t index) {
  const std::string space = space_of(step);
  if (space == ".shared") return shared_address(step, index);
  return space == ".local" ? local_address(step, index) : wide_address(step, index);
}

std::string scope_of(const Step& step) {
  return step.pick({{"SM", ".cta"}, {"CTA", ".cta"}, {"GPU", ".gpu"}, {"SYS", ".sys"}});
}

std::string prefetch_size(const Step& step) {
  return step.pick({{"LTC64B", ".L2::64B"}, {"LTC128B", ".L2::128B"}, {"LTC256B", ".L2::256B"}});
}

}  // namespace ptxprobe::lifter
