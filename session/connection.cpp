#include "session/connection.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <unistd.h>

#include <stdexcept>
#include <system_error>

#include "injector/kernel_names.h"
#include "injector/service/disk_cache.h"
#include "runtime/abi/wire.h"
#include "runtime/collector/drain.h"
#include "session/profile/profiling.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::session {
namespace {

using abi::from_bytes;
using abi::MessageType;
using abi::Outcome;

std::string origin_of(const injector::BuiltTwin& built) {
  if (built.code.is_own_twin) return "embedded in its module";
  const std::string use = built.registers == 0 ? "assembled by the driver"
                                               : fmt::format("{} registers, {} bytes of spills",
                                                             built.registers, built.spill_bytes);
  return use + (built.from_cache ? ", from the cache" : "");
}

void print_twin(const injector::BuiltTwin& built, const abi::RegisterBudget& budget) {
  print_notice(fmt::format("{}: {}, {} (unprobed: {} registers; at most {})", built.table.kernel,
                           counted(built.table.sites.size(), "site"), origin_of(built),
                           budget.original, budget.limit));
}

std::string framework_key(const std::string& key) {
  return injector::Digest().add("framework").add(key).hex();
}

/// The other sinks take a lock for each record, so more threads would only fight over it.
uint32_t drain_threads(const RunOptions& options) {
  const bool scales = !options.trace.empty() || is_streamed(options.format);
  return scales && !options.flight_recorder ? collector::default_drain_threads() : 1;
}

}  // namespace

Connection::Connection(Services services, SpecSet& specs, Descriptor socket,
                       const std::stop_token& stop, std::function<void()> end_program)
    : services_(services),
      specs_(specs),
      maker_(services, specs),
      stop_(stop),
      end_program_(std::move(end_program)),
      peer_(abi::peer_of(socket)),
      socket_(std::move(socket), [stop] { return !stop.stop_requested(); }),
      stacks_(services.gatherer.stacks()) {}

void Connection::serve() {
  std::string trouble = "it was still running when ptxprobe was told to stop";
  try {
    while (!stop_.stop_requested()) {
      std::optional<abi::Packet> packet = socket_.receive();
      if (!packet) {
        trouble.clear();
        break;
      }
      if (process_) {
        handle(*packet);
      } else {
        handle_hello(std::move(*packet));
      }
    }
  } catch (const std::exception& error) {
    if (!stop_.stop_requested()) trouble = std::string("contact was lost: ") + error.what();
  }
  if (!trouble.empty()) services_.collector.add_gap(fmt::format("process {}: {}", pid_, trouble));
  socket_.descriptor() = Descriptor();
  queue_.reset();
  images_.clear();
}

void Connection::finish() {
  if (host_reader_) host_reader_->finish();
  host_reader_.reset();
  if (profile_) profile_->finish();
  profile_.reset();
  if (process_) process_->finish();
  process_.reset();
}

template <class T>
void Connection::reply(T message) {
  try {
    socket_.send(MessageType::Reply, abi::to_bytes(std::move(message)));
  } catch (const std::system_error& error) {
    // A process may end while it waits. What it sent before that is still to be read.
    if (error.code() != std::errc::broken_pipe && error.code() != std::errc::connection_reset) {
      throw;
    }
  }
}

void Connection::handle_hello(abi::Packet packet) {
  if (packet.type != MessageType::Hello) throw std::runtime_error("the agent did not say hello");
  const auto hello = from_bytes<abi::Hello>(packet.payload);
  pid_ = hello.pid;
  services_.notes.note_contact();
  if (hello.version != abi::kProtocolVersion) {
    throw std::runtime_error("its agent is from another version of ptxprobe");
  }
  const RunOptions& options = services_.options;
  const bool has_host_log = options.host_trace || !options.phases.empty() || !options.trace.empty();
  if (has_host_log) memory_ = Descriptor(fcntl(packet.attached.get(), F_DUPFD_CLOEXEC, 0));
  process_.emplace(services_.collector, pid_, std::move(packet.attached));
  profile_.emplace(services_, pid_, stacks_);
  reply(abi::AgentSettings{options.filter, options.ring_bytes, options.overflow,
                           options.stop_on_event, options.max_overhead, options.flight_recorder,
                           options.phases, has_host_log, services_.profiling.settings});
}

void Connection::handle(const abi::Packet& packet) {
  const std::string_view payload = packet.payload;
  switch (packet.type) {
    case MessageType::Select: return reply(select(from_bytes<abi::Select>(payload)));
    case MessageType::AddImage: {
      auto added = from_bytes<abi::AddImage>(payload);
      std::shared_ptr<SentImage>& image = images_[added.image];
      image = std::make_shared<SentImage>(std::move(added), peer_.pid);
      return;
    }
    case MessageType::DropImage: {
      const uint64_t image = from_bytes<abi::DropImage>(payload).image;
      images_.erase(image);
      if (queue_) queue_->forget_image(image);
      return;
    }
    case MessageType::BuildTwin: return reply(build(from_bytes<abi::BuildTwin>(payload)));
    case MessageType::DropTwin: {
      const auto dropped = from_bytes<abi::DropTwin>(payload);
      disturbances_.erase(dropped.twin);
      fused_.erase(dropped.twin);
      return process_->drop(dropped);
    }
    case MessageType::AddFootprints: return note(from_bytes<abi::AddFootprints>(payload));
    case MessageType::AddCounters: return process_->add(from_bytes<abi::AddCounters>(payload));
    case MessageType::AddRings:
      process_->add(from_bytes<abi::AddRings>(payload), drain_threads(services_.options));
      return reply(abi::Done{});
    case MessageType::AddTally: return process_->add(from_bytes<abi::AddTally>(payload));
    case MessageType::AddHostLog:
      if (!memory_) break;
      host_reader_.emplace(services_, pid_, stacks_, std::exchange(memory_, Descriptor()),
                           from_bytes<abi::AddHostLog>(payload));
      return;
    case MessageType::ReadHostLog:
      if (!host_reader_) break;
      host_reader_->catch_up();
      return reply(abi::Done{});
    case MessageType::AddPhase:
      process_->add(from_bytes<abi::AddPhase>(payload));
      return reply(abi::Done{});
    case MessageType::AddStack: return stacks_.add(from_bytes<abi::AddStack>(payload));
    case MessageType::DescribeStack:
      return reply(
          abi::StackTexts::of(stacks_.find(from_bytes<abi::DescribeStack>(payload).number)));
    case MessageType::SplitTwin: {
      const auto split = from_bytes<abi::SplitTwin>(payload);
      return reply(abi::Emitters{
          process_->split(split, stacks_.attribute(split.stack, fused_[split.twin]))});
    }
    case MessageType::AddCompiled: return add(from_bytes<abi::AddCompiled>(payload));
    case MessageType::AddPlace: {
      const auto added = from_bytes<abi::AddPlace>(payload);
      return process_->places().add(
          added.number,
          {added.kind, injector::kernel_names(added.name).short_name, stacks_.find(added.stack)});
    }
    case MessageType::AddFlow: return process_->places().add(from_bytes<abi::AddFlow>(payload));
    case MessageType::LongLaunches:
      for (const std::string& notice : process_->add(from_bytes<abi::LongLaunches>(payload)))
        print_notice(notice);
      return;
    case MessageType::Warn: {
      auto warning = from_bytes<abi::Warn>(payload);
      return warning.is_gap ? services_.collector.add_gap(std::move(warning.text))
                            : services_.notes.warn(std::move(warning.text));
    }
    case MessageType::ReadCache: {
      const std::string key = framework_key(from_bytes<abi::ReadCache>(payload).key);
      return reply(abi::CacheEntry{framework_cache().get(key).value_or("")});
    }
    case MessageType::WriteCache: {
      const auto entry = from_bytes<abi::WriteCache>(payload);
      return framework_cache().put(framework_key(entry.key), entry.bytes);
    }
    case MessageType::AddDevice: return profile_->add(from_bytes<abi::AddDevice>(payload));
    case MessageType::AddKernel: {
      const auto added = from_bytes<abi::AddKernel>(payload);
      return profile_->add(added,
                           images_.contains(added.image) ? images_.at(added.image) : nullptr);
    }
    case MessageType::AddReadings: return profile_->add(from_bytes<abi::AddReadings>(payload));
    case MessageType::AddStalls: return profile_->add(from_bytes<abi::AddStalls>(payload));
    case MessageType::Review:
      if (host_reader_) host_reader_->catch_up();
      return reply(profile_->review(from_bytes<abi::Review>(payload)));
    case MessageType::Stop:
      if (!services_.options.stop_on_event) break;
      return end_program_();
    case MessageType::Hello:
    case MessageType::Reply: break;
  }
  throw std::runtime_error("the agent sent an unexpected message");
}

injector::DiskCache Connection::framework_cache() const {
  return peer_.uid == geteuid() ? services_.twin_settings.cache : injector::DiskCache();
}

abi::Selection Connection::select(const abi::Select& request) {
  std::optional<abi::StackTexts> stack;
  if (request.stack) stack = abi::StackTexts::of(stacks_.find(*request.stack));
  return maker_.select(request, stack, peer_.pid);
}

void Connection::add(const abi::AddCompiled& added) try {
  stacks_.add(added);
} catch (const std::exception& error) {
  services_.notes.warn(
      fmt::format("some fused kernels lack the lines that they came from: {}", error.what()));
}

void Connection::note(const abi::AddFootprints& added) {
  Disturbance disturbance = disturbances_.at(added.twin);
  disturbance.footprints = added.footprints;
  if (services_.options.verbose) print_notice(disturbance.text());
  // A profile probes few launches, and does not time them.
  if (auto warning = disturbance.warning(); warning && !services_.options.rules)
    services_.notes.warn(std::move(*warning));
  services_.notes.note(std::move(disturbance));
}

std::optional<MadeTwin> Connection::make(const SharedSpec& present, const abi::BuildTwin& request) {
  const auto image = images_.find(request.image);
  if (image == images_.end()) throw std::runtime_error("the agent named an unknown module");
  if (request.waits) return maker_.make(present, *image->second, request);
  if (!queue_) queue_.emplace(maker_);
  return queue_->poll(present, image->second, request);
}

abi::TwinCode Connection::build(const abi::BuildTwin& request) {
  const SharedSpec present = specs_.present();
  if (!present) return {.outcome = Outcome::NotSelected};
  std::optional<MadeTwin> made = make(present, request);
  if (!made) return {.outcome = Outcome::Assembling};
  injector::BuiltTwin& built = made->built;
  for (std::string& warning : built.warnings) services_.notes.warn(std::move(warning));
  for (const std::string& gap : built.gaps) {
    services_.collector.add_gap(injector::kernel_names(request.kernel).short_name + ": " + gap);
  }

  abi::TwinCode& code = built.code;
  if (services_.options.flight_recorder && code.is_own_twin && code.emits_events) {
    services_.notes.warn(
        "probes from `ptxprobe rewrite` publish their events early under --flight-recorder, but a "
        "fault can still lose some, and their last events are not shown");
  }
  if (code.outcome == Outcome::Probed) {
    const SharedSpec spec(made->spec);  // `present` or an embedded one, so it is alive.
    if (services_.options.verbose) print_twin(built, request.registers);
    spec->matches().add_sites(request.kernel, built.table);
    const auto fused = stacks_.claim(request.kernel, request.image);
    Disturbance disturbance{built.table.kernel, spec->number(), built.spills()};
    const auto numbers = process_->add_twin(std::move(built.table), {spec, &spec->ledger()},
                                            stacks_.attribute(0, fused));
    fused_[numbers.twin] = fused;
    disturbances_.emplace(numbers.twin, std::move(disturbance));
    code.twin = numbers.twin;
    code.first_emitter = numbers.first_emitter;
    code.spec = spec->number();
  }
  return std::move(code);
}

}  // namespace ptxprobe::session
