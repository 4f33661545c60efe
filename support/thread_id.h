#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace ptxprobe {

/// gettid(), which glibc has only from 2.30 on.
inline uint32_t kernel_thread_id() { return static_cast<uint32_t>(syscall(SYS_gettid)); }

}  // namespace ptxprobe
