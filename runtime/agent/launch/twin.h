// A twin, which is the probed copy of a kernel, as it is loaded into one context.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/abi/messages.h"
#include "runtime/agent/client.h"
#include "runtime/agent/launch/device_memory.h"
#include "runtime/agent/launch/launch_arguments.h"
#include "runtime/agent/launch/twin_parts.h"

namespace ptxprobe::agent {

class Context;
struct LimitCounters;

/// Why a twin cannot be used; what() is the detail.
class CannotProbe : public std::runtime_error {
 public:
  CannotProbe(abi::Outcome why, const std::string& detail)
      : std::runtime_error(detail), outcome(why) {}

  abi::Outcome outcome;
};

/// ptxprobe's reply to BuildTwin. Destroying it tells ptxprobe that the twin will not run again.
struct ReceivedTwin : NonCopyable {
  ReceivedTwin(Client& from, abi::TwinCode reply) : client(from), code(std::move(reply)) {}
  ~ReceivedTwin() {
    quietly([&] { client.send(abi::DropTwin{code.twin}); });
  }

  Client& client;
  abi::TwinCode code;  ///< Its cubin and PTX are freed once they are loaded.
};

struct LoadedTwin {
  LoadedTwin(const Driver& driver, std::shared_ptr<Garbage> garbage)
      : allocations(driver, std::move(garbage)) {}

  std::shared_ptr<ReceivedTwin> received;
  DeviceResources allocations;
  std::shared_ptr<LimitCounters> limits;  ///< Null if it emits no events.
  CUfunction function = nullptr;
  uint32_t registers = 0;
  uint32_t context_offset = 0;
  std::optional<TwinParts> parts;
  /// The addresses and sizes of abi::LaunchNeeds::variables.
  std::vector<std::pair<CUdeviceptr, size_t>> variables;
  std::once_flag notes_variables;

  const abi::TwinCode& code() const { return received->code; }
  /// Its appended parameter for one launch, with the sampling rates that hold now.
  TwinContext context_for(const TwinPart& part, uint64_t launch, abi::SessionHeader& header) const;
  bool emits_events() const { return code().emits_events; }
};

/// Makes it ready to launch in `context`, which must be current. Throws CannotProbe, DriverError or
/// Detached.
std::shared_ptr<LoadedTwin> load_twin(Context& context,
                                      const std::shared_ptr<ReceivedTwin>& received,
                                      const std::string& name, const Image& original);

/// Throws DriverError.
inline uint32_t attribute_of(const Driver& driver, CUfunction function,
                             CUfunction_attribute which) {
  return driver.function_attribute.get<int>(which, function);
}

/// Gives `twin` the attributes that the program can have set on `original`. Throws DriverError.
void mirror_attributes(const Driver& driver, CUfunction original, CUfunction twin);

}  // namespace ptxprobe::agent
