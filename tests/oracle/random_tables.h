// Random probes that aggregate, which between them take every way of keeping a counter.
#pragma once

#include <string>

#include "tests/oracle/dice.h"

namespace ptxprobe::oracle {

/// A spec whose rows depend only on the kernel. With `has_warp_probes`, they also depend on where
/// its lanes reconverge.
std::string random_tables(Dice& dice, bool has_warp_probes);

}  // namespace ptxprobe::oracle
