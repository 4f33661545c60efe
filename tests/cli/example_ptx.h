// Small modules for the tests of commands.
#pragma once

#include <string>

namespace ptxprobe::test {

/// `copy(int*)` loads at PTX line 10 (copy.cu:3) and stores at line 12 (copy.cu:4).
/// `clear` only stores, at line 19.
inline constexpr const char* kTwoKernels = R"(.version 8.0
.target sm_90
.address_size 64
.file 1 "copy.cu"
.visible .entry _Z4copyPi(.param .u64 p) {
  .reg .b64 %a; .reg .b32 %v;
  ld.param.u64 %a, [p];
  cvta.to.global.u64 %a, %a;
  .loc 1 3 1
  ld.global.u32 %v, [%a];
  .loc 1 4 1
  st.global.u32 [%a+4], %v;
  ret;
}

.visible .entry clear(.param .u64 p) {
  .reg .b64 %a;
  ld.param.u64 %a, [p];
  st.global.u32 [%a], 0;
  ret;
}
)";

/// To be appended to kTwoKernels: a kernel that calls through a pointer.
inline constexpr const char* kIndirectKernel = R"(
.visible .entry dispatch(.param .u64 p) {
  .reg .b64 %f;
  ld.param.u64 %f, [p];
  ld.global.u64 %f, [%f];
  shape: .callprototype _ ();
  call %f, (), shape;
  ret;
}
)";

/// Its `.version` is at line 3, column 2.
inline constexpr const char* kOldModule = R"(// An old module.
/* .version 9.0 */
 .version 3.1
.target sm_30
.address_size 32
.visible .entry k() { ret; }
)";

/// The fault is at line 4.
inline constexpr const char* kBrokenModule = R"(.version 8.0
.target sm_90
.entry k() {
  mov.u32 %r1, [;
}
)";

/// It parses, but the loops of `k`, which starts at line 4, are nested past the limit of 256.
inline std::string too_deep_loops() {
  std::string text = ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { .reg .pred p;";
  for (int i = 0; i <= 256; ++i) text += "L" + std::to_string(i) + ": not.pred p, p;";
  for (int i = 256; i >= 0; --i) text += "@p bra L" + std::to_string(i) + ";";
  return text + "ret; }\n";
}

}  // namespace ptxprobe::test
