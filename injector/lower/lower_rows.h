// The hash table that holds rows with run-time keys. abi::CellCounts describes a slot.
#pragma once

#include <vector>

#include "injector/lower/warp_builder.h"

namespace ptxprobe::injector {

/// The address of the cells of the key's row, or 0 if the table has no room for it or the lane
/// does not fire.
llvm::Value* find_row(WarpBuilder& b, const std::vector<llvm::Value*>& key, uint32_t slots,
                      llvm::Value* fires);

}  // namespace ptxprobe::injector
