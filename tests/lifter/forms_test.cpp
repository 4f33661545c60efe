// Every form of the table is judged by running it. On the stand-in, lifted code must leave the same
// memory as the PTX that it came from. On a GPU, it must leave the same as the machine code.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <set>
#include <sstream>

#include "lifter/forms.h"
#include "ptxparse/builder.h"
#include "ptxparse/facts.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/lifter/cases.h"
#include "tests/lifter/runner.h"

namespace ptxprobe::lifter {
namespace {

/// A form, and one part of an opcode that it stands for.
using FormPart = std::pair<const Form*, std::string>;

std::set<FormPart> parts_of(const Form* form, const std::string& opcode) {
  std::set<FormPart> parts;
  std::istringstream words(opcode);
  for (std::string word; std::getline(words, word, '.');) parts.emplace(form, word);
  return parts;
}

/// The interpreter does not model the bits of a double's NaN.
void unify_nans(const std::vector<uint32_t>& wanted, std::vector<uint32_t>& got) {
  const auto is_nan = [](const uint32_t* words) {
    return std::isnan(std::bit_cast<double>(uint64_t{words[1]} << 32 | words[0]));
  };
  for (size_t i = 0; i < got.size(); i += 2) {
    if (is_nan(&wanted[i]) && is_nan(&got[i])) std::copy_n(&wanted[i], 2, &got[i]);
  }
}

/// The stand-in lacks the driver's functions. These show their arguments in their results.
std::string with_driver_functions(const std::string& ptx) {
  ptxparse::Module module = ptxparse::parse(ptx);
  for (ptxparse::Item& item : module.items) {
    auto* function = std::get_if<ptxparse::Function>(&item);
    if (function == nullptr || function->is_definition) continue;
    std::string body = ".reg .b64 %sum, %next, %first; mov.b64 %sum, 0;";
    for (const ptxparse::Variable& each : function->params) {
      body += fmt::format("ld.param.u{} %next, [{}]; mad.lo.u64 %sum, %sum, 3, %next;",
                          8 * each.byte_size(), each.name);
    }
    body += function->returns.empty()
                ? fmt::format("ld.param.u64 %first, [{}]; st.u64 [%first], %sum;",
                              function->params[0].name)
                : fmt::format("st.param.{} [{}], %sum;", function->returns[0].type,
                              function->returns[0].name);
    function->body = ptxparse::parse_statements(body + "ret;");
    function->is_definition = true;
    function->linkage = ptxparse::Linkage::kNone;
  }
  return ptxparse::print(module);
}

/// ptxas miscompiles partly defined registers, and some arithmetic that has a guard.
void expect_safe_guards(const LiftedKernel& lifted, const std::string& kernel) {
  constexpr std::string_view kGuardable[] = {"mov", "ld", "atom", "mbarrier", "bar", "barrier"};
  ptxparse::Module module = lifted.module;
  prepare_for_ptxas(module);
  std::set<std::string> defined;
  for (const ptxparse::Statement& statement : module.find_function(kernel)->body) {
    const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
    if (instruction == nullptr || instruction->position.column == ptxparse::Position::kPlaceholder)
      continue;
    ptxparse::for_each_write(*instruction, [&](const ptxparse::Operand& written) {
      EXPECT_FALSE(defined.insert(written.name).second && instruction->guard)
          << ptxparse::print(*instruction);
      EXPECT_TRUE(!instruction->guard || instruction->has("sync") ||
                  std::ranges::count(kGuardable, instruction->opcode) != 0)
          << ptxparse::print(*instruction);
    });
  }
}

constexpr uint32_t kUniformRows = 8;
/// Only what lifting drops reads their results: calls, meeting points, descriptors and slow paths.
constexpr std::string_view kBookkeeping[] = {"LEPC", "BMOV", "R2UR", "FCHK"};

class CaseRunner {
 public:
  CaseRunner()
      : threads_((device_.real_sm() ? 256 : 8) * kCaseBlockThreads),
        inputs_(case_inputs(threads_, kCaseThreadWords)) {}

  std::optional<uint32_t> real_sm() const { return device_.real_sm(); }
  const std::set<FormPart>& executed() const { return executed_; }

  /// It leaves no memory to compare, and no context to go on with.
  void check_trap() {
    const LiftedModule lifted = std::move(lift_modules({assemble(
        ".version 8.4\n.target sm_90\n.address_size 64\n.entry k(.param .u64 p) { trap; }",
        {90})})[0]);
    CUmodule module = Device::load(lifted.ptx);
    EXPECT_THROW(device_.run(module, "k", {1, 1, 1}, {1, 1, 1}, 0, {0}), std::runtime_error);
    const Instruction& trap =
        *std::ranges::find(lifted.kernels.at("k").instructions, "BPT.TRAP", &Instruction::opcode);
    executed_.merge(parts_of(trap.form, trap.opcode));
  }

  void check_family(const std::string& family, uint32_t sm) {
    const CaseModule module = case_module(family, sm);
    if (module.cases.empty()) return;
    const std::string cubin = assemble(module.ptx, module.architecture);
    const LiftedModule lifted = std::move(lift_modules({cubin})[0]);
    dump(fmt::format("{}-{}.ptx", family, sm), lifted.ptx);
    CUmodule original = Device::load(real_sm() ? cubin : with_driver_functions(module.ptx));
    const std::string again = assemble_lifted(lifted.ptx, module.architecture);
    CUmodule copy = Device::load(real_sm() ? again : with_driver_functions(lifted.ptx));
    for (const Case& each : module.cases) {
      SCOPED_TRACE(fmt::format("sm_{} {} {}: {}", sm, family, each.kernel, each.code));
      if (lifted.refusals.contains(each.kernel)) {
        ADD_FAILURE() << lifted.refusals.at(each.kernel);
        continue;
      }
      EXPECT_NO_THROW(check_case(each, original, copy, lifted.kernels.at(each.kernel)));
    }
  }

 private:
  void check_case(const Case& each, CUmodule original, CUmodule copy, const LiftedKernel& lifted) {
    expect_safe_guards(lifted, each.kernel);
    std::vector<uint32_t> got = run(copy, each);
    if (!each.is_exact && !real_sm()) return;
    const std::vector<uint32_t> wanted = run(original, each);
    // Where both operands are NaNs, a GPU passes on the first, and ptxas may swap them.
    if (each.code.find(real_sm() ? "shared.add.f64" : "f64") != std::string::npos)
      unify_nans(wanted, got);
    expect_same(wanted, got);
    if (!real_sm()) note_executed(lifted, each);
  }

  std::vector<uint32_t> launch(CUmodule module, const Case& each, uint32_t threads,
                               std::vector<uint32_t> memory, uint32_t row = 0) {
    constexpr size_t kRowWords = 16;
    return device_.run(module, each.kernel, {threads / each.threads, 1, 1}, {each.threads, 1, 1},
                       kCaseDynamicSharedBytes, std::move(memory),
                       {&tiny_, &small_, &table_[row * kRowWords], &tensor_maps_});
  }

  std::vector<uint32_t> run(CUmodule module, const Case& each) {
    if (!each.is_uniform) return launch(module, each, threads_, inputs_);
    std::vector<uint32_t> all;
    for (uint32_t row = 0; row < kUniformRows; ++row) {
      const auto part = launch(
          module, each, each.threads,
          {inputs_.begin(), inputs_.begin() + std::ptrdiff_t{each.threads} * kCaseThreadWords},
          row);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }

  /// Along the first axis are a thread's words. The middle ones have two elements each.
  CUdeviceptr make_tensor_maps() const {
    std::array<CUtensorMap, 5> maps{};
    const std::array<cuuint32_t, 5> box = {4, 1, 1, 1, 1};
    const std::array<cuuint32_t, 5> steps = {1, 1, 1, 1, 1};
    const std::array<cuuint64_t, 4> strides = {96, 192, 384, 768};
    for (uint32_t rank = 1; rank <= maps.size(); ++rank) {
      std::array<cuuint64_t, 5> extents = {kCaseThreadWords, 2, 2, 2, 2};
      extents[rank - 1] = rank == 1 ? inputs_.size() : threads_ >> (rank - 2);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a device address as a pointer.
      void* buffer = reinterpret_cast<void*>(device_.buffer());
      EXPECT_EQ(cuTensorMapEncodeTiled(&maps[rank - 1], CU_TENSOR_MAP_DATA_TYPE_UINT32, rank,
                                       buffer, extents.data(), strides.data(), box.data(),
                                       steps.data(), {}, {}, {}, {}),
                CUDA_SUCCESS);
    }
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, sizeof(maps)), CUDA_SUCCESS);
    EXPECT_EQ(cuMemcpyHtoD(address, maps.data(), sizeof(maps)), CUDA_SUCCESS);
    return address;
  }

  void expect_same(const std::vector<uint32_t>& wanted, const std::vector<uint32_t>& got) const {
    const size_t at = std::ranges::mismatch(wanted, got).in1 - wanted.begin();
    if (at == wanted.size()) return;
    const size_t thread = at / kCaseThreadWords;
    ADD_FAILURE() << fmt::format(
        "word {} of thread {} is {:#x}, not {:#x}; inputs {:#x}", at % kCaseThreadWords, thread,
        got[at], wanted[at],
        fmt::join(std::span(inputs_).subspan(thread * kCaseThreadWords, 10), " "));
  }

  /// Runs a copy that marks each machine instruction that it reaches. One whose result is unused
  /// does not count, unless it has none or is bookkeeping.
  void note_executed(const LiftedKernel& lifted, const Case& run_case) {
    using namespace ptxparse;
    const auto is_new = [&](const lifter::Instruction& each) {
      return each.form != nullptr &&
             !std::ranges::includes(executed_, parts_of(each.form, each.form_opcode()));
    };
    if (std::ranges::none_of(lifted.instructions, is_new)) return;
    Module module = lifted.module;
    std::vector<Statement>& body = module.find_function(run_case.kernel)->body;
    for (Statement& statement : std::exchange(
             body, {make_register("b64", "%marks"),
                    make_instruction("ld.param.u64", {name("%marks"), address("param_0")})})) {
      const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
      if (instruction != nullptr && instruction->position.column != Position::kHelper) {
        const uint32_t index = instruction->position.line - 1;
        const lifter::Instruction& machine = lifted.instructions[index];
        const bool is_for_ptxas = std::ranges::count(kBookkeeping, machine.mnemonic()) != 0;
        if (is_new(machine) && (instruction->position.column != Position::kPlaceholder ||
                                is_for_ptxas || written_registers(machine).empty())) {
          auto mark = make_instruction(
              "st.global.u32",
              {address("%marks", 4 * static_cast<int64_t>(inputs_.size() + index)), integer(1)});
          // A lifted loop over lanes never repeats.
          if (machine.opcode != "BRA.U.ANY" || machine.operands.size() > 1)
            mark.guard = instruction->guard;
          body.emplace_back(std::move(mark));
        }
      }
      body.push_back(std::move(statement));
    }
    std::vector<uint32_t> memory = inputs_;
    memory.resize(inputs_.size() + lifted.instructions.size());
    memory = launch(Device::load(with_driver_functions(print(module))), run_case, threads_, memory);
    for (size_t i = 0; i < lifted.instructions.size(); ++i) {
      if (memory[inputs_.size() + i] != 0)
        executed_.merge(
            parts_of(lifted.instructions[i].form, lifted.instructions[i].form_opcode()));
    }
  }

  Device device_;
  const uint32_t threads_;
  const std::vector<uint32_t> inputs_;
  std::vector<uint32_t> table_ = case_inputs(32 + kUniformRows, kCaseTableBytes / 32 / 4);
  uint8_t tiny_ = 0x81;
  int16_t small_ = -2;
  CUdeviceptr tensor_maps_ = real_sm().value_or(90) >= 90 ? make_tensor_maps() : 0;
  std::set<FormPart> executed_;
};

TEST(Forms, AllAreExecutedAndGiveTheSameBits) {
  CaseRunner runner;
  const char* only = std::getenv("PTXPROBE_CASES");
  for (const uint32_t sm : kLiftedArchitectures) {
    for (const std::string& family : case_families()) {
      if (runner.real_sm().value_or(sm) == sm &&
          (only == nullptr || fmt::format("{}-{}", family, sm).find(only) != std::string::npos)) {
        EXPECT_NO_THROW(runner.check_family(family, sm)) << family;
      }
    }
  }
  if (runner.real_sm() || (only != nullptr && only[0] != '-')) return;
  runner.check_trap();
  for (const Form* form : all_forms()) {
    std::set<std::string> missing;
    for (const std::string& opcode : expand_opcodes(form->opcodes)) {
      for (const FormPart& part : parts_of(form, opcode)) {
        if (!runner.executed().contains(part)) missing.insert(part.second);
      }
    }
    EXPECT_TRUE(missing.empty()) << fmt::format(
        "no case executed {} in {} {}", fmt::join(missing, ", "), form->opcodes, form->operands);
  }
}

}  // namespace

}  // namespace ptxprobe::lifter
