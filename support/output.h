// Where results go: a file, or one of the standard streams.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/replacement.h"

namespace ptxprobe {

/// `pattern` with %p (`pid`), %h (the host's name), %q{NAME} (an environment variable) and %%
/// replaced. Throws std::runtime_error for any other % and for an unset variable.
std::string expand_file_name(std::string_view pattern, pid_t pid);

/// Stands in for any of stdin, stdout and stderr that is closed, or the next file or socket opened
/// would get its number and the messages meant for it. The program still finds them closed.
std::vector<Descriptor> reserve_standard_streams();

class Output {
 public:
  enum class Mode {
    Stream,   ///< The file grows as it is written, and can be read meanwhile.
    Replace,  ///< An old file stays as it is until close() succeeds.
  };

  /// An empty `path` is stderr and "-" is stdout. Throws std::runtime_error if it can't be opened,
  /// or if another ptxprobe is writing to it. Until begin(), an old file keeps its contents and a
  /// new one is removed again. `content` is for messages.
  explicit Output(const std::string& path, std::string content = "the results",
                  Mode mode = Mode::Stream);
  ~Output();

  /// Throws std::runtime_error if `path` is the same regular file. `what` says what that is.
  void refuse_to_overwrite(const std::string& path, std::string_view what) const;
  /// The first bytes of the file that is there, if it is a regular one.
  std::string old_start() const;

  /// Empties the file, unless it is to be replaced.
  void begin();
  /// Thread-safe; `text` stays in one piece. After a failure, everything is discarded, and it
  /// returns false.
  bool write(std::string_view text);
  /// From now on it is given lines of the text report, and colours them if it is a terminal.
  void allow_colour();
  /// A message for the first failure, or nothing if all was written.
  std::string error();
  /// Returns error().
  std::string close();

  bool is_stderr() const;
  bool is_terminal() const;
  bool shares_a_file_with(const Output& other) const;
  const std::string& name() const { return name_; }

 private:
  void open_file(Mode mode);
  std::string failure(int error) const;

  std::string name_;
  std::string content_;
  Descriptor file_;  ///< Locked. Empty for a standard stream.
  std::optional<Replacement> replacement_;
  int fd_ = -1;  ///< Of the file that has the name.
  bool remove_ = false;
  bool has_colour_ = false;
  std::mutex mutex_;
  int error_ = 0;
};

}  // namespace ptxprobe
