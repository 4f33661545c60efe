// Keeps the hooks in reach of libraries that are opened with RTLD_DEEPBIND.
//
// Such a library searches its own dependencies before the preloaded ones, so it would bind to the
// driver's functions and to the C library's dlsym. Before it is opened, the driver's own symbol
// table is made to name the hooks. Then every way of looking a function up leads to its hook.
#pragma once

namespace ptxprobe::agent {

/// Loads the driver if need be. Returns false if some of its symbols could not be redirected.
bool redirect_driver_symbols();

bool are_driver_symbols_redirected();

/// The driver's own function, even if its symbol has been redirected. Null if there is none.
void* driver_function(void* library, const char* symbol);

}  // namespace ptxprobe::agent
