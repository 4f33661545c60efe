// Keeps a twin's floating-point results the same as the original's; see analysis/fusion.h.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "injector/analysis/fusion.h"
#include "injector/injector.h"
#include "injector/plan/plan.h"
#include "injector/rewrite/body_builder.h"

namespace ptxprobe::injector {

/// Forbids, in `copies` of the slice's functions, the fusions that the original does not make but
/// that probes might bring about. Returns, by function, the fusions that probes must not undo.
/// Throws Refusal if the original relies on a fusion that probes might undo.
std::vector<Fusion> keep_rounding(std::vector<ptxparse::Function>& copies, const Slice& slice,
                                  const Plan& plan, const TwinOptions& options);

// ---- Lets probes read a product that ptxas fuses with an add. Another use of it would undo the
// fusion and change the result, so it is computed a second time, in a way that ptxas cannot see is
// the same:
//
//   mul.f32 t, a, b;        xor.b32 x, a, zero;
//                      =>   mul.f32 shadow, x, b;
//                           mul.f32 t, a, b;

class ProductCopies {
 public:
  /// `carriers` is that of the function's Fusion, or empty if no probe reads registers. `zero` is a
  /// 32-bit register.
  ProductCopies(const FunctionView& view, const std::vector<size_t>& carriers,
                ptxparse::Operand zero, BodyBuilder& out);

  /// What a probe is to read for this operand of the statement.
  ptxparse::Operand readable(ptxparse::Operand operand, size_t statement) const;

  /// These keep the product_copies up to date: at the entry, and on either side of each statement.
  void enter() const;
  void before(size_t statement) const;
  void after(size_t statement) const;

 private:
  std::string name_of(ptxparse::RegisterId id) const;
  void follow(const ptxparse::Operand& written, size_t statement,
              const std::optional<ptxparse::Guard>& guard) const;
  void hide_operand(ptxparse::Instruction& product, size_t statement,
                    Temporaries& temporaries) const;

  const FunctionView& view_;
  const std::set<size_t> carriers_;
  const ptxparse::Operand zero_;
  BodyBuilder& out_;
  std::set<ptxparse::RegisterId> copied_;
};

}  // namespace ptxprobe::injector
