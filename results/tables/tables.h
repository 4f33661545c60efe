// The tables of a whole run. Each file NAME.cpp in this folder defines add_NAME_tables(), and the
// build lists them, so a new table needs no other change.
#pragma once

#include <vector>

#include "results/results.h"

namespace ptxprobe {

/// In the order of their files' names.
std::vector<Table> tables_of(const Results& results);

}  // namespace ptxprobe
