#include "session/twin_maker.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "injector/kernel_names.h"
#include "runtime/collector/captures.h"
#include "session/profile/profiling.h"
#include "session/twin_check.h"
#include "support/subprocess.h"

namespace ptxprobe::session {
namespace {

using abi::Outcome;

MadeTwin refusal(Outcome outcome, std::string detail = {}) {
  return {.built = {.code = {outcome, std::move(detail)}}};
}

MadeTwin build(const SharedSpec& spec, SentImage& image, const abi::BuildTwin& request,
               const ProbeSet& left_out) {
  // The spec may not be the one that selected the kernel.
  const Outcome selection = spec->select(request.kernel);
  if (selection != Outcome::Probed) return refusal(selection);
  const ProbeSet silenced = spec->ledger().silenced();
  spec->matches().begin_twin(request.kernel);
  injector::BuiltTwin built;
  try {
    built = spec->twins().build(image.code(), request, silenced | spec->unread_probes(), left_out);
  } catch (const ToolStopped&) {
    spec->matches().interrupt_twin(request.kernel);
    return refusal(Outcome::Assembling);
  }
  if (built.code.outcome == Outcome::NoSites) {
    spec->matches().add_no_sites(request.kernel, built.code.detail.empty());
    if ((spec->matches().probes_of(request.kernel) & silenced).any()) {
      return refusal(Outcome::LimitReached);
    }
  }
  return {std::move(built), spec};
}

/// Throws if the records of a twin that was made for other rings can't pass through these.
void check_fit(const abi::SiteTable& table, uint32_t ring_bytes) {
  for (const abi::Emitter& emitter : table.emitters) {
    const size_t words = collector::word_count(emitter.captures);
    if (sizeof(abi::RecordHeader) + words * sizeof(uint64_t) > ring_bytes) {
      throw std::runtime_error("their records need a larger --ring-size");
    }
  }
}

}  // namespace

const std::vector<injector::Manifest>& SentImage::manifests(uint32_t device_sm) {
  const std::lock_guard lock(mutex_);
  if (!manifests_.contains(device_sm)) {
    manifests_.emplace(device_sm, injector::TwinService::manifests(*code_, device_sm));
  }
  return manifests_[device_sm];
}

bool TwinMaker::is_left_out(const std::string& kernel) const {
  return !probes::selects(services_.options.kernels, injector::kernel_names(kernel));
}

abi::Selection TwinMaker::select(const abi::Select& request,
                                 const std::optional<abi::StackTexts>& stack, pid_t pid) const {
  const SharedSpec present = specs_.present();
  if (!present) return {};
  abi::Selection selection{present->select(request.kernel)};
  if (request.has_own_twin && !is_left_out(request.kernel)) {
    selection.outcome = Outcome::Probed;
  } else if (selection.outcome == Outcome::Probed) {
    selection.depends_on_stack = present->matches().depends_on_stack(request.kernel);
    if (stack && !present->matches().may_fire(request.kernel, *stack))
      selection.outcome = Outcome::TriggerFalse;
  }
  if (selection.outcome == Outcome::Probed) services_.notes.want(request.kernel, pid);
  return selection;
}

MadeTwin TwinMaker::make(const SharedSpec& present, SentImage& image,
                         const abi::BuildTwin& request) const {
  const auto busy =
      services_.status_line.show("assembling " + injector::kernel_names(request.kernel).short_name);
  MadeTwin made =
      build(present, image, request, services_.profiling.left_out(present->spec(), request.kernel));
  if (!request.has_own_twin || is_left_out(request.kernel)) return made;
  MadeTwin own = find_own(image, request);
  warn_of_unused_probes(made, own);
  return std::move(made.built.code.outcome == Outcome::Probed ? made : own);
}

MadeTwin TwinMaker::find_own(SentImage& image, const abi::BuildTwin& request) const try {
  for (const injector::Manifest& manifest : image.manifests(request.device_sm)) {
    const auto twin =
        std::ranges::find(manifest.twins, request.kernel, &injector::TwinInfo::original);
    if (twin == manifest.twins.end()) continue;
    check_fit(twin->table, services_.options.ring_bytes);
    const SharedSpec spec = specs_.embedded(manifest);
    check_twin(*twin, spec->spec());
    const Outcome selection = spec->select(request.kernel);
    if (selection != Outcome::Probed) return refusal(selection);
    spec->matches().begin_twin(request.kernel);
    injector::BuiltTwin built = injector::TwinService::describe(*twin, spec->spec());
    built.code.is_own_twin = true;
    return {std::move(built), spec};
  }
  throw std::runtime_error(
      "no manifest describes them, or modules with different specs were linked");
} catch (const std::exception& error) {
  const std::string_view what = error.what();
  return refusal(Outcome::BadPtx, fmt::format("its embedded probes cannot be used: {}",
                                              what.substr(0, what.find('\n'))));
}

void TwinMaker::warn_of_unused_probes(const MadeTwin& made, const MadeTwin& own) const {
  const Outcome outcome = made.built.code.outcome;
  if (own.built.code.outcome != Outcome::Probed) {
    if (outcome == Outcome::Probed && abi::is_unwanted(own.built.code.outcome)) {
      services_.notes.warn(made.built.table.kernel + ": " + own.built.code.detail);
    }
    return;
  }
  const std::string& kernel = own.built.table.kernel;
  if (outcome == Outcome::Probed) {
    std::string names;
    for (const uint32_t probe : own.built.table.probes) {
      names += (names.empty() ? "" : ", ") + own.spec.lock()->spec().probes.at(probe).name;
    }
    services_.notes.warn(fmt::format(
        "{} was probed with the run's spec, so its embedded probes were left out: {}; to have "
        "both, give their spec too",
        kernel, names));
  } else if (abi::is_unwanted(outcome)) {
    services_.notes.warn(fmt::format("{} ran with only its embedded probes, not the run's spec: {}",
                                     kernel, abi::describe(outcome).explanation));
  }
}

}  // namespace ptxprobe::session
