// Calls snippets in place of inlining them, in kernels that have too many sites for a copy at each.
#pragma once

#include <map>
#include <vector>

#include "injector/rewrite/body_builder.h"

namespace ptxprobe::injector {

/// Makes one function of each snippet, and calls it from the end of the body that is being built.
class Outliner {
 public:
  explicit Outliner(BodyBuilder& caller) : caller_(caller) {}

  /// Does what BodyBuilder::inline_snippet() does.
  void call(const Snippet& snippet, const BodyBuilder::Binder& bind);
  std::vector<ptxparse::Function> take_functions() { return std::move(functions_); }

 private:
  /// By their indexes in the snippet: the arguments that are passed, and those that come back.
  struct Signature {
    std::string callee;
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
  };

  Signature define(const Snippet& snippet, const BodyBuilder::Binder& bind);

  BodyBuilder& caller_;
  std::map<const Snippet*, Signature> signatures_;
  std::vector<ptxparse::Function> functions_;
};

}  // namespace ptxprobe::injector
