// Keeps a twin's floating-point results the same as the original's; see analysis/fusion.h.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "injector/rewrite/kernel_code.h"

namespace ptxprobe::injector {

/// In `copies` of the slice's functions, forbids the fusions that the original does not make but
/// that probes might cause. Returns, by function, the fusions that probes must not prevent. Throws
/// Refusal if the original has a fusion that probes cannot be kept out of.
std::vector<Fusion> keep_rounding(std::vector<ptxparse::Function>& copies, const Slice& slice,
                                  const Plan& plan, const TwinOptions& options);

/// Lets probes read a product that ptxas fuses with an add. A second use would prevent the fusion
/// and change the result, so the product is computed again, in a way that ptxas cannot see through:
///
///   mul.f32 t, a, b;        xor.b32 x, a, zero;
///                      =>   mul.f32 copy, x, b;
///                           mul.f32 t, a, b;

class ProductCopies {
 public:
  /// It makes no copies unless one of the function's probes reads registers.
  ProductCopies(const KernelCode& code, size_t function, const Fusion& fusion, BodyBuilder& out);

  /// What a probe is to read for this operand of the statement.
  ptxparse::Operand readable(ptxparse::Operand operand, size_t statement) const;

  /// These keep the copies up to date: at the entry, and on either side of each statement.
  void enter() const;
  void before(size_t statement) const;
  void after(size_t statement) const;

 private:
  std::string name_of(ptxparse::RegisterId id) const {
    return '%' + out_.fresh_name("shadow" + std::to_string(id));
  }
  void copy_write(const ptxparse::Operand& written, size_t statement,
                  const std::optional<ptxparse::Guard>& guard) const;
  void hide_operand(ptxparse::Instruction& product, size_t statement,
                    Temporaries& temporaries) const;

  const FunctionView& view_;
  std::set<size_t> product_writers_;
  ptxparse::Operand zero_;
  BodyBuilder& out_;
  std::set<ptxparse::RegisterId> copied_;
};

}  // namespace ptxprobe::injector
