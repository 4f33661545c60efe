// Precompiled for every test. A file still includes what it uses.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <regex>

#include "cmake/standard_headers.h"
