// Finding and running NVIDIA's assembler.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "injector/assemble/ptxas_log.h"
#include "ptxparse/ast.h"
#include "ptxparse/image.h"

namespace ptxprobe::injector {

struct Assembly {
  std::string cubin;  ///< Empty on failure, and `log.error` then says why.
  PtxasLog log;

  bool ok() const { return !cubin.empty(); }
};

/// Safe to share between threads.
class Ptxas {
 public:
  /// For one run, unless PTXPROBE_PTXAS_TIMEOUT gives other seconds.
  static constexpr std::chrono::minutes kTimeout{10};

  /// Throws std::runtime_error unless `path` is a ptxas that runs, and std::invalid_argument for a
  /// bad PTXPROBE_PTXAS_TIMEOUT.
  explicit Ptxas(std::string path);

  /// The first that runs on PATH, under CUDA_HOME, CUDA_PATH or /usr/local/cuda.
  static std::optional<Ptxas> find();

  const std::string& path() const { return path_; }
  /// Of its CUDA toolkit: 13.0.
  ptxparse::Version release() const { return release_; }
  /// All that `--version` prints, which tells its builds apart.
  const std::string& banner() const { return banner_; }

  Assembly assemble(std::string_view ptx, ptxparse::Architecture architecture,
                    const std::vector<std::string>& options) const;

  /// The code sections of the assembled module, one after another; nothing if it is rejected.
  std::optional<std::string> machine_code(const ptxparse::Module& module,
                                          ptxparse::Architecture architecture,
                                          const std::vector<std::string>& options) const;

  /// As TwinOptions::cubin_with_lines.
  std::optional<std::string> cubin_with_lines(std::string_view ptx,
                                              ptxparse::Architecture architecture,
                                              std::vector<std::string> options) const;

 private:
  std::string path_;
  ptxparse::Version release_;
  std::string banner_;
  std::chrono::milliseconds timeout_;
};

/// The ptxas for a value of --assembler: that of find() for "auto" and "driver", else the one at
/// that path. Throws as Ptxas does.
std::optional<Ptxas> select_ptxas(const std::string& assembler);

/// What the module's `.target` names.
ptxparse::Architecture target_of(const ptxparse::Module& module);

/// `module` without the `debug` target, with which ptxas demands complete debug sections.
ptxparse::Module without_debug_target(ptxparse::Module module);

}  // namespace ptxprobe::injector
