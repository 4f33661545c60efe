#include "session/run.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <poll.h>

#include <array>
#include <ranges>

#include "recording/recorder.h"
#include "report/text/run_text.h"
#include "session/checkpoints.h"
#include "session/controller.h"
#include "session/exit_status.h"
#include "session/parent.h"
#include "session/preload.h"
#include "session/process_status.h"
#include "session/profile/profiling.h"
#include "session/program.h"
#include "session/server.h"
#include "session/signal_relay.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::session {
namespace {

constexpr int kNoTimeout = -1;

/// Returns false if the time ran out.
bool await_activity(const Server& server, const SignalRelay& signals, int milliseconds,
                    int other = -1) {
  std::array<pollfd, 4> requests = {{{server.listening_fd(), POLLIN},
                                     {server.wakeup_fd(), POLLIN},
                                     {signals.fd(), POLLIN},
                                     {other, POLLIN}}};
  return poll(requests.data(), requests.size(), milliseconds) != 0;
}

int serve_program(Program& program, Server& server, SignalRelay& signals,
                  collector::Collector& collector) {
  for (;;) {
    server.accept();
    if (server.has_event_to_stop_on()) {
      kill_tree(program.pid());
      server.kill_peers();
    }
    // Signals first: the one that ends the program must not also cut short the wait for the rest.
    if (signals.relay_to(program.pid())) {
      for (const std::string& notice : collector.report_hangs()) print_notice(notice);
    }
    if (const std::optional<int> status = program.status()) return *status;
    await_activity(server, signals, kNoTimeout);
  }
}

void serve_remaining_children(Server& server, SignalRelay& signals) {
  constexpr int kQuietMilliseconds = 2000;
  int timeout = kQuietMilliseconds;
  for (server.accept(); server.open_connections() != 0; server.accept()) {
    if (server.has_event_to_stop_on()) server.kill_peers();
    if (!await_activity(server, signals, timeout)) {
      print_notice(fmt::format("the program has ended; waiting for {} (Ctrl-C stops waiting)",
                               counted(server.open_connections(), "child", "children")));
      timeout = kNoTimeout;
    }
    if (signals.take_stop_request()) return;
  }
}

void serve_parent(const Parent& parent, Server& server, SignalRelay& signals) {
  for (server.accept(); !parent.has_died() && !signals.take_stop_request(); server.accept()) {
    if (server.has_event_to_stop_on()) server.kill_peers();
    const bool is_done = parent.is_done();
    if (is_done && server.open_connections() == 0) return;
    await_activity(server, signals, Parent::kPollMilliseconds, is_done ? -1 : Parent::kInput);
  }
}

/// Throws if `output` is a file that the run or its program may read.
void protect_inputs(const Output& output, const SpecText& spec, const std::string& program,
                    const RunOptions& options) {
  const RuleSet rules = options.rules.value_or(RuleSet());
  for (const probes::SpecSource& source : rules.sources)
    output.refuse_to_overwrite(source.name, "a file of rules");
  for (const probes::SpecSource& source : spec.sources) {
    if (!source.is_inline) output.refuse_to_overwrite(source.name, "a spec");
  }
  output.refuse_to_overwrite(program, "the program");
  output.refuse_to_overwrite("/proc/self/fd/0", "the program's input");
  for (const std::string& word : options.command | std::views::drop(1)) {
    for (const std::string& name : {word, word.substr(word.find('=') + 1)}) {
      output.refuse_to_overwrite(name, "a file that the program is given");
    }
  }
}

int run_or_throw(CompiledSpec spec, const RunOptions& options) {
  const Parent parent;
  const std::string path = options.serves_parent ? "" : find_program(options.command.at(0));
  const ptxparse::Version driver = require_driver();
  const Preload preload;
  Listener listener;
  const std::string socket = listener.name;
  const uint32_t needs = needs_of(options, spec.spec);
  std::optional<Program> program;
  if (!options.serves_parent)
    program.emplace(path, options.command, preload.environment(socket, options, spec.spec));
  const pid_t pid = program ? program->pid() : parent.pid();
  injector::TwinSettings twin_settings = injector::TwinSettings::find(options.assembler, driver);
  twin_settings.ring_bytes = options.ring_bytes;
  if (options.naive) twin_settings.mode.optimisation = injector::Optimisation::None;
  if (options.flight_recorder) twin_settings.mode.delivery = injector::Delivery::Immediate;
  twin_settings.code = options.code;
  twin_settings.allow_ptx_mismatch = options.allow_ptx_mismatch;
  Output output(expand_file_name(options.output, pid), "the results",
                is_streamed(options.format) ? Output::Mode::Stream : Output::Mode::Replace);
  protect_inputs(output, spec.text, path, options);
  SignalRelay signals;

  const std::unique_ptr<Format> format = make_format(options.format, output, options.verbose);
  const std::unique_ptr<Format> last_events = report::make_last_events_on_stderr();
  std::vector<Format*> formats = {format.get()};
  if (!is_streamed(options.format)) formats.push_back(last_events.get());
  std::unique_ptr<recording::TraceRecorder> trace;
  if (!options.trace.empty()) {
    const std::string name = expand_file_name(options.trace, pid);
    output.refuse_to_overwrite(name, "the trace");
    trace = std::make_unique<recording::TraceRecorder>(name, output);
    formats.insert(formats.begin(), trace.get());  // The first gets the events.
    protect_inputs(trace->file(), spec.text, path, options);
  }
  Gatherer gatherer(formats, options.flight_recorder);
  RunNotes notes;
  collector::Collector collector;
  StatusLine status_line = StatusLine::for_assembly();
  Profiling profiling(options, spec.spec, gatherer, notes);
  const Services services{options,   twin_settings, gatherer,  notes,
                          collector, status_line,   profiling, trace.get()};
  if (options.rules) gatherer.set_rules(*options.rules);
  SpecSet specs(services, std::move(spec));
  int program_status = 0;
  bool stopped = false;
  {
    Controller controller(options, specs, listener.name);
    Server server(services, specs, std::move(listener));
    if (program) program->start();
    output.begin();
    std::jthread checkpoints;
    if (trace) {
      trace->begin(options.command);
      checkpoints = start_checkpoints(specs, *trace);
    }
    controller.start();
    if (program) {
      program_status = serve_program(*program, server, signals, collector);
      serve_remaining_children(server, signals);
    } else {
      Parent::invite(socket, needs);
      serve_parent(parent, server, signals);
    }
    stopped = server.has_event_to_stop_on();
  }

  Results results = specs.final_results();
  results.stopped = stopped;
  if (trace) trace->add_losses(results);
  if (program && !output.is_stderr()) report::print_concerns(results, options.verbose);
  gatherer.finish(results);

  const auto [status, errors] =
      exit_status(results, options, program_status, {output.close(), trace ? trace->close() : ""});
  for (const std::string& error : errors) print_notice("error: " + error);
  return status;
}

}  // namespace

int run(CompiledSpec spec, const RunOptions& options) {
  const auto reserved = reserve_standard_streams();
  try {
    return run_or_throw(std::move(spec), options);
  } catch (const StartError& error) {
    print_notice(std::string("error: ") + error.what());
    return error.status();
  } catch (const std::exception& error) {
    print_notice(std::string("error: ") + error.what());
    return kRunFailure;
  }
}

}  // namespace ptxprobe::session
