#include "injector/rewrite/outlining.h"

#include <fmt/core.h>

#include <algorithm>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

constexpr int64_t kResultBytes = 8;  ///< Of each output, in the array that the function returns.

bool is_same_at_all_sites(const SnippetArg& arg) {
  return arg.kind == ArgKind::ShardBytes || arg.kind == ArgKind::ShardMask;
}

bool writes_argument(const Snippet& snippet, size_t index) {
  return std::ranges::any_of(snippet.body, [&](const Statement& statement) {
    const auto* instruction = std::get_if<Instruction>(&statement);
    return instruction != nullptr && instruction->opcode == "mov" &&
           instruction->operands[0].name == arg_name(index);
  });
}

/// The calling convention has no predicates, so they travel as words.
std::string passed_type(const SnippetArg& arg) {
  return 'b' + std::to_string(std::max(arg.bits(), 32U));
}

}  // namespace

Outliner::Signature Outliner::define(const Snippet& snippet, const BodyBuilder::Binder& bind) {
  Signature signature{fmt::format("{}snippet{}", kGeneratedPrefix, functions_.size())};
  Function function{.is_definition = true, .name = signature.callee};
  BodyBuilder out(caller_.fresh_name("own"));
  Temporaries temporaries(out);
  const auto parameter = [&](const std::string& type) {
    const std::string own = '%' + out.fresh_name(arg_name(function.params.size()));
    function.params.push_back(make_register(type, own));
    return name(own);
  };
  const Operand mask = parameter("b32");
  std::map<SnippetArg, Operand> bound;
  for (size_t i = 0; i < snippet.args.size(); ++i) {
    const SnippetArg& arg = snippet.args[i];
    Operand& own = bound[arg];
    if (is_same_at_all_sites(arg)) {
      own = bind(arg);
    } else {
      own = temporaries.take(arg.bits() == 1 ? "pred" : passed_type(arg));
      if (writes_argument(snippet, i)) signature.outputs.push_back(i);
      signature.inputs.push_back(i);
      const Operand passed = parameter(passed_type(arg));
      arg.bits() == 1 ? out.add("setp.ne.b32", {own, passed, integer(0)})
                      : out.add("mov." + passed_type(arg), {own, passed});
    }
  }
  out.inline_snippet(snippet, [&](const SnippetArg& arg) { return bound.at(arg); });

  const std::string results = out.fresh_name("results");
  int64_t bytes = 0;
  for (const size_t index : signature.outputs) {
    const SnippetArg& arg = snippet.args[index];
    out.add("st.param." + passed_type(arg),
            {address(results, std::exchange(bytes, bytes + kResultBytes)), bound.at(arg)});
  }
  if (bytes != 0) function.returns.push_back(make_bytes(Space::kParam, results, bytes, 8));
  out.add("ret", {});
  out.replace_active_masks(0, mask);
  function.body = out.finish();
  functions_.push_back(std::move(function));
  return signature;
}

void Outliner::call(const Snippet& snippet, const BodyBuilder::Binder& bind) {
  if (!signatures_.contains(&snippet)) signatures_[&snippet] = define(snippet, bind);
  const Signature& signature = signatures_[&snippet];
  Temporaries temporaries(caller_);
  std::vector<Operand> arguments;
  arguments.reserve(1 + signature.inputs.size());
  arguments.push_back(temporaries.take("b32"));
  caller_.add("activemask.b32", {arguments.front()});
  for (const size_t index : signature.inputs) {
    const SnippetArg& arg = snippet.args[index];
    arguments.push_back(arg.bits() == 1 ? temporaries.take("b32") : bind(arg));
    if (arg.bits() == 1)
      caller_.add("selp.b32", {arguments.back(), integer(1), integer(0), bind(arg)});
  }
  const auto add_call = [&](std::vector<Operand> results) {
    Instruction call = make_call(signature.callee, std::move(results), std::move(arguments));
    call.modifiers.emplace_back("uni");
    caller_.add(std::move(call));
  };
  if (signature.outputs.empty()) return add_call({});

  const std::string results = caller_.fresh_name("results");
  caller_.add(ScopeBegin{});
  caller_.add(make_bytes(Space::kParam, results, kResultBytes * signature.outputs.size(), 8));
  add_call({name(results)});
  int64_t offset = 0;
  for (const size_t index : signature.outputs) {
    const SnippetArg& arg = snippet.args[index];
    caller_.add("ld.param." + passed_type(arg),
                {bind(arg), address(results, std::exchange(offset, offset + kResultBytes))});
  }
  caller_.add(ScopeEnd{});
}

}  // namespace ptxprobe::injector
