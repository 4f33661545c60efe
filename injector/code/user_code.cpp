#include "injector/code/user_code.h"

#include <map>

#include "injector/assemble/ptxas.h"
#include "injector/code/compile.h"
#include "injector/code/inliner.h"
#include "injector/rewrite/host_module.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

constexpr const char* kFunctionName = "__ptxprobe_code";

/// The function alone, in the oldest PTX that a twin can have; see rewrite/dialect.h.
Module module_of(Function function) {
  function.name = kFunctionName;
  function.linkage = Linkage::kVisible;
  return {{6, 3}, {"sm_70"}, 64, {std::move(function)}};
}

/// The position of the instruction that `module` prints at `line`.
Position place_of_line(const Module& module, uint32_t line) {
  const Module printed = parse(print(module));
  for (const auto& [at, instruction] : instructions_of(*printed.find_function(kFunctionName))) {
    if (instruction.position.line >= line) {
      return std::get<Instruction>(module.find_function(kFunctionName)->body[at]).position;
    }
  }
  return {};
}

/// NVRTC passes `asm` statements on unread, and compiles for a newer target than a twin may have.
/// With no ptxas, such a fault shows only when a twin fails to load.
void check_assembles(Module module, const Ptxas& ptxas) {
  hoist_static_variables(module);
  const std::string error = ptxas.assemble(print(module), {75}, {"-O0"}).log.error;
  constexpr std::string_view kLine = "line ";
  if (!error.starts_with(kLine)) return;
  throw error_at(place_of_line(module, std::stoul(error.substr(kLine.size()))),
                 "ptxas rejects this: " + error.substr(error.find(": ") + 2),
                 "a probe's code must assemble as PTX 6.3 for sm_70");
}

}  // namespace

std::vector<probes::UserFunction> compile_user_code(const std::string& code,
                                                    const std::vector<std::string>& names) {
  const std::optional<Nvrtc> nvrtc = Nvrtc::find();
  if (!nvrtc) {
    throw error_at({}, "`code` needs NVRTC, which was not found", std::string(kHowToGetNvrtc));
  }
  check_compiles(*nvrtc, code);
  const std::optional<Ptxas> ptxas = Ptxas::find();
  std::vector<probes::UserFunction> functions;
  for (const std::string& name : names) {
    std::optional<WrappedFunction> wrapped = wrap_function(*nvrtc, code, name);
    if (!wrapped) continue;
    Function flat = flatten(wrapped->module, wrapped->entry, find_declaration(code, name));
    check_restrictions(flat);
    const Module module = module_of(std::move(flat));
    if (ptxas) check_assembles(module, *ptxas);
    functions.emplace_back(std::move(wrapped->signature)).ptx = print(module);
  }
  return functions;
}

void inline_user_code(Function& function, const probes::Spec& spec) {
  if (spec.functions.empty()) return;
  std::map<uint32_t, Module> parsed;
  inline_calls(function, [&](const Instruction&, std::string_view callee) -> const Function* {
    for (uint32_t index = 0; index < spec.functions.size(); ++index) {
      if (callee != user_function_name(index)) continue;
      if (!parsed.contains(index)) parsed[index] = parse(spec.functions[index].ptx);
      return parsed[index].find_function(kFunctionName);
    }
    return nullptr;
  });
}

}  // namespace ptxprobe::injector
