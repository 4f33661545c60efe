#include "session/twin_queue.h"

namespace ptxprobe::session {

std::optional<MadeTwin> TwinQueue::poll(const SharedSpec& present,
                                        const std::shared_ptr<SentImage>& image,
                                        const abi::BuildTwin& request) {
  if (std::exchange(spec_, present->number()) != present->number()) jobs_.clear();
  const Key key{request.image, request.kernel, request.device_sm, request.ptx_sm,
                request.registers.limit};
  std::shared_ptr<Job>& job = jobs_[key];
  if (!job) {
    job = std::make_shared<Job>(Job{present, image, request});
    job->made = worker_.add([this, wanted = std::weak_ptr(job)] { return make(wanted.lock()); });
    return std::nullopt;
  }
  if (job->made.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return std::nullopt;
  return jobs_.extract(key).mapped()->made.get();
}

void TwinQueue::forget_image(uint64_t image) {
  std::erase_if(jobs_, [&](const auto& entry) { return entry.second->request.image == image; });
}

MadeTwin TwinQueue::make(const std::shared_ptr<Job>& job) const try {
  const SharedSpec spec = job ? job->spec.lock() : nullptr;
  if (!spec) return {.built = {.code = {abi::Outcome::Assembling}}};  // Nobody will ask for it.
  return maker_.make(spec, *job->image, job->request);
} catch (const std::exception& error) {
  return {.built = {.code = {abi::Outcome::AssemblyFailed, error.what()}}};
}

}  // namespace ptxprobe::session
