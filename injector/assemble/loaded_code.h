// Finds out what the running code was built from: which of a module's PTX texts, and with which
// ptxas options.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "injector/assemble/ptxas.h"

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
  bool is_lifted = false;  ///< `module` was made from the machine code.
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
  ~LoadedCode();

  /// The PTX that defines `kernel` for the virtual architecture `ptx_sm`, with the same `a` or `f`
  /// suffix as the code that runs on a `device_sm` GPU. Other PTX may take other `__CUDA_ARCH__`
  /// paths, and is used only with `allow_mismatch`. Throws Refusal: NoPtx, PtxMismatch or BadPtx.
  KernelSource source_of(std::string_view kernel, uint32_t device_sm, uint32_t ptx_sm,
                         bool allow_mismatch = false);

  /// The cubin from which a `device_sm` GPU runs `kernel`. Nothing if the driver assembles it.
  /// Throws ptxparse::ImageError.
  std::optional<ptxparse::ImageEntry> machine_code_of(std::string_view kernel, uint32_t device_sm);

  /// The cubins and PTX texts that a `device_sm` GPU can run, in the order in which the driver
  /// prefers them. Throws ptxparse::ImageError.
  std::vector<ptxparse::ImageEntry> runnable_forms(uint32_t device_sm);

  const std::vector<std::string>& parts() const { return parts_; }
  const std::string& jit_options() const { return jit_options_; }
  bool forces_jit() const { return forces_jit_; }

 private:
  struct Entry;

  void read_entries();
  Entry* running_cubin(std::string_view kernel, uint32_t device_sm);
  std::vector<Entry*> runnable(ptxparse::EntryKind kind, uint32_t device_sm) const;

  const std::vector<std::string> parts_;
  const std::string jit_options_;
  const bool forces_jit_;
  std::mutex mutex_;  ///< Guards the entries. What they have unpacked or parsed never changes.
  std::vector<std::unique_ptr<Entry>> entries_;
};

/// Gives the assemblers to try, by index from 0, and then null.
using Assemblers = std::function<const Ptxas*(size_t index)>;

/// The options with which `source` assembles to the floating-point instructions that are running. A
/// cubin need not record them: CUDA 12 keeps no trace of `--fmad=false` or `-G`. So the recorded
/// options and a few others are tried. Throws Refusal (FusedArithmetic) if none matches.
AssemblerOptions options_of_running_code(const KernelSource& source, std::string_view kernel,
                                         const Assemblers& assemblers);

}  // namespace ptxprobe::injector
