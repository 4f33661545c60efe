// Copies what probes need from a site into registers of their own. The probes can then run later,
// even in another scope or after the program has overwritten the originals.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "injector/rewrite/rounding.h"

namespace ptxprobe::injector {

/// The registers that probes keep for one call of a function.
class FunctionState {
 public:
  FunctionState(const KernelCode& code, size_t function, BodyBuilder& out);

  /// Declares and initialises those that the function's probes use.
  void enter() const;
  /// Adds their updates that belong before the statement, ahead of any probe.
  void reach(size_t statement) const;

  /// How often the loop's header has run since the loop was entered.
  ptxparse::Operand trips(ptxparse::LoopId loop) const {
    return named("trips" + std::to_string(loop));
  }
  /// The clock at the function's entry.
  ptxparse::Operand entered() const { return named("entered"); }
  /// The clock at the first poll of the current mbarrier wait; 0 between waits.
  ptxparse::Operand first_poll() const { return named("attempt"); }
  /// One of Plan::waiting_counts. It has 32 bits, and the others 64.
  ptxparse::Operand waiting_counts(uint32_t index) const {
    return named("waiting" + std::to_string(index));
  }

 private:
  ptxparse::Operand named(const std::string& word) const {
    return ptxparse::name('%' + out_.fresh_name(word));
  }

  BodyBuilder& out_;
  std::map<std::string, ptxparse::Operand> initial_;      ///< By register.
  std::multimap<size_t, ptxparse::Instruction> updates_;  ///< By statement.
};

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

  /// Whether the argument is known only after the site's instruction has run.
  bool is_result(const SnippetArg& arg) const;
  /// Adds the code that saves the argument, unless that is done or it is not from the site.
  void save(const SnippetArg& arg) {
    if (arg.is_from_site() && !saved_.contains(arg)) saved_.emplace(arg, compute(arg));
  }
  /// Supplies the argument from elsewhere.
  void provide(const SnippetArg& arg, const ptxparse::Operand& value) { saved_[arg] = value; }
  /// For a result: saves what it needs and the instruction may overwrite.
  void prepare(const SnippetArg& arg);
  /// If the argument times the instruction, reads the clock. Call it right before the instruction.
  void start_timer(const SnippetArg& arg);
  /// The register of an argument that has been saved.
  const ptxparse::Operand& at(const SnippetArg& arg) const { return saved_.at(arg); }

 private:
  using Operand = ptxparse::Operand;

  Operand compute(const SnippetArg& arg);
  Operand saved(const SnippetArg& arg) {
    save(arg);
    return saved_.at(arg);
  }

  Operand make(std::string_view opcode, const std::string& type, std::vector<Operand> sources);

  // Operands
  Operand half_of(const Operand& source, uint32_t index);
  /// The low 64 bits of a `bits`-bit register, zero-extended.
  Operand widen(const Operand& source, uint32_t bits);
  uint32_t register_bits(const Operand& operand) const {
    return context_.view.register_bits(operand, site_.statement);
  }
  Operand address(size_t index, ptxparse::Space space);
  Operand copy_size();
  Operand element(const SnippetArg& arg);

  // Control and time
  Operand own_guard();
  Operand guard();
  Operand leaves_loop();
  Operand destination();
  Operand hits();
  Operand read(std::string_view timer) { return make("mov.u64", "b64", {ptxparse::name(timer)}); }
  Operand clock_after(const Operand& value);
  Operand elapsed();

  const FunctionContext& context_;
  BodyBuilder& out_;
  const CodeSite& site_;
  Temporaries registers_;
  std::map<SnippetArg, Operand> saved_;
  std::map<std::pair<probes::Field, uint32_t>, OperandElements> elements_;
  std::optional<Operand> timer_;
  std::optional<Operand> poll_guard_;  ///< Saved early, for a poll that overwrites its own guard.
};

struct FiringNote;

/// A step with what was saved at its site.
struct ReadyStep {
  const CompiledStep* step;
  std::shared_ptr<SiteInputs> inputs;
  /// A noted step runs twice: to write this, and later, with no inputs of its own yet, to read it.
  std::shared_ptr<FiringNote> note = {};
  bool writes_note = false;

  /// Of a step that counts in stripes.
  const PassCounter& pass() const { return step->step.pass.value(); }
};

}  // namespace ptxprobe::injector
