#include "tests/runtime/agent/hooks/scripted_ptxprobe.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "runtime/abi/wire.h"

namespace ptxprobe::test {

using abi::from_bytes;
using abi::MessageType;

ScriptedPtxprobe& ScriptedPtxprobe::get() {
  // Never destroyed: the agent uses it until the process is gone.
  static ScriptedPtxprobe* const instance = [] {
    const std::string name = "ptxprobe-launch-test-" + std::to_string(getpid());
    setenv(abi::kSocketVariable, name.c_str(), 1);
    auto* made = new ScriptedPtxprobe(abi::listen_on(name));
    std::thread(&ScriptedPtxprobe::serve, made).detach();
    return made;
  }();
  return *instance;
}

void ScriptedPtxprobe::probe(const std::string& kernel, Builder builder) {
  const auto lock = catch_up();
  builders_[kernel] = std::move(builder);
}

void ScriptedPtxprobe::stop_probing(const std::string& kernel) {
  const auto lock = catch_up();
  builders_.erase(kernel);
}

uint64_t ScriptedPtxprobe::launches(const std::string& kernel, abi::Outcome outcome) {
  const auto lock = catch_up();
  uint64_t sum = 0;
  for (const abi::AddTally& tally : tallies_) {
    if (tally.kernel == kernel && tally.outcome == outcome) sum += header().tallies[tally.slot];
  }
  return sum;
}

uint64_t ScriptedPtxprobe::total(const std::string& kernel) {
  const auto lock = catch_up();
  uint64_t sum = 0;
  for (const auto& [name, totals] : totals_) {
    if (name == kernel) sum += shared(*totals.at<uint64_t>()).load();
  }
  return sum;
}

int ScriptedPtxprobe::received(MessageType type) {
  const auto lock = catch_up();
  return received_[type];
}

abi::AddImage ScriptedPtxprobe::latest_image() {
  const auto lock = catch_up();
  return latest_image_;
}

void ScriptedPtxprobe::serve() {
  Descriptor connection(accept(listener_.get(), nullptr, nullptr));
  pollfd request{connection.get(), POLLIN, 0};
  {
    const std::lock_guard lock(mutex_);
    socket_.emplace(std::move(connection), [] { return true; });
  }
  while (poll(&request, 1, -1) >= 0) catch_up();
}

std::unique_lock<std::mutex> ScriptedPtxprobe::catch_up() {
  std::unique_lock lock(mutex_);
  pollfd request{socket_ ? socket_->descriptor().get() : -1, POLLIN, 0};
  while (poll(&request, 1, 0) == 1) handle(socket_->receive().value());
  return lock;
}

void ScriptedPtxprobe::handle(abi::Packet frame) {
  const auto reply = [&](auto message) {
    socket_->send(MessageType::Reply, abi::to_bytes(std::move(message)));
  };
  ++received_[frame.type];
  if (frame.type == MessageType::Hello) {
    memory_ = std::move(frame.attached);
    header_ = Mapping(memory_.get(), 0, sizeof(abi::SessionHeader));
    reply(abi::AgentSettings{});
  } else if (frame.type == MessageType::Select) {
    const bool is_wanted = builders_.contains(from_bytes<abi::Select>(frame.payload).kernel);
    reply(abi::Selection{is_wanted ? abi::Outcome::Probed : abi::Outcome::NotSelected});
  } else if (frame.type == MessageType::AddImage) {
    latest_image_ = from_bytes<abi::AddImage>(frame.payload);
  } else if (frame.type == MessageType::BuildTwin) {
    const auto request = from_bytes<abi::BuildTwin>(frame.payload);
    abi::TwinCode code = builders_.at(request.kernel)(request);
    code.twin = twins_.size();
    twins_.push_back(request.kernel);
    reply(code);
  } else if (frame.type == MessageType::AddCounters) {
    const auto counters = from_bytes<abi::AddCounters>(frame.payload);
    totals_.emplace(twins_.at(counters.twin), Mapping(memory_.get(), counters.offset, 8));
  } else if (frame.type == MessageType::AddRings) {
    reply(abi::Done{});
  } else if (frame.type == MessageType::AddTally) {
    tallies_.push_back(from_bytes<abi::AddTally>(frame.payload));
  }
}

}  // namespace ptxprobe::test
