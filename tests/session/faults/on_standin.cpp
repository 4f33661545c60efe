// Has the GPU suite's fixture, and the programs that it starts, use the stand-in driver.
#include <cstdlib>

namespace {

[[gnu::constructor]] void use_standin() {
  setenv("PTXPROBE_TEST_STANDIN", "1", 1);
  setenv("LD_LIBRARY_PATH", STANDIN_DIR, 1);
}

}  // namespace
