// Where a kernel's instructions came from, for the samples of its stalls.
#include <ranges>

#include "injector/service/loaded_image.h"
#include "injector/service/twin_service.h"
#include "ptxparse/cubin_kernel.h"
#include "ptxparse/source_map.h"

namespace ptxprobe::injector {

std::map<uint32_t, abi::InlineChain> TwinService::machine_lines(LoadedImage& image,
                                                                const std::string& kernel,
                                                                uint32_t device_sm) try {
  const std::optional<ptxparse::ImageEntry> cubin =
      image.is_closed(kernel) ? std::nullopt : image.machine_code_of(kernel, device_sm);
  if (!cubin) return {};
  const std::string bytes = cubin->contents();
  const std::optional<ptxparse::CubinKernel> code = ptxparse::read_cubin_kernel(bytes, kernel);
  if (!code) return {};
  std::map<uint32_t, abi::InlineChain> chains;
  for (const auto& [offset, points] : code->lines) {
    abi::InlineChain& chain = chains[offset];
    for (const ptxparse::SourcePoint& point : std::views::reverse(points)) {
      const std::string file = ptxparse::unescape_path(code->files.at(point.file));
      chain.frames.push_back({file, point.line, "", !ptxparse::is_library_path(file), true});
    }
  }
  return chains;
} catch (const ptxparse::ImageError&) {
  return {};
}

}  // namespace ptxprobe::injector
