// The programs of frameworks/, and what they need.
#pragma once

#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {

inline std::string script(const std::string& name) {
  return program("../../share/ptxprobe/tests/" + name);
}

inline bool has_modules(const Words& modules) {
  Words command = {"python3", "-c",
                   "import importlib.util as u, sys; "
                   "sys.exit(not all(map(u.find_spec, sys.argv[1:])))"};
  command.insert(command.end(), modules.begin(), modules.end());
  return run(command).status == 0;
}

}  // namespace ptxprobe::test
