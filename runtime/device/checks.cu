// The functions that checks call. The injector links those that a twin needs into it.
#include "runtime/device/checks/bounds.cuh"
#include "runtime/device/checks/nan.cuh"
#include "runtime/device/checks/races.cuh"
