#include "runtime/agent/profile/launch_history.h"

#include <gtest/gtest.h>

#include <array>
#include <string>

namespace ptxprobe::agent {
namespace {

constexpr size_t kMostLaunches = 8;
constexpr size_t kSetUp = 4;

/// A letter is a kernel. '!' is one in another stream.
LaunchKey key_of(char letter) {
  static constexpr std::array<char, 128> kPlaces = {};
  return {&kPlaces.at(letter), {}, letter == '!' ? kPlaces.data() : nullptr};
}

LaunchHistory after(const std::string& launches) {
  LaunchHistory history;
  for (const char letter : launches) history.add(key_of(letter));
  return history;
}

/// The capitals are wanted.
LaunchWindow window_after(const std::string& launches) {
  const auto is_wanted = [](const LaunchKey& key) {
    return key.kernel >= key_of('A').kernel && key.kernel <= key_of('Z').kernel;
  };
  return after(launches).cheapest_window(is_wanted, kMostLaunches, kSetUp);
}

size_t start_after(const std::string& launches, const std::string& sought) {
  std::vector<LaunchKey> keys;
  for (const char letter : sought) keys.push_back(key_of(letter));
  return after(launches).next_start(keys);
}

/// Some set-up, three such steps, and the first launch of the next.
std::string looping(const std::string& step) { return "xyz" + step + step + step + step[0]; }

TEST(LaunchHistory, TheWindowIsWhereTheWantedKernelsAreClosest) {
  EXPECT_EQ(window_after(looping("AabcBdefghAiB")), LaunchWindow(12, 2)) << "B, and the next A";
  EXPECT_EQ(window_after(looping("AabcBdefAiBjk")), LaunchWindow(8, 3));
}

TEST(LaunchHistory, AKernelThatIsFartherAwayThanARoundCostsWaitsForItsOwn) {
  EXPECT_EQ(window_after(looping("AabcBdefghijk")), LaunchWindow(0, 5));
  EXPECT_EQ(window_after(looping("AabcdeBfghijk")), LaunchWindow(0, 1));
}

TEST(LaunchHistory, AWindowHasOneStreamAndALimitedLength) {
  EXPECT_EQ(window_after(looping("AB!CDEabcdefgh")), LaunchWindow(3, 3));
  EXPECT_EQ(window_after(looping("ABCDEFGHIJKL")), LaunchWindow(0, kMostLaunches));
}

TEST(LaunchHistory, NothingIsForeseenUntilHalfOfAStepHasComeAgain) {
  EXPECT_EQ(window_after("A"), LaunchWindow());
  EXPECT_EQ(window_after("abAcdefgabA"), LaunchWindow());
  EXPECT_EQ(window_after("abcAdefgabcA"), LaunchWindow(0, 1));
  EXPECT_EQ(start_after("abAcdefgabA", "fg"), 0U);
}

TEST(LaunchHistory, AStepIsNotTakenForOneOfItsLayers) {
  const std::string step = "AbAbAbAbAcd";
  EXPECT_EQ(start_after(step + step + "AbAbAbA", "Ab"), 0U);
  EXPECT_EQ(start_after(step + step + "AbAbAbAbA", "Ab"), 3U);
  EXPECT_EQ(start_after(step + step + "AbA", "Acd"), 6U);
}

TEST(LaunchHistory, ALongRunIsForeseenFromItsLatestLaunches) {
  EXPECT_EQ(start_after(std::string(100'000, 'a') + looping("AbcAd"), "Ad"), 3U);
  std::string launches;
  for (int step = 0; step < 20'000; ++step) launches += "AbcAd";
  EXPECT_EQ(start_after(launches + 'A', "Ad"), 3U);
}

}  // namespace
}  // namespace ptxprobe::agent
