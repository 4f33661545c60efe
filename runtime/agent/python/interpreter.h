// Runs frameworks.py in a Python program, once that has begun to import a framework. It needs no
// variable in the environment and no file on Python's path, and works with any CPython from 3.9 on.
#pragma once

namespace ptxprobe::agent {

/// For the moment when Python looks up an extension module's entry point, and so holds its lock.
void on_python_extension() noexcept;

/// Whether an autotuner is timing the launches of the calling thread.
bool is_autotuning();

}  // namespace ptxprobe::agent
