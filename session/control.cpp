#include "session/control.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "runtime/abi/socket.h"
#include "runtime/abi/wire.h"
#include "session/process_status.h"

namespace ptxprobe::session {
namespace {

using abi::MessageType;

constexpr std::string_view kPrefix = "control-of-";
constexpr std::chrono::seconds kLongestStart{5};
constexpr int kMostPolls = 2000 / abi::Socket::kPollMilliseconds;

std::string control_name(const std::string& agent_socket) {
  return std::string(kPrefix) + agent_socket;
}

/// Calls `pass` on each part of `request`, in the order of the wire. A list is as long as it is
/// after its length has been passed.
template <class F>
void pass_parts(ControlRequest& request, F pass) {
  const auto pass_list = [&](auto& list, auto pass_element) {
    uint64_t length = list.size();
    pass(length);
    for (uint64_t i = 0; i < length; ++i) {
      pass_element(i < list.size() ? list[i] : list.emplace_back());
    }
  };
  const auto pass_all = [&](auto&... parts) { (pass(parts), ...); };
  std::string version = PTXPROBE_VERSION;
  pass(version);
  if (version != PTXPROBE_VERSION) {
    throw std::runtime_error("the run's ptxprobe is version " PTXPROBE_VERSION "; use that one");
  }
  SpecText& spec = request.spec;
  pass_all(request.verb, request.probe, request.rate, request.format, spec.paths,
           spec.overrides.sample);
  pass_list(spec.sources, [&](auto& each) { pass_all(each.name, each.text, each.is_inline); });
  pass_list(spec.overrides.params, [&](auto& each) { pass_all(each.first, each.second); });
}

ControlReply reply_to(std::string_view bytes,
                      const std::function<ControlReply(ControlRequest)>& answer) try {
  ControlRequest request;
  pass_parts(request, [&](auto& part) { abi::decode(bytes, part); });
  return answer(std::move(request));
} catch (const std::exception& error) {
  return {false, error_text(error)};
}

/// If `process` is a ptxprobe.
std::string name_in_descriptors(const std::filesystem::path& process) {
  const std::string label = "memfd:" + std::string(kPrefix);
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(process / "fd", unreadable), end; entry != end;
       entry.increment(unreadable)) {
    const std::string target = std::filesystem::read_symlink(entry->path(), unreadable);
    const size_t start = target.find(label);
    if (start > 1) continue;  // Only a slash may come before it.
    const std::string rest = target.substr(start + label.size());
    return control_name(rest.substr(0, rest.find(' ')));
  }
  return {};
}

/// If `process` was started by one, even if its parent has gone since.
std::string name_in_environment(const std::filesystem::path& process) {
  const std::string label = std::string(abi::kSocketVariable) + '=';
  std::ifstream environment(process / "environ");
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry.starts_with(label)) return control_name(entry.substr(label.size()));
  }
  return {};
}

/// Whether `process` is a ptxprobe, which may not have opened its control socket yet.
bool is_named_ptxprobe(const std::filesystem::path& process) {
  std::string name;
  return std::getline(std::ifstream(process / "comm"), name) && name == "ptxprobe";
}

std::filesystem::path folder_of(pid_t pid) { return "/proc/" + std::to_string(pid); }

std::string name_in_family(pid_t pid) {
  for (; pid > 0; pid = parent_of(pid)) {
    for (const auto find : {name_in_descriptors, name_in_environment}) {
      if (std::string name = find(folder_of(pid)); !name.empty()) return name;
    }
  }
  return {};
}

}  // namespace

ControlSocket::ControlSocket(const std::string& agent_socket)
    : listener_(abi::listen_on(control_name(agent_socket))),
      name_file_(memfd_create(control_name(agent_socket).c_str(), MFD_CLOEXEC)) {
  if (!name_file_) throw_errno("memfd_create");
  if (fcntl(listener_.get(), F_SETFL, O_NONBLOCK) != 0) throw_errno("fcntl");
}

void ControlSocket::serve(const std::function<ControlReply(ControlRequest)>& answer) {
  Descriptor caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!caller) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
    throw_errno("accept");
  }
  try {
    if (abi::peer_of(caller).uid != geteuid()) return;
    abi::Socket socket(std::move(caller), [polls = 0]() mutable { return ++polls < kMostPolls; });
    if (const std::optional<abi::Packet> packet = socket.receive()) {
      socket.send(MessageType::Reply, abi::to_bytes(reply_to(packet->payload, answer)));
    }
  } catch (const std::exception&) {
    return;  // The caller has gone or is not ptxprobe. The run goes on.
  }
}

std::string find_control_socket(pid_t pid) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestStart;
  for (;;) {
    if (std::string name = name_in_family(pid); !name.empty()) return name;
    const bool may_be_starting =
        is_named_ptxprobe(folder_of(pid)) && process_status(pid, "Uid", 10) == getuid();
    if (!may_be_starting || std::chrono::steady_clock::now() > deadline) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (!std::filesystem::exists(folder_of(pid))) {
    throw std::runtime_error(fmt::format("there is no process {}", pid));
  }
  throw std::runtime_error(
      fmt::format("process {} is neither a ptxprobe of this user nor one of its programs", pid));
}

ControlReply ask(const std::string& control_socket, const ControlRequest& request) {
  ControlRequest sent = request;
  std::string bytes;
  pass_parts(sent, [&](auto& part) { abi::encode(bytes, part); });
  try {
    abi::Socket socket(abi::connect_to(control_socket), [] { return true; });
    socket.send(MessageType::Hello, bytes);
    const std::optional<abi::Packet> packet = socket.receive();
    if (!packet) throw std::runtime_error("it hung up");
    return abi::from_bytes<ControlReply>(packet->payload);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("that ptxprobe has ended, or is another user's ({})", error.what()));
  }
}

}  // namespace ptxprobe::session
