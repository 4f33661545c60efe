// Decides which spec probes a kernel, and gets its twin: made here, or found in rewritten code.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "session/spec_set.h"

namespace ptxprobe::session {

/// A module that an agent has sent. Thread-safe.
class SentImage {
 public:
  SentImage(abi::AddImage added, pid_t program)
      : code_(injector::TwinService::load(std::move(added), program)) {}

  injector::LoadedImage& code() { return *code_; }
  /// As injector::TwinService::manifests, but read only once.
  const std::vector<injector::Manifest>& manifests(uint32_t device_sm);

 private:
  std::shared_ptr<injector::LoadedImage> code_;
  std::mutex mutex_;
  std::map<uint32_t, std::vector<injector::Manifest>> manifests_;
};

struct MadeTwin {
  injector::BuiltTwin built;
  std::weak_ptr<RunSpec> spec;  ///< Weak, so that a twin that nobody fetches keeps no spec alive.
};

/// Thread-safe. `specs` must outlive it.
class TwinMaker {
 public:
  TwinMaker(Services services, SpecSet& specs) : services_(services), specs_(specs) {}

  /// `stack` is that of the request, if it names one.
  abi::Selection select(const abi::Select& request, const std::optional<abi::StackTexts>& stack,
                        pid_t pid) const;

  /// A launch runs one twin: that of `present` if it has one, and otherwise the kernel's own.
  /// A failure is the code's outcome and detail.
  MadeTwin make(const SharedSpec& present, SentImage& image, const abi::BuildTwin& request) const;

 private:
  bool is_left_out(const std::string& kernel) const;
  MadeTwin find_own(SentImage& image, const abi::BuildTwin& request) const;
  void warn_of_unused_probes(const MadeTwin& made, const MadeTwin& own) const;

  Services services_;
  SpecSet& specs_;
};

}  // namespace ptxprobe::session
