// plugin-host HOW [FUNCTION]: calls a function of libplugin.so, by default `fill`. It is not linked
// with the driver. HOW is:
//   plain, deep, namespace   open the library with dlopen, with RTLD_DEEPBIND too, or with dlmopen
//   cleared                  take ptxprobe's variables out of the environment first
//   execv, posix_spawn, ...  do that, and start `plugin-host plain` through that function
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

int start_again(const std::string& how, std::string self) {
  std::string plain = "plain";
  const std::array<char*, 3> words = {self.data(), plain.data(), nullptr};
  const char* path = self.c_str();
  if (how == "execv") return execv(path, words.data());
  if (how == "execve") return execve(path, words.data(), environ);
  if (how == "execvp") return execvp(path, words.data());
  if (how == "execvpe") return execvpe(path, words.data(), environ);
  if (how == "execl") return execl(path, path, "plain", nullptr);
  if (how == "execlp") return execlp(path, path, "plain", nullptr);
  if (how == "execle") return execle(path, path, "plain", nullptr, environ);
  if (how == "fexecve") return fexecve(open(path, O_RDONLY), words.data(), environ);
  if (how == "system") {
    setenv("SELF", path, 1);
    return std::system("\"$SELF\" plain");  // NOLINT(bugprone-command-processor): it is under test.
  }
  pid_t child = 0;
  int status = 1;
  const auto spawn = how == "posix_spawn" ? posix_spawn : posix_spawnp;
  if (spawn(&child, path, nullptr, nullptr, words.data(), environ) == 0) waitpid(child, &status, 0);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string how = argc > 1 ? argv[1] : "plain";
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  if (how != "plain" && how != "deep" && how != "namespace") {
    unsetenv("LD_PRELOAD");
    unsetenv("PTXPROBE_SOCKET");
    if (how != "cleared") return start_again(how, self) == 0 ? 0 : 1;
  }
  const std::string path = self.parent_path() / "libplugin.so";
  void* library = how == "namespace"
                      ? dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_NOW)
                      : dlopen(path.c_str(), RTLD_NOW | (how == "deep" ? RTLD_DEEPBIND : 0));
  void* function = library != nullptr ? dlsym(library, argc > 2 ? argv[2] : "fill") : nullptr;
  if (function == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  reinterpret_cast<void (*)()>(function)();
}
