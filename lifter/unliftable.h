// How the lifter declines a kernel.
#pragma once

#include <stdexcept>

namespace ptxprobe::lifter {

/// The kernel has something whose meaning in PTX is not known for sure. what() names it.
class Unliftable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ptxprobe::lifter
