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

#include <array>
#include <mutex>
#include <stdexcept>

#include "injector/lower/lowering.h"
#include "ptxparse/builder.h"
#include "ptxparse/facts.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "ptxparse/symbols.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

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

constexpr std::string_view kEnd = "$end";

bool divides(const Instruction& instruction) {
  return instruction.opcode == "div" || instruction.opcode == "rem" || instruction.opcode == "rcp";
}

/// `match` counts because it becomes a loop on targets before sm_70.
bool is_disruptive(const Instruction& instruction) {
  return instruction.guard || is_terminator(instruction) || is_call(instruction) ||
         instruction.opcode == "match" || memory_access(instruction) || divides(instruction) ||
         writes_carry(instruction);
}

std::vector<uint32_t> bindings_of(const Snippet& snippet) {
  std::unordered_map<std::string, uint32_t> indexes;
  uint32_t next = 0;
  for (size_t i = 0; i < snippet.args.size(); ++i) indexes[arg_name(i)] = next++;
  for (const Snippet::Temporary& temporary : snippet.temporaries) indexes[temporary.name] = next++;
  for (const std::string& label : snippet.labels) indexes[label] = next++;
  std::vector<uint32_t> bindings;
  for (const Statement& statement : snippet.body) {
    for_each_name(statement, [&](const std::string& own, NameRole) {
      const auto found = indexes.find(own);
      bindings.push_back(found == indexes.end() ? Snippet::kOwnName : found->second);
    });
  }
  return bindings;
}

/// `function` takes and returns nothing.
Snippet make_snippet(const Function& function, std::vector<SnippetArg> args) {
  Snippet snippet{.args = std::move(args)};
  const SymbolTable symbols(function);
  for (RegisterId id = 0; id < symbols.register_count(); ++id) {
    const Register& info = symbols.register_info(id);
    if (symbols.scope_depth(info.statement) == 0) {
      snippet.temporaries.push_back({info.name, info.variable->type});
    }
  }
  bool jumps_to_end = false;
  for (size_t at = 0; at < function.body.size(); ++at) {
    Statement statement = function.body[at];
    if (std::holds_alternative<Variable>(statement) && symbols.scope_depth(at) == 0) continue;
    if (const auto* label = std::get_if<Label>(&statement)) snippet.labels.push_back(label->name);
    if (auto* instruction = std::get_if<Instruction>(&statement)) {
      if (is_return(*instruction)) {
        if (at + 1 == function.body.size()) break;
        instruction->opcode = "bra";
        instruction->operands = {name(kEnd)};
        jumps_to_end = true;
      }
      instruction->position = {};
      snippet.is_disruptive |= is_disruptive(*instruction);
      snippet.divides |= divides(*instruction);
    }
    snippet.body.push_back(std::move(statement));
  }
  if (jumps_to_end) {
    snippet.labels.emplace_back(kEnd);
    snippet.body.emplace_back(make_label(kEnd));
  }
  snippet.bindings = bindings_of(snippet);
  return snippet;
}

std::string key_of(std::span<const BundledAction> actions) {
  std::string key;
  for (const BundledAction& own : actions) {
    key += '\n' + to_string(*own.action);
    if (own.base) key += fmt::format("  addr is shifted from that of {}\n", *own.base);
  }
  return key;
}

/// The name and the width in bits of each ArgKind.
constexpr auto kArgs = std::to_array<std::pair<std::string_view, uint32_t>>(
    {{"guard", 1},           {"destination", 32},  {"operand", 64},       {"address", 64},
     {"shared address", 64}, {"size", 64},         {"clock", 64},         {"time", 64},
     {"hits", 64},           {"iteration", 64},    {"latency", 64},       {"elapsed", 64},
     {"context", 0},         {"param", 64},        {"threshold", 32},     {"lent shards", 64},
     {"started", 64},        {"accumulator", 64},  {"bit fields", 32},    {"stripe", 64},
     {"stripe bits", 32},    {"stripe cells", 32}, {"variable", 64},      {"visits", 64},
     {"random", 32},         {"warp hash", 32},    {"gate", 1},           {"request", 32},
     {"cell", 32},           {"counter lane", 32}, {"counter lanes", 32}, {"field unit", 32},
     {"shift", 32},          {"event cell", 32},   {"overflow cell", 32}, {"shard bytes", 32},
     {"shard mask", 32},     {"emitter", 32},      {"probe", 32},         {"group", 32},
     {"slot bytes", 32},     {"table offset", 64}, {"scratch offset", 64}});
static_assert(kArgs.size() == static_cast<size_t>(ArgKind::ScratchOffset) + 1);

}  // namespace

ProbeCompiler::ProbeCompiler() = default;
ProbeCompiler::~ProbeCompiler() = default;

const Snippet& ProbeCompiler::get(const std::string& key, const Lowering& lower) {
  auto found = snippets_.find(key);
  if (found == snippets_.end()) {
    Snippet snippet = compile(lower);
    // ptxas expands it into branches. Only LLVM's output shows whether one is left.
    if (snippet.divides) {
      snippet = compile([&](WarpBuilder& b) {
        b.note_divergence();
        lower(b);
      });
    }
    std::pair code(snippet.args, print(Function{.is_definition = true, .body = snippet.body}));
    const auto equal = by_code_.try_emplace(std::move(code), std::move(snippet)).first;
    found = snippets_.emplace(key, &equal->second).first;
  }
  uses_.emplace(found->first, found->second);
  return *found->second;
}

Snippet ProbeCompiler::compile(const Lowering& lower) {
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
  if (llvm::verifyModule(module, &fault_stream)) throw std::logic_error("bad probe IR: " + faults);

  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createInstructionCombiningPass());
  machine_->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
  passes.run(module);
  return make_snippet(*ptxparse::parse(ptx.str()).find_function("probe"), builder.args());
}

const Snippet& ProbeCompiler::action(const Action& action) {
  return get("action\n" + to_string(action), [&](WarpBuilder& b) { lower_action(b, action); });
}

const Snippet& ProbeCompiler::gate(const Action& action) {
  const std::string key =
      action.sampling == Sampling::BeforeTrigger ? "  sampled\n" : to_string(action);
  return get("gate\n" + key, [&](WarpBuilder& b) { lower_gate(b, action); });
}

const Snippet& ProbeCompiler::bundle(std::span<const BundledAction> actions) {
  return get("bundle" + key_of(actions), [&](WarpBuilder& b) { lower_bundle(b, actions); });
}

const Snippet& ProbeCompiler::bundle_call(std::span<const BundledAction> actions) {
  return get("bundle call" + key_of(actions),
             [&](WarpBuilder& b) { lower_bundle_call(b, actions); });
}

const Snippet& ProbeCompiler::lent_key(const Action& action) {
  return get("lent key\n" + to_string(action), [&](WarpBuilder& b) { lower_lent_key(b, action); });
}

const Snippet& ProbeCompiler::flush(const Accumulator& accumulator, bool has_redux) {
  return get(fmt::format("flush {} {} {}x{} {}", static_cast<int>(accumulator.kind),
                         static_cast<int>(accumulator.lane_use), accumulator.fields,
                         accumulator.field_bits, has_redux),
             [&](WarpBuilder& b) { lower_flush(b, accumulator, has_redux); });
}

uint32_t SnippetArg::bits() const {
  return kind == ArgKind::Context || (kind == ArgKind::Operand && bytes != 0)
             ? 8 * bytes
             : kArgs[static_cast<size_t>(kind)].second;
}

std::string to_string(const SnippetArg& arg) {
  std::string text(kArgs[static_cast<size_t>(arg.kind)].first);
  if (arg.kind == ArgKind::Operand) text += fmt::format(" {}", probes::info(arg.field).name);
  if (arg.index != 0) text += fmt::format(" {}", arg.index);
  return arg.offset == 0 ? text : fmt::format("{} +{}", text, arg.offset);
}

}  // namespace ptxprobe::injector
