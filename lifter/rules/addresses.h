// An access's address and qualifiers as PTX.
#pragma once

#include "lifter/step.h"

namespace ptxprobe::lifter {

/// For global and generic accesses.
Ptx wide_address(const Step& step, size_t index);
Ptx local_address(const Step& step, size_t index);
Ptx shared_address(const Step& step, size_t index);

/// By the last letter of "LDG", "STS" or "ATOMS". Empty for a generic address.
std::string space_of(const Step& step);
/// In that space.
Ptx access_address(const Step& step, size_t index);
std::string scope_of(const Step& step);
std::string prefetch_size(const Step& step);

}  // namespace ptxprobe::lifter
