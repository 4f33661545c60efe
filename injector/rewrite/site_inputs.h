// Copies what probes need from a site into registers of their own. The probes can then run later,
// in another scope, after the program has overwritten the originals.
#pragma once

#include <map>
#include <optional>

#include "injector/plan/site_facts.h"
#include "injector/rewrite/probe_state.h"
#include "injector/rewrite/rounding.h"

namespace ptxprobe::injector {

/// What the sites of one function share.
struct FunctionContext {
  const KernelCode& code;
  const FunctionView& view;
  BodyBuilder& out;
  const FunctionState& state;
  const ProductCopies& product_copies;
};

class SiteInputs {
 public:
  SiteInputs(const FunctionContext& context, const CodeSite& site)
      : context_(context), out_(context.out), site_(site), registers_(context.out) {}

  /// Whether the arg depends on the site's instruction having run.
  bool is_result(const SnippetArg& arg) const;
  /// Adds the code that saves the arg, unless it is saved already or does not come from a site.
  void save(const SnippetArg& arg);
  /// Says that `value` holds the arg.
  void provide(const SnippetArg& arg, const ptxparse::Operand& value) { saved_[arg] = value; }
  /// Saves what the arg, a result, needs of the state that the instruction may overwrite.
  void prepare(const SnippetArg& arg);
  /// If the arg times the instruction, reads the clock. That must come right before it.
  void start_timer(const SnippetArg& arg);
  /// The register of a arg that has been saved.
  const ptxparse::Operand& at(const SnippetArg& arg) const { return saved_.at(arg); }

 private:
  using Operand = ptxparse::Operand;

  Operand compute(const SnippetArg& arg);
  Operand saved(const SnippetArg& arg);
  Operand make(std::string_view opcode, const std::string& type, std::vector<Operand> sources);

  // Operands
  Operand half_of(const Operand& source, uint32_t index);
  /// The low 64 bits of a `bits`-bit register, zero-extended.
  Operand widen(const Operand& source, uint32_t bits);
  /// Of the register's declared type; 0 for anything but a register.
  uint32_t register_bits(const Operand& operand) const;
  Operand address(size_t index, ptxparse::Space space);
  Operand copy_size();
  Operand element(const SnippetArg& arg);

  // Control and time
  Operand own_guard();
  Operand guard();
  Operand leaves_loop();
  Operand way();
  Operand hits();
  Operand read(std::string_view timer);
  Operand clock_after(const Operand& value);
  Operand elapsed();

  const FunctionContext& context_;
  BodyBuilder& out_;
  const CodeSite& site_;
  Temporaries registers_;
  std::map<SnippetArg, Operand> saved_;
  std::map<std::pair<probes::Field, uint32_t>, OperandElements> elements_;
  std::optional<Operand> timer_;
  std::optional<Operand> attempted_;  ///< The guard of an attempt whose result replaces it.
};

}  // namespace ptxprobe::injector
