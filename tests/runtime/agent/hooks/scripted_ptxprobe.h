// Plays ptxprobe for the agent in this process, with twins that the tests supply.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "runtime/abi/socket.h"

namespace ptxprobe::test {

class ScriptedPtxprobe {
 public:
  using Builder = std::function<abi::TwinCode(const abi::BuildTwin&)>;

  /// The first call must come before any driver call. An agent connects once, so there is only one.
  static ScriptedPtxprobe& get();

  /// Selects `kernel`.
  void probe(const std::string& kernel, Builder builder);
  /// The agent asks again once the generation has advanced.
  void stop_probing(const std::string& kernel);

  /// These see all that the agent has sent so far.
  uint64_t launches(const std::string& kernel, abi::Outcome outcome);
  /// The first counter of all the kernel's twins, added up.
  uint64_t total(const std::string& kernel);
  /// How many messages of this type have come.
  int received(abi::MessageType type);
  abi::AddImage latest_image();
  abi::SessionHeader& header() { return *header_.at<abi::SessionHeader>(); }

 private:
  explicit ScriptedPtxprobe(Descriptor listener) : listener_(std::move(listener)) {}

  void serve();
  std::unique_lock<std::mutex> catch_up();
  void handle(abi::Packet frame);

  Descriptor listener_;
  std::mutex mutex_;
  std::optional<abi::Socket> socket_;
  Descriptor memory_;
  Mapping header_;
  std::map<std::string, Builder> builders_;
  std::vector<std::string> twins_;
  std::multimap<std::string, Mapping> totals_;
  std::vector<abi::AddTally> tallies_;
  abi::AddImage latest_image_;
  std::map<abi::MessageType, int> received_;
};

}  // namespace ptxprobe::test
