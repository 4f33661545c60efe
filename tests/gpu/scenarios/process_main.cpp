// process-scenarios NAME: contexts, modules, GPUs and child processes.
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <map>

#include "tests/gpu/scenarios/process_scenarios.h"

namespace scenario {
namespace {

void in_child(const std::function<void()>& work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    work();
    std::exit(0);
  }
  int status = 0;
  require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child succeeds");
}

void exec_stamp() {
  std::fflush(stdout);
  execl("/proc/self/exe", "process-scenarios", "stamp", nullptr);
  require(false, "exec works");
}

// Four processes, of which the first launches three times, the last time as another program.
void family() {
  in_child([] {
    in_child(stamp_once);
    stamp_once();
  });
  const sample::Context context;
  stamp_once();
  in_child([] { _exit(0); });  // A child of a process that has used CUDA can't use it.
  in_child(exec_stamp);
  stamp_once();
  exec_stamp();
}

}  // namespace
}  // namespace scenario

int main(int argc, char** argv) {
  using namespace scenario;
  const std::map<std::string, void (*)()> scenarios = {{"contexts", contexts},
                                                       {"reloaded", reloaded},
                                                       {"green_contexts", green_contexts},
                                                       {"detached", detached},
                                                       {"stamp", stamp_once},
                                                       {"family", family},
                                                       {"devices_take_turns", devices_take_turns},
                                                       {"one_device_faults", one_device_faults}};
  require(argc == 2 && scenarios.contains(argv[1]), "the argument names a scenario");
  scenarios.at(argv[1])();
}
