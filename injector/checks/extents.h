// For `out-of-bounds`: gets the extent of the buffer that a global pointer came from.
//
// A pointer with one root has its extent in the twin's parameter. Any other carries a handle
// beside it, which indexes a table of extents, and which each step of the pointer repeats:
//
//   selp.b64 p, a, b, q;   =>   selp.b32 p_handle, a_handle, b_handle, q;
//   add.s64 r, p, n;            add.s32 r_handle, p_handle, n_handle;      // 0, if n is no pointer
#pragma once

#include "injector/checks/check_code.h"
#include "injector/checks/pointers.h"

namespace ptxprobe::injector {

/// Whether the extent follows from the roots without a handle.
bool has_fixed_extent(const Roots& roots);

class ExtentCode {
 public:
  /// `bases` are the registers whose handles are needed. The arguments must outlive it.
  ExtentCode(CheckCode& code, const Pointers& pointers,
             const std::vector<ptxparse::RegisterId>& bases);

  /// These keep the handles up to date.
  void enter();
  void before(size_t statement);
  void after(size_t statement);

  struct Extent {
    ptxparse::Operand begin;  ///< 0 if it is not known. All three have 64 bits.
    ptxparse::Operand bytes;
    std::function<ptxparse::Operand()> below;
  };
  Extent of_address(size_t statement, size_t operand);

 private:
  ptxparse::Operand handle_of(ptxparse::RegisterId id);
  ptxparse::Operand handle_of(const Root& root);
  ptxparse::Operand look_up(const ptxparse::Operand& pointer);
  uint32_t index_of(const abi::ParameterWord& word) const;
  Extent extent_at(const std::string& space, const ptxparse::Operand& place);

  CheckCode& code_;
  const Pointers& pointers_;
  const abi::CheckNeeds& needs_ = code_.context.code.plan.needs.checks;
  std::map<ptxparse::RegisterId, ptxparse::Operand> handles_;
};

}  // namespace ptxprobe::injector
