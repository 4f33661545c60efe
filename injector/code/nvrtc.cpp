#include "injector/code/nvrtc.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "support/search_path.h"

namespace ptxprobe::injector {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;
/// From this release on, NVRTC starts the CUDA driver for the sake of its disk cache.
constexpr ptxparse::Version kFirstWithCache{12, 9};

/// Calls one of NVRTC's functions, and says whether it succeeded.
template <class... Arguments>
bool call(void* library, const std::string& name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name.c_str()));
  return function != nullptr && function(arguments...) == 0;
}

/// Reads a text through the functions `getter`Size and `getter`.
std::string text_of(void* library, void* program, const std::string& getter) {
  size_t size = 0;
  if (!call(library, getter + "Size", program, &size) || size == 0) return {};
  std::string text(size, '\0');
  if (!call(library, getter, program, text.data())) return {};
  text.pop_back();
  return text;
}

}  // namespace

std::vector<fs::path> Nvrtc::usual_folders() {
  std::vector<fs::path> folders(1);
  const auto add = [&](const fs::path& root) {
    folders.insert(folders.end(), {root / "lib64", root / "lib"});
  };
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable); root != nullptr && *root != '\0') add(root);
  }
  for (const std::string& folder : search_path_folders()) {
    for (const char* program : {"ptxas", "nvcc"}) {
      const fs::path path = fs::path(folder) / program;
      if (access(path.c_str(), X_OK) == 0)
        add(fs::weakly_canonical(path).parent_path().parent_path());
    }
  }
  add("/usr/local/cuda");
  for (const std::string& folder : wheel_folders("lib")) folders.emplace_back(folder);
  return folders;
}

std::optional<Nvrtc> Nvrtc::find(const std::vector<fs::path>& folders) {
  for (const fs::path& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"}) {
      if (std::optional<Nvrtc> nvrtc = open(folder / name)) return nvrtc;
    }
  }
  return std::nullopt;
}

std::optional<Nvrtc> Nvrtc::open(const fs::path& file) {
  Nvrtc nvrtc;
  nvrtc.library_ = dlopen(file.c_str(), RTLD_LAZY);
  int major = 0;
  int minor = 0;
  Dl_info info{};
  if (nvrtc.library_ == nullptr || !call(nvrtc.library_, "nvrtcVersion", &major, &minor) ||
      major < kOldestMajor || dladdr(dlsym(nvrtc.library_, "nvrtcVersion"), &info) == 0) {
    return std::nullopt;
  }
  nvrtc.path_ = fs::weakly_canonical(info.dli_fname);
  nvrtc.release_ = {static_cast<uint32_t>(major), static_cast<uint32_t>(minor)};

  // NVRTC loads its builtins library by name alone, and does not look in its own folder.
  const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(fs::path(nvrtc.path_).replace_filename(builtins).c_str(), RTLD_LAZY);
  return nvrtc;
}

Compilation Nvrtc::compile(SourceFile source, std::span<const SourceFile> headers,
                           std::vector<std::string> options) const {
  if (release_ >= kFirstWithCache) options.emplace_back("--no-cache");
  const fs::path include = fs::path(path_).parent_path().parent_path() / "include";
  for (const fs::path& folder : {include, include / "cccl"}) {
    if (access(folder.c_str(), X_OK) == 0) options.push_back("-I" + folder.string());
  }
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const SourceFile& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }

  void* program = nullptr;
  if (!call(library_, "nvrtcCreateProgram", &program, source.text, source.name,
            static_cast<int>(headers.size()), texts.data(), names.data())) {
    return {.log = "NVRTC could not start"};
  }
  const auto destroy = [&](void* handle) { call(library_, "nvrtcDestroyProgram", &handle); };
  const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);
  const bool compiled = call(library_, "nvrtcCompileProgram", program,
                             static_cast<int>(arguments.size()), arguments.data());
  return {compiled ? text_of(library_, program, "nvrtcGetPTX") : "",
          text_of(library_, program, "nvrtcGetProgramLog")};
}

}  // namespace ptxprobe::injector
