#include <fmt/format.h>

#include <algorithm>

#include "injector/analysis/fusion.h"
#include "injector/assemble/twin_assembly.h"
#include "injector/refusal.h"
#include "injector/rewrite/twin_module.h"
#include "ptxparse/machine_code.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

bool has_fusable_pair(const Slice& slice) {
  return std::ranges::any_of(slice.functions, [](const FunctionView& view) {
    const Fusion fusion = find_fusion(view);
    return !fusion.pairs.empty() || !fusion.distant.empty();
  });
}

/// The functions' code. One with no section of its own lies in its caller's.
std::string code_in(std::string_view bytes, const Slice& slice) {
  const Cubin cubin(bytes);
  std::string code;
  for (const FunctionView& view : slice.functions) {
    code += cubin.code(view.function.name).value_or("");
  }
  return code;
}

/// Options to assemble with, and those that they mean for a twin.
struct Candidate {
  std::vector<std::string> words;
  AssemblerOptions options;
};

std::vector<Candidate> candidates_for(const KernelSource& source) {
  const std::string recorded = fmt::format("{}", fmt::join(source.options.words, " "));
  std::vector<Candidate> candidates;
  for (const std::string change : {"", " --fmad=false", " -g", " -O0", " --fmad=true -O3"}) {
    const AssemblerOptions options = result_options(recorded + change, Module());
    std::vector<std::string> words = options.words;
    // Unlike -O0, it gives each function a section, and the slow paths of divisions too.
    if (change == " -g") words.emplace_back("-g");
    if (std::ranges::count(candidates, words, &Candidate::words) == 0)
      candidates.push_back({words, options});
  }
  return candidates;
}

class Comparison {
 public:
  Comparison(const KernelSource& source, const Slice& slice, std::string_view running)
      : source_(source), slice_(slice), running_(code_in(running, slice)) {}

  std::optional<AssemblerOptions> run(const Ptxas& ptxas) {
    const std::string alone = print(unprobed_module(slice_, copy_functions(slice_)));
    if (auto options = find_match(ptxas, alone, {})) return options;
    if (auto options = find_match(ptxas, alone, {"--compile-only"})) return options;  // As -rdc.
    if (slice_.functions.size() == 1) return std::nullopt;
    // What is inlined can depend on a function's linkage and on its other callers.
    const std::string whole = print(without_debug_target(slice_.module));
    if (auto options = find_match(ptxas, whole, {"--entry=" + slice_.kernel().name}))
      return options;
    return find_match(ptxas, whole, {"--compile-only"});
  }

  const std::string& obstacle() const { return obstacle_; }

 private:
  bool rounds_as_running(std::string_view code) const {
    if (code == running_) return true;
    return !source_.is_closed && ArithmeticCounts(code) == ArithmeticCounts(running_);
  }

  std::optional<AssemblerOptions> find_match(const Ptxas& ptxas, const std::string& ptx,
                                             const std::vector<std::string>& more_words) {
    for (Candidate& candidate : candidates_for(source_)) {
      candidate.words.insert(candidate.words.end(), more_words.begin(), more_words.end());
      const Assembly assembly = ptxas.assemble(ptx, source_.architecture, candidate.words);
      if (!assembly.ok()) {
        obstacle_ = fmt::format("{} fails on its PTX: {}", ptxas.path(), assembly.log.error);
        return std::nullopt;
      }
      if (rounds_as_running(code_in(assembly.cubin, slice_))) return std::move(candidate.options);
    }
    obstacle_ = fmt::format(
        "{} makes other arithmetic from its PTX than is running; give --assembler the ptxas that "
        "built it",
        ptxas.path());
    return std::nullopt;
  }

  const KernelSource& source_;
  const Slice& slice_;
  const std::string running_;
  std::string obstacle_ =
      "there is no ptxas to tell how the running code rounds; put one on PATH, or pip install "
      "nvidia-cuda-nvcc beside a Python program";
};

}  // namespace

AssemblerOptions options_of_running_code(const KernelSource& source, std::string_view kernel,
                                         const Assemblers& assemblers) {
  // The driver's options are those of the load, and a user who allows other PTX takes the risk.
  if (!source.machine_code || !source.mismatch.empty()) return source.options;
  const Slice slice(*source.module, kernel);
  // Inlining can bring a multiply and an add together from different functions.
  const bool may_fuse =
      has_fusable_pair(slice) ||
      (slice.functions.size() > 1 && slice.has(gives_product) && slice.has(takes_product));
  if (!may_fuse) return source.options;

  Comparison comparison(source, slice, source.machine_code->contents());
  for (size_t index = 0; const Ptxas* ptxas = assemblers(index); ++index) {
    if (std::optional<AssemblerOptions> options = comparison.run(*ptxas))
      return std::move(*options);
  }
  throw Refusal(abi::Outcome::FusedArithmetic, comparison.obstacle());
}

}  // namespace ptxprobe::injector
