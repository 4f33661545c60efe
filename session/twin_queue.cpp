#include "session/twin_queue.h"

#include "support/subprocess.h"

namespace ptxprobe::session {

TwinQueue::TwinQueue(const TwinMaker& maker)
    : maker_(maker), worker_([this](const std::stop_token& stop) { work(stop); }) {}

std::optional<MadeTwin> TwinQueue::poll(const SharedSpec& present,
                                        const std::shared_ptr<SentImage>& image,
                                        const abi::BuildTwin& request) {
  if (std::exchange(spec_, present->number()) != present->number()) jobs_.clear();
  const Key key{request.image, request.kernel, request.device_sm, request.ptx_sm,
                request.registers.limit};
  std::shared_ptr<Job>& job = jobs_[key];
  const std::lock_guard lock(mutex_);
  if (!job) {
    job = std::make_shared<Job>(Job{present, image, request});
    waiting_.push_back(job);
    has_work_.notify_one();
  }
  std::optional<MadeTwin> made = std::move(job->made);
  if (made) jobs_.erase(key);
  return made;
}

void TwinQueue::forget_image(uint64_t image) {
  std::erase_if(jobs_, [&](const auto& entry) { return entry.second->request.image == image; });
}

void TwinQueue::work(const std::stop_token& stop) {
  const ToolPatience patience([&] { return !stop.stop_requested(); });
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    const std::shared_ptr<Job> job = waiting_.front().lock();
    waiting_.pop_front();
    if (!job) continue;
    lock.unlock();
    MadeTwin made = make(*job);
    lock.lock();
    job->made = std::move(made);
  }
}

MadeTwin TwinQueue::make(const Job& job) const try {
  const SharedSpec spec = job.spec.lock();
  if (!spec) return {.built = {.code = {abi::Outcome::Assembling}}};  // Nobody will ask for it.
  return maker_.make(spec, *job.image, job.request);
} catch (const std::exception& error) {
  return {.built = {.code = {abi::Outcome::AssemblyFailed, error.what()}}};
}

}  // namespace ptxprobe::session
