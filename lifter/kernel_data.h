// What a kernel reaches through its constant banks: parameters, the launch's sizes, its stack, and
// the module's variables. Also declares them in PTX.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lifter/ptx_buffer.h"
#include "ptxparse/cubin_kernel.h"

namespace ptxprobe::lifter {

class KernelData {
 public:
  /// A place that `ld` can read.
  struct Place {
    std::string space;  ///< "param".
    Ptx address;
  };

  /// The arguments must outlive it. Throws Unliftable for sizes that no kernel can have.
  KernelData(const ptxparse::CubinKernel& kernel, PtxBuffer& out);

  /// `c[bank][offset]`, if that lies in one parameter or variable.
  std::optional<Place> place(uint32_t bank, int64_t offset, uint32_t bytes);
  /// `c[bank][index + offset]`. Throws Unliftable for the banks that the driver fills.
  Place indexed_place(uint32_t bank, int64_t offset, const Ptx& index);
  /// The 1, 2 or 4 bytes at `c[bank][offset]`, extended with zeros. `reader` is for messages.
  Ptx word(uint32_t bank, int64_t offset, uint32_t bytes, const Instruction& reader);
  /// The 8 bytes there.
  Ptx wide(uint32_t bank, int64_t offset, const Instruction& reader);

  /// The function of the driver whose address is at that offset of bank 4, or "".
  std::string_view function_at(int64_t offset) const;
  void declare(ptxparse::Function function);

  /// What must be added to the machine's shared addresses. ptxas finds it to be zero.
  Ptx shared_offset();
  /// The block's rank in its cluster, which is the top byte of its shared addresses.
  Ptx cluster_rank();
  /// The generic address of the block's shared memory.
  Ptx shared_window();

  /// The kernel without its code, and the declarations that must precede it.
  std::pair<ptxparse::Function, std::vector<ptxparse::Item>> finish();

 private:
  const ptxparse::CubinKernel::Parameter* parameter_at(int64_t offset) const;
  std::string name_of(const ptxparse::CubinKernel::Parameter& parameter) const;
  const ptxparse::CubinKernel::Symbol& constant_at(int64_t offset);
  std::optional<Ptx> driver_word(int64_t offset);
  std::optional<Ptx> driver_address(uint32_t bank, int64_t offset);
  Ptx shared_start(Width width);
  Ptx stack_start(Width width);
  /// Notes that a declaration is needed, and returns the variable's name.
  std::string use(uint32_t symbol);
  ptxparse::Variable variable(uint32_t symbol, uint64_t bytes);

  const ptxparse::CubinKernel& kernel_;
  PtxBuffer& out_;
  const uint32_t reserved_shared_;
  const uint32_t stack_bytes_;
  std::map<uint64_t, uint32_t> constants_;  ///< The symbols of bank 3, by offset.
  std::vector<uint32_t> used_globals_;
  std::vector<ptxparse::Function> functions_;
  bool uses_constants_ = false;
  bool uses_literals_ = false;
  bool uses_stack_ = false;
  bool uses_shared_ = false;
};

}  // namespace ptxprobe::lifter
