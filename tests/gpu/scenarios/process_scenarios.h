// The scenarios of the process-scenarios program, which uses only the driver API and so also runs
// on the stand-in. Each checks its own results.
#pragma once

#include "samples/common/driver_api.h"
#include "tests/gpu/scenarios/compatibility.h"

namespace scenario {

using sample::check;
using sample::DriverBuffer;
using sample::note;
using sample::require;
using sample::tabulate;
using sample::verify;

// contexts.cpp
void contexts();
void reloaded();
void green_contexts();
void detached();
/// Launches `stamp` once, with this process's id modulo 1,000 as its ticket.
void stamp_once();

// devices.cpp
void devices_take_turns();
void one_device_faults();

}  // namespace scenario
