// The kernel that `doctor` probes, to show that the whole of `run` works on a GPU.
#pragma once

#include <optional>
#include <string>

namespace ptxprobe::cli {

/// Launches it and checks what it computes. Throws std::runtime_error.
void launch_test_kernel(int device);

/// Runs `ptxprobe doctor --test-kernel` under `ptxprobe run`. Returns what went wrong, if anything.
std::optional<std::string> probe_test_kernel(int device, const std::string& assembler);

}  // namespace ptxprobe::cli
