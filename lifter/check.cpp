#include "lifter/check.h"

#include <algorithm>

#include "lifter/unliftable.h"
#include "ptxparse/facts.h"
#include "ptxparse/machine_code.h"

namespace ptxprobe::lifter {
namespace {

using ptxparse::Position;

bool is_same_access(const ptxparse::MemoryAccess& lifted,
                    const ptxparse::MachineOperation& machine) {
  return lifted.kind == machine.access && lifted.space == machine.space &&
         (machine.bytes == 0 || lifted.bytes == machine.bytes);
}

bool is_same_arithmetic(const ptxparse::Instruction& lifted,
                        const ptxparse::MachineOperation& machine) {
  const bool is_restored =
      lifted.opcode == "div" || lifted.opcode == "rcp" || lifted.opcode == "sqrt";
  return (lifted.opcode == machine.arithmetic || (is_restored && machine.arithmetic == "fma")) &&
         ptxparse::type_bits(ptxparse::last_type(lifted)) == 8 * machine.bytes;
}

}  // namespace

void check_operations(const ptxparse::Function& lifted,
                      const std::vector<Instruction>& instructions) {
  for (const ptxparse::Statement& statement : lifted.body) {
    const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
    if (instruction == nullptr || instruction->position.column == Position::kHelper) continue;
    const Instruction& machine = instructions.at(instruction->position.line - 1);
    const ptxparse::MachineOperation operation =
        ptxparse::decode_operation(machine.low, machine.high);
    bool is_right = true;
    if (instruction->position.column == Position::kPlaceholder) {
      is_right = !operation.access || machine.guard.is_false();
    } else if (operation.access) {
      const std::optional<ptxparse::MemoryAccess> access = ptxparse::memory_access(*instruction);
      is_right = access && is_same_access(*access, operation);
    } else if (!operation.arithmetic.empty()) {
      is_right = is_same_arithmetic(*instruction, operation);
    }
    if (!is_right) throw Unliftable(machine.describe() + " was lifted to another operation");
  }
}

void check_layout(const ptxparse::CubinKernel& original, std::string_view cubin) {
  constexpr uint32_t kReserved = 1024;
  const std::optional<ptxparse::CubinKernel> copy =
      ptxparse::read_cubin_kernel(cubin, original.name);
  const auto& parameters = original.parameters;
  if (!copy || copy->parameters.size() < parameters.size() ||
      !std::equal(parameters.begin(), parameters.end(), copy->parameters.begin())) {
    throw Unliftable("ptxas gives its parameters other offsets");
  }
  const uint32_t none = original.architecture.sm >= 90 ? kReserved : 0;
  if (copy->shared_bytes.value_or(none) != original.shared_bytes.value_or(none)) {
    throw Unliftable("ptxas gives its shared memory another size");
  }
}

}  // namespace ptxprobe::lifter
