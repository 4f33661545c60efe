// Probes a kernel of a few lines, whose answers follow from its text.
#pragma once

#include "tests/oracle/compare.h"

namespace ptxprobe::oracle {

/// `body` starts on line 10 of a kernel of one warp, in which `t` is the thread's index and `q`
/// points to its own 64 bytes of `out`. `functions` must be one line.
Observation observe(const std::string& body, const std::string& spec,
                    const std::string& functions = "", uint32_t threads = 32,
                    const std::string& target = "sm_75");

/// The captures of the probe's events, sorted.
test::Json fields_of(const Observation& observation, const char* probe = "probe1");

inline test::Json json(const char* text) { return test::Json::parse(text); }

}  // namespace ptxprobe::oracle
