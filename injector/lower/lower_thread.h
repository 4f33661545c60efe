// What threads do at their start and end for the probes in between. See ProbeCompiler for each.
#pragma once

#include "injector/lower/warp_builder.h"

namespace ptxprobe::injector {

void lower_seed(WarpBuilder& b);
void lower_draw(WarpBuilder& b);
void lower_warp_start(WarpBuilder& b);
void lower_warp_end(WarpBuilder& b);

}  // namespace ptxprobe::injector
