#include "tests/standin/interpreter/kernel_decoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/standin/interpreter/fault.h"
#include "tests/standin/interpreter/instruction_decoder.h"
#include "tests/standin/interpreter/reconvergence.h"

namespace ptxprobe::standin {
namespace {

constexpr uint32_t kMaxStaticSharedBytes = 48 * 1024;

void reach_every_function(KernelLayout& layout) {
  for (uint32_t index = 0; index < layout.module.functions().size(); ++index) {
    if (!layout.module.functions()[index]->is_kernel) layout.reachable.insert(index);
  }
}

Function decode_function(KernelLayout& layout, const ptxparse::Function& source) {
  Function function = {source.name};
  NameTable names(layout, source, function);
  for (const ptxparse::Statement& statement : source.body) {
    const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
    if (instruction == nullptr) {
      names.visit(statement);
      continue;
    }
    try {
      function.code.push_back(decode_instruction(*instruction, names));
    } catch (const Fault& fault) {
      throw Fault(fault.kind(),
                  fmt::format("{}: `{}` at line {} of {}", fault.what(), instruction->full_opcode(),
                              instruction->position.line, source.name));
    }
    const Instruction& in = function.code.back();
    if (in.op == Op::kCall && in.src[0].form == Operand::Form::kRegister)
      reach_every_function(layout);
  }
  function.code.push_back({.op = Op::kReturn, .opcode = "ret"});
  find_joins(function);
  return function;
}

uint32_t thread_limit(const ptxparse::Function& source) {
  const ptxparse::FunctionDirective* bound = source.directive("reqntid");
  if (bound == nullptr) bound = source.directive("maxntid");
  if (bound == nullptr) return Kernel().max_threads;
  uint64_t threads = 1;
  for (const uint64_t extent : bound->values) threads *= extent;
  return threads;
}

}  // namespace

Kernel decode_kernel(const LoadedModule& module, uint32_t entry) {
  KernelLayout layout = {.module = module, .reachable = {entry}};
  Kernel& kernel = layout.kernel;
  kernel.entry = entry;
  kernel.functions.resize(module.functions().size());
  kernel.max_threads = thread_limit(*module.functions()[entry]);
  if (const auto* cluster = module.functions()[entry]->directive("reqnctapercluster")) {
    kernel.cluster_blocks = cluster->values.at(0);
    if (std::ranges::count(cluster->values, 1) + (kernel.cluster_blocks == 1 ? 0 : 1) !=
        std::ssize(cluster->values))
      throw Fault(FaultKind::kUnsupported, "a cluster that extends along y or z");
  }
  while (!layout.reachable.empty()) {
    const uint32_t index = layout.reachable.extract(layout.reachable.begin()).value();
    if (!kernel.functions[index].code.empty()) continue;
    if (index != entry && module.functions()[index]->is_kernel) {
      throw Fault(FaultKind::kUnsupported, "the address of a kernel");
    }
    kernel.functions[index] = decode_function(layout, *module.functions()[index]);
  }
  const uint32_t max_parameter_bytes =
      module.source().version < ptxparse::Version{8, 1} ? 4352 : 32764;
  if (kernel.parameter_bytes > max_parameter_bytes)
    throw Fault(FaultKind::kInvalidPtx, "too many parameters");
  if (kernel.static_shared_bytes > kMaxStaticSharedBytes)
    throw Fault(FaultKind::kInvalidPtx, "too much shared data");
  kernel.dynamic_shared_start =
      align_up(kSharedStart + kernel.static_shared_bytes, layout.dynamic_shared_alignment);
  return std::move(kernel);
}

}  // namespace ptxprobe::standin
