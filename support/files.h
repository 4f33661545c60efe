// Whole-file input and output, where "-" is stdin or stdout.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ptxprobe {

inline constexpr size_t kMaxFileBytes = size_t{1} << 30;  ///< That read_input() takes.

/// Throws std::system_error, or std::runtime_error if it is too long to hold. Both name the file.
std::string read_input(const std::string& path);

/// The bytes of a file that may be a library. A regular file is mapped, and can have any size.
/// Anything else is read, and throws, as by read_input().
class MappedInput {
 public:
  explicit MappedInput(const std::string& path);
  MappedInput(const MappedInput&) = delete;
  MappedInput& operator=(const MappedInput&) = delete;
  ~MappedInput();

  std::string_view bytes() const { return mapped_.empty() ? read_ : mapped_; }

 private:
  std::string_view mapped_;
  std::string read_;
};

/// `path` as messages name it.
std::string input_name(const std::string& path);

/// Replaces a regular file in one step, so that a failure leaves it as it was. Its permissions and
/// symbolic links to it are kept. Devices and pipes are written to. Throws std::system_error.
void write_output(const std::string& path, std::string_view content);

struct OutputFile {
  std::string path;
  std::string content;
};

/// As write_output, but no file is replaced until the contents of all of them are on the disk.
void write_outputs(const std::vector<OutputFile>& outputs);

/// The folder that holds this program's bin/, lib/ and share/.
std::filesystem::path install_root();
/// The folder of the agent: lib/ptxprobe, or in the wheel libexec/ptxprobe.
std::filesystem::path agent_folder();

}  // namespace ptxprobe
