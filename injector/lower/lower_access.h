// The fields that describe how a whole warp accesses memory.
#pragma once

#include <map>
#include <string>

#include "injector/lower/warp_builder.h"
#include "injector/plan/action.h"

namespace ptxprobe::injector {

/// Whether the site's generic address lies in `space` ("global").
llvm::Value* is_in_space(WarpBuilder& b, const std::string& space);

/// `sectors`, `sectors_needed`, `bank_conflicts` or `same_addr_lanes`, over the lanes in which
/// `is_active` holds. Any other field of the action that comes with it is given too.
std::map<probes::Field, llvm::Value*> lower_access_field(WarpBuilder& b, probes::Field field,
                                                         const Action& action,
                                                         llvm::Value* is_active);

}  // namespace ptxprobe::injector
