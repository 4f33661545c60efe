// run-launcher STEP...: a driver-API program for the tests of `ptxprobe run`. Its steps are:
//   fill, clear, indirect   launch that kernel with 2 blocks of 64 threads, and wait for it
//   abandon                 launch `fill` and get killed without waiting
//   pid                     print the process id
//   detach                  close stdout, which lets a shell that reads it go on
//   write-closed            write to descriptors 0 to 2, and fail unless they are all closed
//   outlive                 wait until the parent has ended
//   stop-ptxprobe           send SIGTERM to $PTXPROBE_PID until it is gone
//   signal-parent N, signal-group N   have signal N sent there, and print how often it arrives
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "samples/common/driver_api.h"

namespace {

constexpr unsigned kBlocks = 2;
constexpr unsigned kThreads = 64;

// fill(unsigned*) stores each thread's index; clear stores 0. Each thread stores once.
constexpr const char* kPtx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry _ZN4demo4fillEPj(.param .u64 out) {
  .reg .u32 %b, %t, %i;
  .reg .u64 %p;
  mov.u32 %b, %ctaid.x;
  mov.u32 %t, %tid.x;
  mad.lo.u32 %i, %b, 64, %t;
  ld.param.u64 %p, [out];
  mad.wide.u32 %p, %i, 4, %p;
  st.global.u32 [%p], %i;
  ret;
}
.visible .entry clear(.param .u64 out) {
  .reg .u64 %p;
  ld.param.u64 %p, [out];
  st.global.u32 [%p], 0;
  ret;
}
.visible .entry indirect(.param .u64 out) {
  .reg .u64 %p, %f;
  .reg .pred %never;
  ld.param.u64 %p, [out];
  st.global.u32 [%p], 0;
  setp.ne.u64 %never, %p, 0;
  @%never ret;
  ld.global.u64 %f, [%p];
  shape: .callprototype _ ();
  call %f, (), shape;
  ret;
}
)";

struct Gpu {
  sample::Context context;
  sample::Module module{kPtx};
  sample::DriverBuffer<unsigned> out{"out", kBlocks* kThreads};
};

void launch(const Gpu& gpu, const std::string& step) {
  const bool is_fill = step == "fill";
  gpu.module.run(is_fill ? "_ZN4demo4fillEPj" : step.c_str(), kBlocks, kThreads, gpu.out.get());
  sample::require(!is_fill || gpu.out.read().back() == kBlocks * kThreads - 1, "fill has filled");
}

void abandon(const Gpu& gpu) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  sample::check(cuModuleLoadData(&module, kPtx));
  sample::check(cuModuleGetFunction(&function, module, "_ZN4demo4fillEPj"));
  CUdeviceptr out = gpu.out.get();
  void* arguments[] = {&out};
  sample::check(
      cuLaunchKernel(function, kBlocks, 1, 1, kThreads, 1, 1, 0, nullptr, arguments, nullptr));
  raise(SIGKILL);
}

sigset_t counted_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

void count_signal(int signal, bool to_group) {
  const pid_t parent = getppid();
  sample::require(!to_group || getpgrp() == parent, "ptxprobe leads its own process group");
  if (fork() == 0) {
    usleep(20'000);  // So that this process is waiting, and two signals are not merged into one.
    _exit(kill(to_group ? -parent : parent, signal));
  }
  const sigset_t signals = counted_signals();
  int arrivals = 0;
  for (timespec wait{60, 0}; sigtimedwait(&signals, nullptr, &wait) > 0; wait = {0, 300'000'000}) {
    ++arrivals;
  }
  wait(nullptr);
  std::printf("arrivals=%d\n", arrivals);
}

void write_closed() {
  const std::string text(4096, 'x');
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    sample::require(write(fd, text.data(), text.size()) == -1 && errno == EBADF, "it is closed");
  }
}

void stop_ptxprobe() {
  const char* pid = std::getenv("PTXPROBE_PID");
  sample::require(pid != nullptr && std::stoi(pid) > 1, "PTXPROBE_PID is set");
  while (kill(std::stoi(pid), SIGTERM) == 0) usleep(50'000);
}

}  // namespace

int main(int argc, char** argv) {
  const pid_t parent = getppid();
  const sigset_t signals = counted_signals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);  // Before the driver starts any thread.
  const Gpu gpu;
  for (int i = 1; i < argc; ++i) {
    const std::string step = argv[i];
    if (step == "abandon") {
      abandon(gpu);
    } else if (step == "pid") {
      std::printf("pid=%d\n", getpid());
    } else if (step == "detach") {
      std::fclose(stdout);
    } else if (step == "write-closed") {
      write_closed();
    } else if (step == "outlive") {
      while (getppid() == parent) usleep(10'000);
    } else if (step == "stop-ptxprobe") {
      stop_ptxprobe();
    } else if (step.starts_with("signal-") && i + 1 < argc) {
      count_signal(std::stoi(argv[++i]), step == "signal-group");
    } else {
      launch(gpu, step);
    }
  }
}
