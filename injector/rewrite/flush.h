// Adds a thread's accumulators to their cells, where it ends.
#pragma once

#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// `bind_common` gives the arguments that belong to no accumulator.
void flush_accumulators(const FunctionContext& context, const BodyBuilder::Binder& bind_common);

}  // namespace ptxprobe::injector
