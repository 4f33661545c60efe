// Probes small kernels and lets ptxas judge the result. What probed code computes is tested in
// tests/oracle and tests/gpu.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "injector/assemble/ptxas.h"
#include "injector/injector.h"

namespace ptxprobe::injector {

inline constexpr const char* kPtxas = PTXPROBE_CUDA_BIN_DIR "/ptxas";
inline constexpr const char* kNvcc = PTXPROBE_CUDA_BIN_DIR "/nvcc";

/// Writes a record at every access, which takes a branch and a call.
inline constexpr const char* kRecordAccesses = "{at: [load, store, atomic], capture: [addr]}";
inline constexpr const char* kCountAccesses =
    "{at: [load, store, atomic], aggregate: {n: count()}}";

/// A module with the kernel `k(p, n)`. Before `body`, q points to the thread's own word of p, the
/// floats a, b and c are loaded and g is a predicate; after it, u is stored.
std::string kernel_with(std::string_view body, std::string_view declarations = "",
                        std::string_view header = ".version 8.0\n.target sm_90a");

/// The low nine bits of a Hopper machine instruction.
enum class Sass {
  Fmul = 0x020,
  Fadd = 0x021,
  Ffma = 0x023,
  Bar = 0x11d,
  Lds = 0x184,
  Match = 0x1a1
};

class InjectorTest : public testing::Test {
 protected:
  /// The twin of `k` under one inline probe.
  Twin twin_of(const std::string& ptx, const std::string& probe, TwinOptions options = {}) const;
  /// The outcome of the refusal, or Probed.
  abi::Outcome outcome_of(const std::string& ptx, const std::string& probe) const;

  /// Throws if ptxas rejects it.
  Assembly assemble(const ptxparse::Module& module) const;
  /// How many such instructions the machine code of `k` has.
  int count(const ptxparse::Module& module, Sass opcode) const;

 private:
  Ptxas ptxas_{kPtxas};
};

probes::Spec spec_of(const std::string& probe);

}  // namespace ptxprobe::injector
