#include "tests/standin/tools/cupti.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

namespace ptxprobe::standin {
namespace {

/// The state of this library is never destroyed, since the agent uses it while the process exits.
struct Library {
  Library() {
    const char* text = std::getenv("PTXPROBE_STANDIN_CUPTI");
    if (text != nullptr) replies = nlohmann::json::parse(text);
    cuStandinObserveLaunches(&observe);
  }

  static Library& get() {
    static auto* library = new Library;
    return *library;
  }

  static void observe(const ObservedLaunch& launch) {
    const std::lock_guard lock(get().mutex);
    insist(get().switches == 0, "no thread launches while it starts or stops");
    uint64_t& fewest = get().originals.try_emplace(launch.kernel, UINT64_MAX).first->second;
    fewest = std::min(fewest, launch.instructions);
    sample_launch(launch);
    count_launch(launch);
    page_launch(launch);
  }

  std::recursive_mutex mutex;
  std::atomic<int> switches = 0;
  nlohmann::json replies = nlohmann::json::object();
  std::map<std::string, uint64_t> originals;  ///< The instructions of each kernel.
};

}  // namespace

nlohmann::json reply(const std::string& pointer) {
  return Library::get().replies.value(nlohmann::json::json_pointer(pointer), nlohmann::json());
}

CUptiResult enter_cupti(const std::function<void()>& body, const char* name) {
  const std::lock_guard lock(Library::get().mutex);
  if (const auto failure = reply(std::string("/fails/") + name); !failure.is_null())
    return failure.get<CUptiResult>();
  body();
  return CUPTI_SUCCESS;
}

CUptiResult switch_cupti(const std::function<void()>& body, const char* name) {
  ++Library::get().switches;
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  const CUptiResult result = enter_cupti(body, name);
  --Library::get().switches;
  return result;
}

void insist(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "stand-in: CUPTI needs that %s\n", what);
  std::_Exit(EXIT_FAILURE);
}

void insist_on_original(const ObservedLaunch& launch) {
  insist(Library::get().originals.at(launch.kernel) == launch.instructions, "no twin is measured");
}

}  // namespace ptxprobe::standin

CUptiResult cuptiGetResultString(CUptiResult, const char** text) {
  *text = "a failure that the test asked for";
  return CUPTI_SUCCESS;
}
