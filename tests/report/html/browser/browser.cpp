#include "tests/report/html/browser/browser.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "tests/support/process.h"

namespace ptxprobe::test {
namespace {

using nlohmann::json;

constexpr int kPatienceMs = 240'000;

/// In a process group of its own, with `socket` as the two descriptors of the protocol.
pid_t spawn(std::vector<std::string> command, int socket) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int fd : {3, 4}) posix_spawn_file_actions_adddup2(&files, socket, fd);
  for (const int fd : {0, 1, 2})
    posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  errno = posix_spawnp(&pid, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (pid == 0) throw_errno("chromium");
  return pid;
}

}  // namespace

bool Browser::is_installed() { return run({"sh", "-c", "command -v chromium"}).status == 0; }

Browser::Browser() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw_errno("socketpair");
  socket_ = Descriptor(ends[0]);
  // The sandbox does not start as root, nor in most containers. No host name resolves.
  pid_ =
      spawn({"chromium", "--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu",
             "--disable-dev-shm-usage", "--disable-background-networking",
             "--disable-component-update", "--disable-extensions", "--no-first-run",
             "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1280,900",
             "--user-data-dir=" + profile_.path().string(), "about:blank"},
            Descriptor(ends[1]).get());
  try {
    const json target = call("Target.createTarget", {{"url", "about:blank"}}).at("targetId");
    session_ =
        call("Target.attachToTarget", {{"targetId", target}, {"flatten", true}}).at("sessionId");
    for (const char* domain : {"Page", "Runtime", "Log", "Network"}) {
      call(std::string(domain) + ".enable");
    }
  } catch (...) {
    stop();
    throw;
  }
}

Browser::~Browser() { stop(); }

void Browser::stop() const {
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

json Browser::receive() {
  while (unread_.find('\0') == std::string::npos) {
    pollfd waiting{.fd = socket_.get(), .events = POLLIN};
    char buffer[1 << 16];
    const ssize_t count =
        poll(&waiting, 1, kPatienceMs) == 1 ? read(socket_.get(), buffer, sizeof buffer) : 0;
    if (count <= 0) throw std::runtime_error("chromium has ended, or does not answer");
    unread_.append(buffer, count);
  }
  const size_t end = unread_.find('\0');
  json message = json::parse(unread_.substr(0, end));
  unread_.erase(0, end + 1);
  const std::string method = message.value("method", "");
  if (method == "Page.loadEventFired") {
    has_loaded_ = true;
  } else if (method == "Network.requestWillBeSent") {
    requests_.push_back(message["params"]["request"]["url"]);
  } else if (method == "Runtime.exceptionThrown" || method == "Runtime.consoleAPICalled" ||
             method == "Log.entryAdded") {
    problems_.push_back(message["params"].dump());
  } else if (method == "Page.javascriptDialogOpening") {
    throw std::runtime_error("the page opened a dialog");
  }
  return message;
}

json Browser::call(const std::string& method, json params) {
  json request = {{"id", ++last_id_}, {"method", method}, {"params", std::move(params)}};
  if (!session_.empty()) request["sessionId"] = session_;
  const std::string text = request.dump() + '\0';
  if (send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL) != std::ssize(text)) {
    throw_errno("sending to chromium");
  }
  json reply = receive();
  while (reply.value("id", 0) != last_id_) reply = receive();
  if (reply.contains("error")) throw std::runtime_error(method + ": " + reply["error"].dump());
  return reply["result"];
}

json Browser::evaluate(const std::string& expression) {
  const std::string drawn =
      "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))";
  json reply =
      call("Runtime.evaluate", {{"expression", drawn + ".then(() => (" + expression + "))"},
                                {"awaitPromise", true},
                                {"returnByValue", true}});
  if (reply.contains("exceptionDetails")) {
    throw std::runtime_error(expression + ": " + reply["exceptionDetails"].dump());
  }
  return reply["result"]["value"];
}

void Browser::open(const std::string& path) {
  evaluate("0");  // What the last page still had to say comes before the answer.
  problems_.clear();
  requests_.clear();
  has_loaded_ = false;
  call("Page.navigate", {{"url", "file://" + std::filesystem::absolute(path).string()}});
  while (!has_loaded_) receive();
  evaluate("0");
}

}  // namespace ptxprobe::test
