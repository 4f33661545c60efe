// Gets the agent into the program and its children.
#pragma once

#include <string>
#include <vector>

#include "session/run.h"
#include "support/handles.h"

namespace ptxprobe::session {

/// The newest CUDA that the NVIDIA driver supports. Throws std::runtime_error, with advice, unless
/// its library can be loaded.
ptxparse::Version require_driver();

/// As in abi::kNeedsVariable.
uint32_t needs_of(const RunOptions& options, const probes::Spec& spec);

/// The agent library, under a name that LD_PRELOAD can hold for as long as this lives.
class Preload {
 public:
  /// Looks beside this program's own file. Throws std::runtime_error if it is not there.
  Preload();

  /// This process's environment, with the agent preloaded and told to connect to `socket`. If the
  /// run may need phases, the agent is also NVTX's injection library, unless the user has named
  /// another: that is said on stderr.
  std::vector<std::string> environment(const std::string& socket, const RunOptions& options,
                                       const probes::Spec& spec) const;

 private:
  Descriptor folder_;
  std::string name_;
};

}  // namespace ptxprobe::session
