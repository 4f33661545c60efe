#include <stdexcept>

#include "injector/service/manifest.h"
#include "ptxparse/cubin_kernel.h"
#include "ptxparse/image.h"
#include "results/results.h"
#include "runtime/abi/image_size.h"
#include "runtime/collector/totals.h"
#include "session/twin_check.h"
#include "tests/fuzz/targets.h"

namespace ptxprobe::fuzz {
namespace {

using namespace ptxparse;

// Far below the product's limit, so that the time goes into reading and not into filling memory.
constexpr size_t kLargestEntry = size_t{1} << 20;

/// Runs `step`, which may refuse with an Error. The steps after it still get their turn.
template <class Error, class Step>
void attempt(const Step& step) try {
  step();
} catch (const Error& error) {
  require(*error.what() != '\0', "a refusal gives its reason");
}

void read_cubin(std::string_view bytes) {
  const Cubin cubin(bytes);
  // The agent trusts the section table, which the driver has checked.
  if (!cubin.sections().empty()) {
    require(abi::find_image_bytes(bytes.data()).parts.at(0).data() == bytes.data(),
            "the agent takes a cubin from its start");
  }
  attempt<ImageError>([&] { cubin.architecture(); });
  attempt<ImageError>([&] { cubin.assembler_options(); });
  attempt<ImageError>([&] {
    for (const std::string& kernel : cubin.kernels()) {
      cubin.code(kernel);
      require(read_cubin_kernel(bytes, kernel).has_value(), "a listed kernel can be read");
    }
  });
  attempt<std::runtime_error>([&] { injector::find_manifests(bytes); });
  for (const std::string& text : cubin.embedded_modules()) {
    require(identify(text) == ImageKind::kPtx, "embedded PTX is PTX");
  }
}

void read_entries(std::string_view input) {
  const std::vector<Fatbin> fatbins = read_image(input);
  if (identify(input) == ImageKind::kFatbin) {
    require(abi::find_image_bytes(input.data()).parts.at(0).size() <= input.size(),
            "the agent finds a fatbin's end");
  }
  for (const Fatbin& fatbin : fatbins) {
    for (const ImageEntry& entry : fatbin.entries) {
      attempt<ImageError>([&] {
        const std::string bytes = entry.contents(kLargestEntry);
        require(bytes.size() <= entry.plain_size, "an entry is no larger than it claims");
        if (entry.kind == EntryKind::kCubin) read_cubin(bytes);
      });
    }
  }
}

/// A table that passes its check must be fit to add up counters by.
void use_manifest(const injector::Manifest& manifest) {
  const probes::Spec spec = injector::spec_of(manifest);
  collector::Totals totals(probe_shapes(spec));
  for (const injector::TwinInfo& twin : manifest.twins) {
    session::check_twin(twin, spec);
    const uint64_t cells = twin.table.cells.host_cells();
    if (cells * sizeof(uint64_t) > kLargestEntry) continue;
    totals.add(twin.table, std::vector<uint64_t>(cells, 1), {});
  }
}

}  // namespace

void image(std::string_view input) {
  if (input.starts_with('{')) {
    attempt<std::runtime_error>([&] { use_manifest(injector::read_manifest(input)); });
  } else {
    attempt<ImageError>([&] { shared_object_name(input); });
    attempt<ImageError>([&] { read_entries(input); });
  }
}

}  // namespace ptxprobe::fuzz
