#include "session/stacks/compiled_code.h"

#include <algorithm>

#include "probes/glob.h"
#include "session/stacks/user_code.h"
#include "support/json.h"

namespace ptxprobe::session {
namespace {

/// Executables whose kernels are never probed would otherwise pile up.
constexpr size_t kMostUnclaimed = 16;

FusedKernel kernel_from(const Json& json) {
  FusedKernel kernel{.file = json.value("file", "")};
  for (const Json& each : json.at("operations")) {
    FusedKernel::Operation& operation = kernel.operations.emplace_back();
    operation.op = each.at("op");
    operation.module = each.at("module");
    for (const Json& frame : each.at("frames")) {
      abi::Frame& added =
          operation.frames.emplace_back(abi::Frame{frame.at(0), frame.at(1), frame.at(2)});
      added.is_user = is_user_python(added);
    }
  }
  for (const Json& entry : json.value("by_line", Json::array()))
    kernel.by_line[entry.at(0)] = entry.at(1).get<std::vector<size_t>>();
  for (const Json& entry : json.value("by_opcode", Json::array()))
    kernel.by_opcode[entry.at(0)] = entry.at(1).get<std::vector<size_t>>();
  return kernel;
}

}  // namespace

std::vector<const FusedKernel::Operation*> FusedKernel::candidates(const abi::InlineChain& chain,
                                                                   std::string_view opcode,
                                                                   bool& is_guess) const {
  std::vector<const Operation*> found;
  const auto add = [&](const std::vector<size_t>& indexes) {
    for (const size_t index : indexes) {
      if (index < operations.size() && !operations[index].frames.empty())
        found.push_back(&operations[index]);
    }
  };
  // Helpers come first in the generated file, so the outermost of its frames is the kernel's line.
  const auto is_own = [&](const abi::Frame& frame) {
    return probes::base_name(frame.file) == file;
  };
  const auto frame = std::ranges::find_if(chain.frames.rbegin(), chain.frames.rend(), is_own);
  if (frame != chain.frames.rend() && by_line.contains(frame->line)) add(by_line.at(frame->line));
  for (const auto& [glob, indexes] : by_opcode) {
    if (probes::glob_matches(glob, std::string(opcode))) add(indexes);
  }
  is_guess = is_uncertain || found.empty() || chain.is_guess;
  if (found.empty()) {
    for (size_t index = 0; index < operations.size(); ++index) add({index});
  }
  return found;
}

void Literals::trace_back(abi::Frame& frame) const {
  const auto source = places.find(probes::base_name(frame.file));
  if (source == places.end()) return;
  const auto place = source->second.find(frame.line);
  frame.is_user = place != source->second.end();
  if (frame.is_user) std::tie(frame.file, frame.line) = place->second;
}

void CompiledCode::add(const std::string& json) {
  const Json all = Json::parse(json);
  for (const Json& file : all.value("generated", Json::array()))
    generated_.insert(file.get<std::string>());
  if (all.contains("source")) {
    Literals more = *literals_;
    auto& lines = more.places[all.at("source")];
    for (const Json& place : all.at("places")) lines[place.at(0)] = {place.at(1), place.at(2)};
    literals_ = std::make_shared<const Literals>(std::move(more));
  }
  for (const Json& kernel : all.value("kernels", Json::array())) {
    if (kernel.contains("launched_at")) {
      calls_[kernel.at("launched_at").get<std::pair<std::string, uint32_t>>()] =
          std::make_shared<const FusedKernel>(kernel_from(kernel));
      continue;
    }
    std::vector<FusedKernel>& waiting = unclaimed_[kernel.at("name")];
    if (waiting.size() == kMostUnclaimed) waiting.erase(waiting.begin());
    waiting.push_back(kernel_from(kernel));
  }
}

std::shared_ptr<const FusedKernel> CompiledCode::launched_at(const abi::Frame& frame) const {
  const auto found = calls_.find({frame.file, frame.line});
  return found != calls_.end() ? found->second : nullptr;
}

std::shared_ptr<const FusedKernel> CompiledCode::claim(const std::string& kernel, uint64_t image) {
  if (const auto known = claimed_.find({kernel, image}); known != claimed_.end())
    return known->second;
  const auto waiting = unclaimed_.find(kernel);
  if (waiting == unclaimed_.end() || waiting->second.empty()) return nullptr;
  FusedKernel latest = std::move(waiting->second.back());
  waiting->second.pop_back();
  for (FusedKernel& other : waiting->second) other.is_uncertain = latest.is_uncertain = true;
  return claimed_[{kernel, image}] = std::make_shared<const FusedKernel>(std::move(latest));
}

}  // namespace ptxprobe::session
