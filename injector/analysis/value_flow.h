// Infers what registers hold from the instructions that make or use their values.
//
// The type on a load, a store or a move says little: compilers move a pair of bf16 as `.b32`,
// `.u32` or even `.f32`. So the types of the instructions that compute are carried forwards from
// results and backwards from inputs, through moves, packing, selects, shuffles, and shared and
// local memory.
#pragma once

#include <cstdint>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// A register may hold several packed numbers of its kind.
enum class NumberKind : uint8_t { Unknown, Integer, TinyFloat, F16, BF16, F32, F64 };

/// Whether the instruction passes values on without computing with them.
bool only_moves_data(const ptxparse::Instruction& instruction);

/// By register.
std::vector<NumberKind> infer_number_kinds(const FunctionView& view);

}  // namespace ptxprobe::injector
