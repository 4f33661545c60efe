// Decides which of a function's ways to a thread's end get probe code of their own, and how much.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "injector/rewrite/kernel_code.h"

namespace ptxprobe::injector {

class ThreadEnds {
 public:
  /// The statements from a branch or an exit to the thread's end.
  using Path = std::vector<size_t>;

  /// `function` is its index in the slice. `code` must outlive it.
  ThreadEnds(const KernelCode& code, size_t function);

  /// Empty unless probe code must run on the way from `at` to the end. In a kernel with barriers, a
  /// branch to a bare exit gets its own copy of that code. At a shared exit, early lanes would wait
  /// in it for lanes that wait for them at a barrier.
  Path path_from(size_t at) const;
  /// For a guarded exit: a later one whose code for the thread's end will do, and which the other
  /// lanes come straight to. A warp that ends whole needs far less.
  std::optional<size_t> shared_exit(size_t at) const;
  /// Whether a thread that ends that way may have counts in registers.
  bool needs_flush(const Path& path) const;

 private:
  bool ends_thread(size_t at) const;
  /// The first instruction at the destination of a plain branch.
  size_t destination(size_t branch) const;
  void find_last_stretches();
  void find_blocks_after_counts();
  bool have_equal_code(size_t exit, size_t other) const;

  const KernelCode& code_;
  const size_t function_;
  const FunctionView& view_;
  /// By branch or guarded exit: the exit that the lanes which stay come to, if they can't wait or
  /// be joined before that.
  std::map<size_t, size_t> next_exits_;
  std::set<ptxparse::BlockId> after_counts_;
};

}  // namespace ptxprobe::injector
