// For `nan`: the function that runs once a test has found a NaN or an Inf. It replays the code that
// led there, and gives each result an abi tag that says where it came from.
//
// Its caller saves all registers around it, so that it makes the common path spill none.
#pragma once

#include "injector/checks/nan/replay_values.h"

namespace ptxprobe::injector {

/// A function's flow, with the sites of the sources that are no steps.
struct NanFunction {
  Pointers pointers;
  FloatFlow flow;
  std::map<std::pair<size_t, abi::CheckRole>, uint32_t> sites;  ///< By statement.
};

/// Its parameters are the addresses in local memory of an abi::CheckRequest and of the frame.
struct OriginSearch {
  ptxparse::Function function;
  std::map<SearchInput, uint32_t> inputs;  ///< With their offsets in the frame.
  uint32_t frame_bytes = 0;
};

OriginSearch write_origin_search(const Replay& replay, const std::vector<Stretch>& stretches,
                                 const NanFunction& function, const TagSlots& slots,
                                 const CheckCode& caller);

/// The top 32 bits of the number in `holder`, with zeros after a shorter one.
ptxparse::Operand top_bits(CodeWriter& code, const Number& number, const ptxparse::Operand& holder,
                           uint32_t holder_bits);

}  // namespace ptxprobe::injector
