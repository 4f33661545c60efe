// A built twin as the bytes of a cache entry. Only the build of ptxprobe that wrote them reads
// them.
#pragma once

#include <string>
#include <string_view>

#include "injector/service/twin_service.h"

namespace ptxprobe::injector {

std::string write_twin_entry(const BuiltTwin& twin);
BuiltTwin read_twin_entry(std::string_view bytes);

}  // namespace ptxprobe::injector
