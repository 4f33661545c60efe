#include "runtime/agent/launch/facts.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "probes/glob.h"
#include "runtime/agent/background.h"
#include "runtime/agent/host/phases.h"
#include "runtime/agent/launch/twin.h"

namespace ptxprobe::agent {

namespace {

bool holds(const abi::PhaseTest& test, const std::string& path) {
  switch (test.relation) {
    case abi::PhaseRelation::Equals: return path == test.text;
    case abi::PhaseRelation::Matches: return probes::glob_matches(test.text, path);
    case abi::PhaseRelation::IsMatchedBy: return probes::glob_matches(path, test.text);
  }
  return false;
}

void warn_without_nvtx(Client& client) {
  const char* tool = std::getenv(abi::kNvtxVariable);
  if (tool != nullptr && *tool != '\0') return;
  client.send(abi::Warn{
      "`phase` lacks NVTX ranges, because nothing asked for phases when the program started; "
      "start it with a spec that names `phase`, or with none"});
}

void announce(const PhasePath& path, Client& client) {
  if (path.number() != PhasePath::kUnnumbered) {
    client.ask(abi::AddPhase{path.number(), path.text()});
    return;
  }
  client.ask(abi::AddPhase{path.number(), "(later phases)"});
  client.send(abi::Warn{"a process had more than " + std::to_string(path.number() - 1) +
                        " paths, so `phase` shows the rest as \"(later phases)\"; tests of it "
                        "are still exact"});
}

}  // namespace

void PhaseFacts::fill(abi::LaunchFacts& facts, const abi::LaunchNeeds& needs, Client& client) {
  if (!has_checked_nvtx_.exchange(true)) warn_without_nvtx(client);
  const std::shared_ptr<const PhasePath> path = Phases::current();
  if (!path) return;
  facts.phase = path->number();
  for (size_t i = 0; i < needs.phase_tests.size(); ++i) {
    if (holds(needs.phase_tests[i], path->text())) facts.phase_tests |= uint64_t{1} << i;
  }

  const std::lock_guard lock(mutex_);
  is_announced_.resize(std::max<size_t>(is_announced_.size(), path->number() + 1));
  if (is_announced_[path->number()]) return;
  announce(*path, client);
  is_announced_[path->number()] = true;
}

std::shared_ptr<void> MemoryFacts::fill(abi::LaunchFacts& facts, LoadedTwin& twin,
                                        Context& context) {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, bytes] : std::exchange(twin.variables, {})) {
    map_.add_variable(address, bytes);
  }
  if (twin.code().needs.uses_heap) mark_incomplete("kernels use the device's heap");
  MapBuffer& buffer = buffer_of(context);
  const Untracked untracked = untracked_for(twin, buffer, context.client());
  const auto known = buffer.latest.find(untracked);
  if (known == buffer.latest.end() || known->second.version != map_.version()) {
    upload(buffer, untracked, context);
  }
  const Upload& latest = buffer.latest.at(untracked);
  facts.memory_map = latest.address;
  facts.map_entries = latest.entries;
  facts.first_step = std::bit_floor(latest.entries);
  return buffer.memory;
}

MemoryFacts::MapBuffer& MemoryFacts::buffer_of(Context& context) {
  for (MapBuffer& buffer : buffers_) {
    if (buffer.context.lock() == context.garbage()) return buffer;
  }
  int is_pageable = 0;
  context.driver().device_attribute(&is_pageable, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
                                    context.device().ordinal);
  return buffers_.emplace_back(MapBuffer{context.garbage(), is_pageable != 0});
}

Untracked MemoryFacts::untracked_for(const LoadedTwin& twin, const MapBuffer& buffer,
                                     Client& client) {
  if (!sees_allocations_) {
    warn("",
         "allocations were not watched; start the program with a spec that names it, or with "
         "--host-trace",
         client);
    return Untracked::Anything;
  }
  const char* cause = unseen_;
  if (cause == nullptr && twin.code().needs.uses_driver_memory) {
    cause = "a kernel takes a parameter's address or synchronises its grid (in such kernels only)";
  }
  if (cause != nullptr) {
    warn(" beyond the padding of known allocations", cause, client);
    return Untracked::Anything;
  }
  if (!buffer.reaches_host_memory) return Untracked::None;
  warn(" far from known allocations", "the GPU can use ordinary host memory", client);
  return Untracked::HostMemory;
}

void MemoryFacts::upload(MapBuffer& buffer, Untracked untracked, Context& context) {
  const Driver& driver = context.driver();
  const uint64_t version = map_.version();
  const std::vector<uint64_t> words = map_.entries(untracked);
  const size_t bytes = words.size() * sizeof(uint64_t);
  const size_t taken =
      (bytes + MemoryMap::kAlignment - 1) / MemoryMap::kAlignment * MemoryMap::kAlignment;

  const RelaxedScope scope(driver, context.handle());
  if (taken > buffer.room) {
    const bool was_used = buffer.memory != nullptr;
    buffer = {buffer.context, buffer.reaches_host_memory};
    quietly([&] {
      if (was_used && context.require_idle()) context.garbage()->collect(driver);
    });
    // Whole blocks, so that it is not where a small overrun of the program's would land.
    const size_t room = std::max<size_t>(MemoryMap::kBlockBytes, std::bit_ceil(16 * taken));
    buffer.memory = std::make_shared<DeviceResources>(driver, context.garbage());
    buffer.next = buffer.memory->allocate(room);
    buffer.room = room;
  }
  driver.upload.must(buffer.next, words.data(), bytes, context.stream());
  driver.synchronize_stream.must(context.stream());
  buffer.latest[untracked] = {version, buffer.next, static_cast<uint32_t>(words.size() - 1)};
  buffer.next += taken;
  buffer.room -= taken;
}

void MemoryFacts::warn(const char* where, const char* cause, Client& client) {
  if (!causes_told_.insert(cause).second) return;
  client.send(abi::Warn{std::string("`bounds` is \"unknown\"") + where +
                        ", so accesses there are not checked: " + cause});
}

}  // namespace ptxprobe::agent
