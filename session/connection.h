// ptxprobe's end of the connection to one agent (runtime/abi/messages.h).
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>

#include "runtime/abi/socket.h"
#include "runtime/collector/process.h"
#include "session/host_reader.h"
#include "session/profile/process_profile.h"
#include "session/stacks/process_stacks.h"
#include "session/twin_queue.h"

namespace ptxprobe::session {

class Connection {
 public:
  /// `end_program` is called when the agent sends abi::Stop.
  Connection(Services services, SpecSet& specs, Descriptor socket, const std::stop_token& stop,
             std::function<void()> end_program);

  /// Answers until the agent hangs up, sends a malformed message, or the stop is requested. Never
  /// throws: trouble is reported as a gap in the results.
  void serve();

  /// Hands the process's totals to the collector.
  void finish();

 private:
  void handle_hello(abi::Packet packet);
  void handle(const abi::Packet& packet);
  abi::Selection select(const abi::Select& request);
  abi::TwinCode build(const abi::BuildTwin& request);
  std::optional<MadeTwin> make(const SharedSpec& present, const abi::BuildTwin& request);
  void add(const abi::AddCompiled& added);
  void note(const abi::AddFootprints& added);
  /// Off for another user's process, which must not supply code to this user's later runs.
  injector::DiskCache framework_cache() const;
  template <class T>
  void reply(T message);

  Services services_;
  SpecSet& specs_;
  TwinMaker maker_;
  std::stop_token stop_;
  std::function<void()> end_program_;
  ucred peer_;
  abi::Socket socket_;
  uint32_t pid_ = 0;
  ProcessStacks stacks_;
  std::optional<collector::Process> process_;
  std::optional<ProcessProfile> profile_;
  Descriptor memory_;  ///< Until the host log has been mapped.
  std::optional<HostReader> host_reader_;
  std::map<uint64_t, std::shared_ptr<SentImage>> images_;
  std::optional<TwinQueue> queue_;
  std::map<uint32_t, Disturbance> disturbances_;  ///< By twin, without their footprints.
  std::map<uint32_t, std::shared_ptr<const FusedKernel>> fused_;  ///< By twin, if XLA made it.
};

}  // namespace ptxprobe::session
