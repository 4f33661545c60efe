// Finding and running NVIDIA's disassembler.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lifter/sass.h"
#include "ptxparse/image.h"

namespace ptxprobe::lifter {

inline constexpr const char* kHowToGetNvdisasm =
    "put it on PATH, or pip install nvidia-cuda-nvdisasm";

/// Safe to share between threads.
class Nvdisasm {
 public:
  /// Throws std::runtime_error unless `path` is an nvdisasm that runs.
  explicit Nvdisasm(std::string path);

  /// The one that PTXPROBE_NVDISASM names. Else the first that runs: ptxprobe's own, then those on
  /// PATH and in the toolkit. Throws as the constructor does for a bad variable.
  static std::optional<Nvdisasm> find();
  static std::optional<Nvdisasm> first_of(const std::vector<std::string>& paths);

  const std::string& path() const { return path_; }
  /// All that `--version` prints.
  const std::string& banner() const { return banner_; }

  /// What it prints for the code, for take_instructions(). Throws Unliftable, or ToolStopped.
  std::string list(std::string_view code, ptxparse::Architecture architecture) const;
  /// The instructions of each kernel's code. Starting nvdisasm takes longer than most kernels do,
  /// so it can be given many. It throws the same.
  std::vector<std::vector<Instruction>> decode(const std::vector<std::string_view>& codes,
                                               ptxparse::Architecture architecture) const;

 private:
  std::string path_;
  std::string banner_;
};

}  // namespace ptxprobe::lifter
