// Finding and running ptxas, choosing its options, and reading what it prints.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/image.h"

namespace ptxprobe::injector {

/// A numbered note that does not fail the assembly: "(C7510) Potential Performance Loss: ...".
struct PtxasNote {
  uint32_t code = 0;  ///< From 7500 to 7599.
  std::string text;

  bool serialises_wgmma() const {
    return text.find("wgmma") != std::string::npos && text.find("serialized") != std::string::npos;
  }
  bool ignores_setmaxnreg() const {
    return code == 7504 || code == 7508 ||
           (text.find("setmaxnreg") != std::string::npos &&
            text.find("ignored") != std::string::npos);
  }
};

/// Bytes of stack frame, by function. A function that was inlined everywhere is absent.
using FrameSizes = std::map<std::string, uint32_t, std::less<>>;

struct PtxasLog {
  uint32_t registers = 0;          ///< Per thread; the most of any kernel.
  uint32_t spill_bytes = 0;        ///< Of spill stores, in all functions but the cold ones.
  uint32_t worst_spill_bytes = 0;  ///< In any one of those.
  bool has_cold_functions = false;
  FrameSizes frames;
  std::vector<PtxasNote> notes;
  std::string error;  ///< The first one, without the name of the input file.
  std::map<std::string, uint32_t> kernel_registers;

  /// Whether the error is that the code cannot be held to its register limit.
  bool lacks_registers() const;
};

// These two also serve for NVRTC's log.
std::vector<std::string_view> split_lines(std::string_view text);
/// 0 if `text` starts with no digit.
uint32_t leading_number(std::string_view text);

/// Reads the output of `ptxas -v`, ignoring lines that it does not know.
PtxasLog parse_ptxas_log(std::string_view text);

struct Assembly {
  std::string cubin;  ///< Empty on failure, and `log.error` then says why.
  PtxasLog log;

  bool ok() const { return !cubin.empty(); }
};

/// The newest CUDA that the driver supports; nothing if there is no driver to ask.
using DriverRelease = std::optional<ptxparse::Version>;

/// Safe to share between threads.
class Ptxas {
 public:
  /// For one run of ptxas, unless PTXPROBE_PTXAS_TIMEOUT gives a number of seconds.
  static constexpr std::chrono::minutes kTimeout{10};

  /// Throws std::runtime_error unless `path` is a ptxas that runs, and std::invalid_argument for a
  /// bad PTXPROBE_PTXAS_TIMEOUT.
  explicit Ptxas(std::string path);

  /// The first that runs in toolkit_folders(), preferring one whose code `driver` loads.
  static std::optional<Ptxas> find(DriverRelease driver = {});

  /// A driver loads the code of any release with its own major number, or an earlier one.
  bool suits(DriverRelease driver) const { return !driver || release_.major <= driver->major; }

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
std::optional<Ptxas> select_ptxas(const std::string& assembler, DriverRelease driver = {});

/// What the module's `.target` names.
ptxparse::Architecture target_of(const ptxparse::Module& module);

/// `module` without the `debug` target, with which ptxas demands complete debug sections.
ptxparse::Module without_debug_target(ptxparse::Module module);

/// Where a tool of the toolkit may be in the Python package folders from which the process has
/// loaded a library: Triton's, PyTorch's and NVIDIA's. They may be the only ones on the machine.
/// Empty for another user's process, which must not choose what ptxprobe runs.
std::vector<std::string> find_program_tools(pid_t pid, const std::string& tool);
/// The copies of ptxas there. They built the program's kernels.
std::vector<Ptxas> find_program_assemblers(pid_t pid);

/// The ptxas options that a twin must share with its original to compute the same results.
struct AssemblerOptions {
  std::vector<std::string> words;  ///< For ptxas, each as "--long-name" or "--long-name=value".
  bool fuses = true;               ///< Whether multiplies and adds may be fused.

  bool operator==(const AssemblerOptions&) const = default;
};

/// Picks those out of the command line with which `module` was assembled, in any of ptxas's
/// spellings. Debug builds (-g, `.target debug`) come out as unoptimised ones.
AssemblerOptions result_options(std::string_view command_line, const ptxparse::Module& module);

}  // namespace ptxprobe::injector
