#include "tests/injector/fixture.h"

#include <fmt/core.h>

#include <cstring>

#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

constexpr ptxparse::Architecture kAssembledFor{90, 'a'};

}  // namespace

std::string kernel_with(std::string_view body, std::string_view declarations,
                        std::string_view header) {
  return fmt::format(R"({}
.address_size 64
{}
.visible .entry k(.param .u64 p, .param .u32 n) {{
  .reg .f32 a, b, c, t, u, v; .reg .b64 q, z; .reg .b32 i, j, m; .reg .pred g, h;
  ld.param.u64 q, [p]; ld.param.u32 m, [n]; mov.u32 i, %tid.x; setp.lt.u32 g, i, m;
  mul.wide.u32 z, i, 4; add.u64 q, q, z;
  ld.global.f32 a, [q]; ld.global.f32 b, [q+400]; ld.global.f32 c, [q+800]; mov.f32 u, c;
  {}
  st.global.f32 [q+4000], u;
  ret;
}}
)",
                     header, declarations, body);
}

probes::Spec spec_of(const std::string& probe) { return probes::load_specs({{"-e", probe, true}}); }

Twin InjectorTest::twin_of(const std::string& ptx, const std::string& probe,
                           TwinOptions options) const {
  options.machine_code = [&](const ptxparse::Module& module) {
    return ptxas_.machine_code(module, kAssembledFor, {});
  };
  if (!options.cubin_with_lines) {
    options.cubin_with_lines = [&](const std::string& text) {
      return ptxas_.cubin_with_lines(text, kAssembledFor, {});
    };
  }
  const probes::Spec spec = spec_of(probe);
  return Injector(spec).make_twin(ptxparse::parse(ptx), "k", options);
}

abi::Outcome InjectorTest::outcome_of(const std::string& ptx, const std::string& probe) const {
  try {
    assemble(twin_of(ptx, probe).module);
    return abi::Outcome::Probed;
  } catch (const Refusal& refusal) {
    return refusal.outcome();
  }
}

Assembly InjectorTest::assemble(const ptxparse::Module& module) const {
  Assembly assembly = ptxas_.assemble(print(module), kAssembledFor, {});
  if (!assembly.ok()) throw std::runtime_error("ptxas: " + assembly.log.error);
  return assembly;
}

int InjectorTest::count(const ptxparse::Module& module, Sass opcode) const {
  const Assembly assembly = assemble(module);
  const std::string_view code = ptxparse::Cubin(assembly.cubin).code("k").value();
  int found = 0;
  for (size_t at = 0; at < code.size(); at += 16) {
    uint16_t low = 0;
    std::memcpy(&low, &code[at], sizeof low);
    found += (low & 0x1ff) == static_cast<int>(opcode) ? 1 : 0;
  }
  return found;
}

}  // namespace ptxprobe::injector
