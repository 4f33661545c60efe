// Comparing what ptxprobe reports with the truth.
#pragma once

#include <gtest/gtest.h>

#include <span>
#include <string>
#include <vector>

#include "tests/oracle/workload.h"

namespace ptxprobe::oracle {

using Kinds = std::vector<std::string>;
/// One line of text per event or row, so that two sets can be compared and a difference be read.
using Lines = std::vector<std::string>;

/// Every attach point that the stand-in logs.
Kinds every_kind();

/// A spec with one probe for each of `kinds`, named after it, that captures all that the log has.
std::string capture_spec(const Kinds& kinds);

/// The events of `kinds`. Global and constant addresses become buffer+offset. Offsets that the
/// compiler is free to move (local ones; on a real GPU shared ones too) count from the lowest seen.
/// A real GPU may reconverge elsewhere than the stand-in, so there masks are left out.
Lines true_events(const Truth& truth, const Kinds& kinds);
/// The same for the results of capture_spec().
Lines reported_events(const Observation& observation, const Workload& workload);

/// The events of each warp execution, in the log's order.
std::vector<std::span<const standin::Event>> warp_executions(const Truth& truth);

/// The event's block, linear in the grid.
uint64_t linear_block(const test::Event& event, const Workload& workload);
/// An integer or Boolean result as 64 bits. Throws for anything else.
uint64_t bits_of(const test::Json& number);

/// These show the first few differences. The order of lines doesn't matter; their number does.
testing::AssertionResult same_lines(Lines expected, Lines actual);
testing::AssertionResult only_lines_of(Lines expected, Lines actual);
testing::AssertionResult same_memory(const std::vector<Memory>& expected,
                                     const std::vector<Memory>& actual);

/// Probes `kinds` and expects the true memory, exactly the true events and a summary that agrees.
void expect_exact_events(const Experiment& experiment, const Kinds& kinds,
                         const std::vector<std::string>& options = {});
/// The same checks, on runs that were already made.
void expect_exact_events(const Truth& truth, const Observation& observation,
                         const Workload& workload, const Kinds& kinds);

/// Each row as its probe, key and values.
std::vector<std::string> rows_of(const Observation& observation);

}  // namespace ptxprobe::oracle
