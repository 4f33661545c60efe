// The names by which users know a function.
#pragma once

#include <string_view>

#include "probes/kernel_pattern.h"

namespace ptxprobe::injector {

/// The mangled, demangled and short names. They are all the same for an `extern "C"` function.
probes::KernelNames kernel_names(std::string_view mangled);

}  // namespace ptxprobe::injector
