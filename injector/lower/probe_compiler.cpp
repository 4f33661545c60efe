#include "injector/lower/probe_compiler.h"

#include <fmt/core.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar.h>

#include <functional>
#include <mutex>
#include <stdexcept>
#include <unordered_map>

#include "injector/lower/lower_accumulators.h"
#include "injector/lower/lower_action.h"
#include "injector/lower/lower_records.h"
#include "injector/lower/lower_thread.h"
#include "ptxparse/parser.h"

namespace ptxprobe::injector {
namespace {

constexpr const char* kTriple = "nvptx64-nvidia-cuda";

std::unique_ptr<llvm::TargetMachine> make_target_machine() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(kTriple, error);
  if (target == nullptr) throw std::runtime_error(error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;  // Expressions round as they do on the host.
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(kTriple, "sm_70", "+ptx63", options, std::nullopt));
}

}  // namespace

class ProbeCompiler::Backend {
 public:
  const Snippet& get(const std::string& key, const std::function<void(WarpBuilder&)>& lower) {
    const auto found = snippets_.find(key);
    if (found != snippets_.end()) return found->second;
    Snippet snippet = compile(lower);
    if (snippet.divides) {  // Only the back end knows which divisions stay, and where.
      snippet = compile([&](WarpBuilder& b) {
        b.lanes_may_join();
        lower(b);
      });
    }
    return snippets_.emplace(key, std::move(snippet)).first->second;
  }

 private:
  Snippet compile(const std::function<void(WarpBuilder&)>& lower) {
    if (!machine_) machine_ = make_target_machine();
    llvm::LLVMContext context;
    llvm::Module module("probe", context);
    module.setTargetTriple(kTriple);
    module.setDataLayout(machine_->createDataLayout());
    WarpBuilder builder(module, "probe");
    lower(builder);
    builder.CreateRetVoid();

    std::string faults;
    llvm::raw_string_ostream fault_stream(faults);
    if (llvm::verifyModule(module, &fault_stream))
      throw std::logic_error("bad probe IR: " + faults);

    llvm::SmallString<0> ptx;
    llvm::raw_svector_ostream stream(ptx);
    llvm::legacy::PassManager passes;
    passes.add(llvm::createEarlyCSEPass());
    passes.add(llvm::createInstructionCombiningPass());
    machine_->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
    return make_snippet(*ptxparse::parse(ptx.str()).find_function("probe"), builder.ports());
  }

  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unordered_map<std::string, Snippet> snippets_;
};

ProbeCompiler::ProbeCompiler() : backend_(std::make_unique<Backend>()) {}
ProbeCompiler::~ProbeCompiler() = default;

const Snippet& ProbeCompiler::action(const Action& action) {
  return backend_->get(to_string(action), [&](WarpBuilder& b) { lower_action(b, action); });
}

const Snippet& ProbeCompiler::gate(const Action& action) {
  const std::string key = action.sampling == Sampling::First ? "sampled" : to_string(action);
  return backend_->get("gate " + key, [&](WarpBuilder& b) { lower_gate(b, action); });
}

const Snippet& ProbeCompiler::records(std::span<const Action* const> actions) {
  std::string key = "records";
  for (const Action* action : actions) key += '\n' + to_string(*action);
  return backend_->get(key, [&](WarpBuilder& b) { lower_records(b, actions); });
}

const Snippet& ProbeCompiler::flush(const Accumulator& accumulator) {
  return backend_->get(
      fmt::format("flush {} {}", static_cast<int>(accumulator.kind),
                  static_cast<int>(accumulator.holders)),
      [&](WarpBuilder& b) { lower_flush(b, accumulator.kind, accumulator.holders); });
}

const Snippet& ProbeCompiler::draw() { return backend_->get("draw", lower_draw); }
const Snippet& ProbeCompiler::thin_out() { return backend_->get("thin", lower_thinning); }
const Snippet& ProbeCompiler::warp_hash() { return backend_->get("hash", lower_warp_hash); }
const Snippet& ProbeCompiler::seed() { return backend_->get("seed", lower_seed); }
const Snippet& ProbeCompiler::warp_start() { return backend_->get("start", lower_warp_start); }
const Snippet& ProbeCompiler::warp_end() { return backend_->get("end", lower_warp_end); }

}  // namespace ptxprobe::injector
