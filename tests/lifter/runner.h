// Assembles and lifts modules, and runs their kernels on the driver that the test is linked with:
// the stand-in, or a real one that LD_LIBRARY_PATH puts first.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lifter/lifter.h"

namespace ptxprobe::lifter {

/// Throws if ptxas rejects it.
std::string assemble(const std::string& ptx, ptxparse::Architecture architecture,
                     const std::vector<std::string>& options = {});
/// With the ptxas that PTXPROBE_TEST_PTXAS names, if any.
std::string assemble_lifted(const std::string& ptx, ptxparse::Architecture architecture);

/// The one that the build installs beside ptxprobe. Throws if there is none.
const Nvdisasm& test_nvdisasm();

/// Writes a file into the folder that PTXPROBE_DUMP names, if any.
void dump(const std::string& name, const std::string& text);

struct LiftedModule {
  std::map<std::string, LiftedKernel> kernels;
  std::map<std::string, std::string> refusals;  ///< By kernel.
  std::string ptx;                              ///< Of all the kernels.
};
/// The cubins must be for one architecture.
std::vector<LiftedModule> lift_modules(const std::vector<std::string>& cubins);

using Size = std::array<uint32_t, 3>;

/// A context on device 0. Members throw if the driver fails.
class Device {
 public:
  Device();
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  /// The GPU's architecture; nothing for the stand-in, which runs no machine code.
  std::optional<uint32_t> real_sm() const { return real_sm_; }

  /// Where run() puts `memory`.
  CUdeviceptr buffer() const { return buffer_; }

  static CUmodule load(std::string image);
  /// Runs a kernel whose first parameter is `memory`, and returns that.
  std::vector<uint32_t> run(CUmodule module, const std::string& kernel, Size grid, Size block,
                            uint32_t shared_bytes, std::vector<uint32_t> memory,
                            std::vector<void*> other_parameters = {}) const;

 private:
  CUcontext context_ = nullptr;
  std::optional<uint32_t> real_sm_;
  CUdeviceptr buffer_ = 0;
};

}  // namespace ptxprobe::lifter
