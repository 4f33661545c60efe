// Finds the captures that a picture needs, by what they hold.
#pragma once

#include <optional>
#include <string_view>

#include "probes/spec.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::cli::html {

/// The index of the first capture that is just `field`, or that is called `name`.
std::optional<size_t> find_capture(const probes::Probe& probe, probes::Field field);
std::optional<size_t> find_capture(const probes::Probe& probe, std::string_view name);

/// The record's column that holds a capture, if at this site it is one integer known at run time.
std::optional<uint32_t> column_of(const abi::Emitter& emitter, std::optional<size_t> capture);

}  // namespace ptxprobe::cli::html
