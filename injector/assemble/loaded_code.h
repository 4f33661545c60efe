// Choosing, among all the forms in which a module was shipped, the PTX of the code that runs.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "injector/assemble/assembler_options.h"
#include "ptxparse/ast.h"
#include "ptxparse/image.h"

namespace ptxprobe::injector {

/// What a kernel was built from, and how. It points into its LoadedCode.
struct KernelSource {
  const ptxparse::Module* module = nullptr;
  std::string_view text;
  ptxparse::Architecture architecture;  ///< Of the machine code that runs.
  AssemblerOptions options;
  /// The cubin that runs. Absent if the driver assembles the PTX.
  std::optional<ptxparse::ImageEntry> machine_code;
  std::string mismatch;    ///< How the PTX differs from what the code was built from, if it does.
  bool is_closed = false;  ///< It is NVIDIA's own, so its machine code is compared but not decoded.
};

/// A module as a program loaded it. Entries are unpacked and parsed on demand, once each.
/// Safe to share between threads.
class LoadedCode {
 public:
  /// Each part is PTX text, a cubin or a fatbin. `jit_options` are those of the load, as a command
  /// line of ptxas; they count only for kernels that the driver assembles. With `forces_jit`, as
  /// under CUDA_FORCE_PTX_JIT, that is all of them.
  explicit LoadedCode(std::vector<std::string> parts, std::string jit_options = {},
                      bool forces_jit = false);
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  /// The PTX that defines `kernel` for the virtual architecture `ptx_sm`, and is specific to the
  /// architecture or its family exactly if the code that runs on a `device_sm` GPU is. Other PTX
  /// may take other `__CUDA_ARCH__` paths. Throws Refusal: NoPtx, PtxMismatch or BadPtx.
  /// With `allow_mismatch`, the best PTX that the GPU can run is taken if there is no such PTX.
  KernelSource source_of(std::string_view kernel, uint32_t device_sm, uint32_t ptx_sm,
                         bool allow_mismatch = false);

  /// The cubins and PTX texts that a `device_sm` GPU can run, in the order in which the driver
  /// prefers them. Throws ptxparse::ImageError.
  std::vector<ptxparse::ImageEntry> runnable_forms(uint32_t device_sm);

  const std::vector<std::string>& parts() const { return parts_; }
  const std::string& jit_options() const { return jit_options_; }
  bool forces_jit() const { return forces_jit_; }

 private:
  class Entry;

  void read_entries();
  KernelSource choose(std::string_view kernel, uint32_t device_sm, uint32_t ptx_sm,
                      bool allow_mismatch);
  std::vector<Entry*> runnable(ptxparse::EntryKind kind, uint32_t device_sm) const;
  /// Throws Refusal if the kernel has no PTX at all.
  std::string describe_mismatch(std::string_view kernel, ptxparse::Architecture wanted) const;

  const std::vector<std::string> parts_;
  const std::string jit_options_;
  const bool forces_jit_;
  std::mutex mutex_;  ///< Guards the entries. What they have unpacked or parsed never changes.
  std::vector<std::unique_ptr<Entry>> entries_;
};

}  // namespace ptxprobe::injector
