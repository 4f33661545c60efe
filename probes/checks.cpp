#include "probes/checks.h"

namespace ptxprobe::probes {
namespace {

constexpr std::string_view kText = R"("")";
constexpr std::string_view kNumber = "0";

// docs/checks.md says what the columns hold. runtime/collector/checks fills them.
// clang-format off
constexpr CheckColumn kNanKeys[] = {{"opcode", "opcode"}, {"made", kText}, {"cause", kText}};
constexpr CheckColumn kNanDetails[] = {
    {"what", kText}, {"inputs", kText}, {"launch", kNumber}, {"block", kNumber}, {"thread", kNumber}};
constexpr CheckColumn kNanAggregates[] = {
    {"times", "count()"}, {"first_time", "min(time)"}, {"from_finite", "sum(0)"}, {"nan_time", "min(time)"}};

constexpr CheckColumn kBoundsKeys[] = {{"access", "access"}, {"space", kText}, {"fault", kText}};
constexpr CheckColumn kBoundsDetails[] = {
    {"what", kText}, {"argument", kNumber}, {"distance", kNumber}, {"launch", kNumber},
    {"block", kNumber}, {"thread", kNumber}};
constexpr CheckColumn kBoundsAggregates[] = {
    {"accesses", "count()"}, {"first_time", "min(time)"}, {"lowest", "min(addr)"}};

constexpr CheckColumn kRaceKeys[] = {{"other_file", kText}, {"other_line", kNumber}, {"other_access", kText}};
constexpr CheckColumn kRaceDetails[] = {
    {"what", kText}, {"other_location", kText}, {"offset", kNumber}, {"launch", kNumber}, {"block", kNumber}};
constexpr CheckColumn kRaceAggregates[] = {{"accesses", "count()"}, {"first_time", "min(time)"}};

constexpr CheckColumn kHangKeys[] = {{"waits_at", kText}};
constexpr CheckColumn kHangDetails[] = {{"what", kText}, {"launch", kNumber}};
constexpr CheckColumn kHangAggregates[] = {
    {"launches", "count()"}, {"first_launch", "min(launch)"}, {"warps", "max(0)"}, {"seconds", "max(0.0)"}};

constexpr CheckInfo kChecks[] = {
    {Check::Nan, "nan", "The origins of the NaNs and Infs that leave a kernel", kNanKeys, kNanDetails, kNanAggregates},
    {Check::Bounds, "out-of-bounds", "Accesses outside the buffer that their pointer came from", kBoundsKeys, kBoundsDetails, kBoundsAggregates},
    {Check::Races, "races", "Accesses of two warps to shared memory, one a write, that nothing orders", kRaceKeys, kRaceDetails, kRaceAggregates},
    {Check::Hang, "hang", "Where the warps of a launch that makes no progress are", kHangKeys, kHangDetails, kHangAggregates},
};
// clang-format on

}  // namespace

std::span<const CheckInfo> checks() { return kChecks; }
const CheckInfo& info(Check check) { return kChecks[static_cast<size_t>(check)]; }

}  // namespace ptxprobe::probes
