// Every form of the table is judged by running it. On the stand-in, lifted code must leave the same
// memory as the PTX that it came from. On a GPU, it must leave the same as the machine code.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <set>
#include <sstream>

#include "lifter/forms.h"
#include "ptxparse/builder.h"
#include "ptxparse/facts.h"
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

class CaseRunner {
 public:
  CaseRunner()
      : blocks_(device_.real_sm() ? 2048 : 8),
        inputs_(case_inputs(blocks_ * kCaseBlockThreads, kCaseThreadWords)) {}

  std::optional<uint32_t> real_sm() const { return device_.real_sm(); }
  const std::set<FormPart>& executed() const { return executed_; }

  void check_family(const std::string& family, uint32_t sm) {
    const CaseModule module = case_module(family, sm);
    const std::string cubin = assemble(module.ptx, {sm});
    const LiftedModule lifted = std::move(lift_modules({cubin})[0]);
    if (const char* folder = std::getenv("PTXPROBE_DUMP"))
      std::ofstream(fmt::format("{}/{}-{}.ptx", folder, family, sm)) << lifted.ptx;
    CUmodule original = Device::load(real_sm() ? cubin : module.ptx);
    const std::string again = assemble(lifted.ptx, {sm});
    CUmodule copy = Device::load(real_sm() ? again : lifted.ptx);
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
    std::vector<uint32_t> got = run(copy, each.kernel);
    if (!each.is_exact && !real_sm()) return;
    const std::vector<uint32_t> wanted = run(original, each.kernel);
    if (!real_sm() && each.code.find("f64") != std::string::npos) unify_nans(wanted, got);
    expect_same(wanted, got);
    if (!real_sm()) note_executed(lifted, each.kernel);
  }

  std::vector<uint32_t> run(CUmodule module, const std::string& kernel) {
    return device_.run(module, kernel, {blocks_, 1, 1}, {kCaseBlockThreads, 1, 1},
                       kCaseDynamicSharedBytes, inputs_, {&tiny_, &small_, table_.data()});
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
  /// does not count, unless it has none.
  void note_executed(const LiftedKernel& lifted, const std::string& kernel) {
    using namespace ptxparse;
    const auto is_new = [&](const lifter::Instruction& each) {
      return each.form != nullptr &&
             !std::ranges::includes(executed_, parts_of(each.form, each.opcode));
    };
    if (std::ranges::none_of(lifted.instructions, is_new)) return;
    Module module = lifted.module;
    std::vector<Statement>& body = module.find_function(kernel)->body;
    for (Statement& statement : std::exchange(
             body, {make_register("b64", "%marks"),
                    make_instruction("ld.param.u64", {name("%marks"), address("param_0")})})) {
      const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
      if (instruction != nullptr && instruction->position.column != Position::kHelper) {
        const uint32_t index = instruction->position.line - 1;
        const lifter::Instruction& machine = lifted.instructions[index];
        if (is_new(machine) && (instruction->position.column != Position::kPlaceholder ||
                                written_registers(machine).empty())) {
          auto mark = make_instruction(
              "st.global.u32",
              {address("%marks", 4 * static_cast<int64_t>(inputs_.size() + index)), integer(1)});
          if (machine.opcode != "BPT.TRAP") mark.guard = instruction->guard;
          body.emplace_back(std::move(mark));
        }
      }
      body.push_back(std::move(statement));
    }
    std::vector<uint32_t> memory = inputs_;
    memory.resize(inputs_.size() + lifted.instructions.size());
    memory =
        device_.run(Device::load(print(module)), kernel, {blocks_, 1, 1}, {kCaseBlockThreads, 1, 1},
                    kCaseDynamicSharedBytes, memory, {&tiny_, &small_, table_.data()});
    for (size_t i = 0; i < lifted.instructions.size(); ++i) {
      if (memory[inputs_.size() + i] != 0)
        executed_.merge(parts_of(lifted.instructions[i].form, lifted.instructions[i].opcode));
    }
  }

  Device device_;
  const uint32_t blocks_;
  const std::vector<uint32_t> inputs_;
  std::vector<uint32_t> table_ = case_inputs(32, kCaseTableBytes / 32 / 4);
  uint8_t tiny_ = 0x81;
  int16_t small_ = -2;
  std::set<FormPart> executed_;
};

TEST(Forms, AllAreExecutedAndGiveTheSameBits) {
  CaseRunner runner;
  const char* only = std::getenv("PTXPROBE_CASES");
  for (const uint32_t sm : kLiftedArchitectures) {
    for (const std::string& family : case_families()) {
      if (runner.real_sm().value_or(sm) == sm &&
          (only == nullptr || only == fmt::format("{}-{}", family, sm))) {
        EXPECT_NO_THROW(runner.check_family(family, sm)) << family;
      }
    }
  }
  if (runner.real_sm() || only != nullptr) return;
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
