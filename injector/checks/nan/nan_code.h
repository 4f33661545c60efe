// For `nan`: the code on the common path. It tests only the numbers that leave the thread or cross
// a checkpoint (stretches.h), and calls a search (origin_search.h) if one is not finite:
//
//   ld.global.f32 a, [p];       ld.global.f32 a, [p];
//   mul.f32 t, a, b;       =>   mul.f32 t, a, b;
//   ex2.f32 u, t;               ex2.f32 u, t;
//   st.global.f32 [q], u;       if (any lane's u is not finite) search(p, b);  // a, t and u again
//                               st.global.f32 [q], u;
//
// The store waits for the search, since q may be p.
#pragma once

#include <memory>

#include "injector/checks/nan/origin_search.h"

namespace ptxprobe::injector {

/// The arguments must outlive the result. Throws Refusal.
std::unique_ptr<FunctionCheck> make_nan_code(const NanFunction& function, CheckCode& code);

}  // namespace ptxprobe::injector
