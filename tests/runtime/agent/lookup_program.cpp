// Carries out the steps in its arguments and prints a line for each look-up.
//
//   next-place                    what the first library finds after itself
//   local PATH, global PATH       opens a library
//   default|next|self|opened NAME dlsym
//   entry NAME VERSION FLAGS      cuGetProcAddress_v2 of the opened library
//   call                          calls what dlsym found last: cuCtxSynchronize or cuStreamQuery
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <string>
#include <string_view>

extern "C" const char* next_place();

namespace {

void print_found(void* address) {
  const bool has_error = dlerror() != nullptr;
  Dl_info info{};
  if (address == nullptr || dladdr(address, &info) == 0) {
    std::puts(has_error ? "null, error" : "null");
    return;
  }
  const std::string_view file = info.dli_fname;
  std::printf("%s %s%s\n", file.ends_with("libptxprobe-agent.so") ? "agent" : "library",
              info.dli_sname != nullptr ? info.dli_sname : "?", has_error ? ", error" : "");
}

}  // namespace

int main(int argc, char** argv) {
  void* opened = nullptr;
  void* found = nullptr;
  for (int i = 1; i < argc; ++i) {
    const std::string_view step = argv[i];
    if (step == "next-place") {
      std::puts(next_place());
    } else if (step == "local" || step == "global") {
      opened = dlopen(argv[++i], RTLD_NOW | (step == "local" ? RTLD_LOCAL : RTLD_GLOBAL));
    } else if (step == "call") {
      const bool takes_stream = std::string_view(argv[i - 1]).starts_with("cuStream");
      std::printf("%d\n", takes_stream ? reinterpret_cast<CUresult (*)(CUstream)>(found)(nullptr)
                                       : reinterpret_cast<CUresult (*)()>(found)());
    } else if (step == "entry") {
      reinterpret_cast<decltype(&cuGetProcAddress_v2)>(dlsym(opened, "cuGetProcAddress_v2"))(
          argv[i + 1], &found, std::stoi(argv[i + 2]), std::stoi(argv[i + 3]), nullptr);
      i += 3;
      print_found(found);
    } else {
      void* handle = step == "default" ? RTLD_DEFAULT
                     : step == "next"  ? RTLD_NEXT
                     : step == "self"  ? dlopen(nullptr, RTLD_NOW)
                                       : opened;
      found = dlsym(handle, argv[++i]);
      print_found(found);
    }
  }
}
