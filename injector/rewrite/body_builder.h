// Writing new PTX into a function.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "injector/lower/probe_compiler.h"
#include "ptxparse/builder.h"

namespace ptxprobe::injector {

/// Builds a function's new body, under names that cannot collide with the program's.
class BodyBuilder {
 public:
  using Binder = std::function<ptxparse::Operand(const SnippetArg&)>;

  /// No name of the program may start with `stem`.
  explicit BodyBuilder(std::string stem) : stem_(std::move(stem)) {}

  /// Room that stays unused takes no memory, whereas growing holds the statements twice.
  void reserve(size_t statements) { statements_.reserve(statements); }
  void add(ptxparse::Statement statement) { statements_.push_back(std::move(statement)); }
  void add(std::string_view opcode, std::vector<ptxparse::Operand> operands) {
    add(ptxparse::make_instruction(opcode, std::move(operands)));
  }
  /// Declares it at the top of the body, where every scope sees it.
  void declare(ptxparse::Variable variable) { declarations_.push_back(std::move(variable)); }

  std::string fresh_name(std::string_view word) const { return stem_ + '_' + std::string(word); }
  std::string fresh_label() { return fresh_name("L" + std::to_string(labels_++)); }

  /// Adds the snippet's code, with each of its arguments replaced by what `bind` gives.
  void inline_snippet(const Snippet& snippet, const Binder& bind);

  /// For code that lanes from different sites may come to run together: from position `first` on,
  /// `mask` stands in for `activemask`.
  void replace_active_masks(size_t first, const ptxparse::Operand& mask);

  /// How many statements have been added, not counting declare().
  size_t position() const { return statements_.size(); }
  std::vector<ptxparse::Statement> finish();

 private:
  friend class Temporaries;
  struct RegisterPool {
    std::vector<ptxparse::Operand> registers;
    std::vector<uint32_t> free;  ///< Indexes into those.
  };

  std::string pool_prefix(const std::string& type) const;

  std::string stem_;
  uint32_t labels_ = 0;
  std::map<std::string, RegisterPool> pools_;  ///< By type.
  std::vector<ptxparse::Statement> declarations_;
  std::vector<ptxparse::Statement> statements_;
};

/// Temporary registers, which return to the builder's pool when this is destroyed.
class Temporaries {
 public:
  explicit Temporaries(BodyBuilder& builder) : builder_(builder) {}
  Temporaries(const Temporaries&) = delete;
  Temporaries& operator=(const Temporaries&) = delete;
  ~Temporaries() {
    for (const auto& [pool, index] : taken_) pool->free.push_back(index);
  }

  /// A free register of `type` ("b32").
  ptxparse::Operand take(const std::string& type);

 private:
  BodyBuilder& builder_;
  std::vector<std::pair<BodyBuilder::RegisterPool*, uint32_t>> taken_;
};

}  // namespace ptxprobe::injector
