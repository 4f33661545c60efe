#include "session/stacks/symbolizer.h"

#include <llvm/DebugInfo/Symbolize/Symbolize.h>

#include "injector/kernel_names.h"
#include "probes/glob.h"
#include "session/stacks/user_code.h"

namespace ptxprobe::session {
namespace {

/// nvcc generates this file for the host's side of each kernel.
bool is_in_stub(const abi::Frame& frame) { return frame.file.ends_with(".stub.c"); }

}  // namespace

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

const std::vector<abi::Frame>& Symbolizer::frames_at(const abi::NativeFrame& call) {
  const auto [entry, is_new] = known_.try_emplace({call.object, call.offset});
  std::vector<abi::Frame>& frames = entry->second;
  if (!is_new) return frames;
  if (is_user_object(call.object)) {
    if (!llvm_) {
      llvm::symbolize::LLVMSymbolizer::Options options;
      options.Demangle = false;
      llvm_ = std::make_unique<llvm::symbolize::LLVMSymbolizer>(options);
    }
    auto inlined = llvm_->symbolizeInlinedCode(
        call.object, {call.offset, llvm::object::SectionedAddress::UndefSection});
    for (uint32_t i = 0; inlined && i < inlined->getNumberOfFrames(); ++i) {
      const llvm::DILineInfo& info = inlined->getFrame(i);
      if (info.FunctionName == llvm::DILineInfo::BadString) continue;
      abi::Frame& frame = frames.emplace_back();
      frame.function = injector::kernel_names(info.FunctionName).short_name;
      if (info.Line == 0) continue;
      frame.file = info.FileName;
      frame.line = info.Line;
      frame.is_user = is_user_source(frame.file) && !is_in_stub(frame) &&
                      !frame.function.starts_with("__device_stub_");
    }
    if (!inlined) llvm::consumeError(inlined.takeError());
  }
  if (frames.empty()) frames.push_back({.function = probes::base_name(call.object)});
  return frames;
}

std::vector<abi::Frame> Symbolizer::frames_of(const std::vector<abi::NativeFrame>& native) {
  std::vector<abi::Frame> frames;
  for (const abi::NativeFrame& call : native) {
    for (abi::Frame frame : frames_at(call)) {
      if (!frames.empty() && frame.file.empty() && frame == frames.back()) continue;
      // The function that calls the stub has the kernel's name, and the line of its definition.
      if (!frames.empty() && is_in_stub(frames.back())) frame.is_user = false;
      frames.push_back(std::move(frame));
    }
  }
  return frames;
}

}  // namespace ptxprobe::session
