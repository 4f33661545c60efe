// The copies of ptxas that a Python program's own packages bring: Triton's, PyTorch's and NVIDIA's.
// They built its kernels, and may be the only ones on the machine.
#pragma once

#include <sys/types.h>

#include <vector>

#include "injector/assemble/ptxas.h"

namespace ptxprobe::injector {

/// Those in the package folders from which the process has loaded a library. None if it is another
/// user's, who must not choose what this process runs.
std::vector<Ptxas> find_program_assemblers(pid_t pid);

}  // namespace ptxprobe::injector
