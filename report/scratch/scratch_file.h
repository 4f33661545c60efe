// Room on disk for results that cannot be written until they are complete.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "support/handles.h"

namespace ptxprobe::report {

/// $TMPDIR, or else /var/tmp, since /tmp is often held in memory; /tmp if that can't be written.
std::string scratch_folder();

/// Says that the scratch file failed, and how to move it.
std::runtime_error scratch_error(std::string_view why);

/// A file in scratch_folder() with no name, so that it goes however the process ends. Every member
/// throws scratch_error().
class ScratchFile {
 public:
  /// `while_named` is given the file's path, for the moment that it has one.
  explicit ScratchFile(const std::function<void(const std::string&)>& while_named = {});

  void append(std::string_view bytes);
  /// Passes all its bytes to `take`, in pieces.
  void read(const std::function<void(std::string_view)>& take) const;

 private:
  Descriptor file_;
};

}  // namespace ptxprobe::report
