// Puts the probes into one function.
//
//   @%p ld.global.f32 %f1, [%rd1+8];      mov.pred guard, %p;
//                                    =>   add.s64 address, %rd1, 8;
//                                         @%p ld.global.f32 %f1, [%rd1+8];
//                                         mov.b32 value, %f1;
//   add.f32 %f2, %f1, %product;           add.f32 %f2, %f1, %product;
//                                         <the probe's snippet, sunk past the add>
//
//   @%p ret;                         =>   @!%p bra skip;  <exit probes>  <flush>  ret;  skip:
#pragma once

#include "injector/analysis/fusion.h"
#include "injector/rewrite/kernel_code.h"

namespace ptxprobe::injector {

/// `function` is a copy of the slice's function `index`, with its statements still at the same
/// positions, and must be one that takes the state. It gains a parameter. Throws Refusal.
/// Adds to `points` and `warnings`.
void instrument(ptxparse::Function& function, size_t index, const KernelCode& code,
                const Fusion& fusion, StepPoints& points, std::vector<std::string>& warnings);

}  // namespace ptxprobe::injector
