// Turns the return addresses of a program's native frames into functions and lines.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/abi/messages.h"

namespace llvm::symbolize {
class LLVMSymbolizer;
}

namespace ptxprobe::session {

/// Not thread-safe.
class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();

  /// Innermost first, with inlined calls. The system's, NVIDIA's and the frameworks' libraries are
  /// not read: each stretch of frames in one becomes a frame with its name.
  std::vector<abi::Frame> frames_of(const std::vector<abi::NativeFrame>& native);

 private:
  const std::vector<abi::Frame>& frames_at(const abi::NativeFrame& call);

  std::unique_ptr<llvm::symbolize::LLVMSymbolizer> llvm_;
  std::map<std::pair<std::string, uint64_t>, std::vector<abi::Frame>> known_;
};

}  // namespace ptxprobe::session
