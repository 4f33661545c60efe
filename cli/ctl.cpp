// `ptxprobe ctl`: one request to a ptxprobe that is running.
#include "cli/commands.h"
#include "support/files.h"
#include "support/terminal.h"

namespace ptxprobe::cli {

int execute(const CtlCommand& command) {
  const std::string socket = session::find_control_socket(command.pid);
  session::ControlRequest request = command.request;
  request.spec = read_specs(command.specs);  // Here, where the paths mean what the caller meant.
  const session::ControlReply reply = session::ask(socket, request);
  if (!reply.succeeded) {
    print_lines(reply.text);
    return kBadInput;
  }
  write_output("-", reply.text);
  return 0;
}

}  // namespace ptxprobe::cli
