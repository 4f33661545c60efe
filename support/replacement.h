// Replacing a file in one step, so that a failure or an interruption leaves it as it was.
#pragma once

#include <filesystem>
#include <optional>

#include "support/handles.h"

namespace ptxprobe {

/// The regular file, existing or not, that `path` leads to. Nothing for any other kind of file, and
/// for an open descriptor such as /dev/stdout, whose owner would not see a replacement.
std::optional<std::filesystem::path> replaceable_file(std::filesystem::path path);

/// A new file beside `target`, with its permissions, that goes away unless it takes the target's
/// place. Where the file system allows, it has no name until then, so even SIGKILL leaves nothing.
/// Members throw std::system_error.
class Replacement {
 public:
  explicit Replacement(std::filesystem::path target);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  int fd() const { return file_.get(); }

  /// Ends the writing. Network file systems report a full disk only here.
  void close();
  /// Follows close().
  void commit();

 private:
  /// Calls `create` with one name after another, until it gives something but EEXIST.
  template <class Create>
  void take_a_name(const Create& create);

  std::filesystem::path target_;
  std::filesystem::path path_;  ///< Empty while it has no name of its own.
  Descriptor file_;
};

}  // namespace ptxprobe
