// --watch, with the ways in which files get saved.
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/session/live_fixture.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

using Watch = LiveFixture;

/// Long enough for a reload that should not happen.
void give_it_time() { std::this_thread::sleep_for(std::chrono::milliseconds(300)); }

TEST_F(Watch, ABadEmptyOrMissingSpecIsReportedAndTheOldOneStays) {
  LiveRun live = start({"--watch", "--spec", stores_});
  dir_.write("stores.yaml", "probes:\n  - at: lod\n");
  live.await_errors(stores_ + ":2:9: error:");
  live.step("launch 1");
  dir_.write("stores.yaml", "");
  live.await_errors(stores_ + ":1:1: error: the spec is empty");
  live.step("launch 1");
  fs::remove(stores_);
  live.await_errors("can't read the spec");
  live.step("launch 1");
  dir_.write("stores.yaml", kStoreSpec);  // Unchanged, and so no reload.
  give_it_time();
  live.step("launch 1");
  dir_.write("stores.yaml", kLoadSpec);
  live.await_errors("loaded spec 2");
  live.step("launch 1");
  live.finish();
  EXPECT_EQ(live.total(1), 4 * kLiveStores);
  EXPECT_EQ(live.total(2), kLiveLoads);
}

TEST_F(Watch, AFileIsNotReadWhileItIsBeingWrittenEvenIfItMakesSense) {
  LiveRun live = start({"--watch", "--spec", stores_});
  const std::string text = kLoadSpec;
  const size_t second_probe = text.rfind("  - ");
  std::ofstream file(stores_);
  file << text.substr(0, second_probe) << std::flush;
  give_it_time();
  file << text.substr(second_probe);
  file.close();
  live.await_errors("loaded");
  EXPECT_EQ(live.errors(), "ptxprobe: loaded spec 2: 2 probes\n");
}

TEST_F(Watch, FollowsLinksToFilesAndFolders) {
  for (const char* folder : {"one", "two"}) fs::create_directory(dir_.file(folder));
  dir_.write("one/spec.yaml", kStoreSpec);
  dir_.write("two/spec.yaml", kStoreSpec);
  fs::create_symlink("one", dir_.file("data"));
  fs::create_symlink("data/spec.yaml", dir_.file("link.yaml"));
  LiveRun live = start({"--watch", "--spec", dir_.file("link.yaml")});
  dir_.write("one/spec.yaml", kLoadSpec);
  live.await_errors("loaded spec 2");
  fs::create_symlink(dir_.file("two"), dir_.file("new"));
  fs::rename(dir_.file("new"), dir_.file("data"));
  live.await_errors("loaded spec 3");
  fs::rename(loads_, dir_.file("two/spec.yaml"));
  live.await_errors("loaded spec 4");
  live.step("launch 1");
  live.finish();
  EXPECT_EQ(live.total(4), kLiveLoads);
}

TEST_F(Watch, KeepsTheOtherSourcesAndStaysOff) {
  LiveRun live =
      start({"--watch", "--spec", stores_, "-e", "{name: x, at: load}", "--sample", "3"});
  live.ctl({"off"});
  dir_.write("stores.yaml", kLoadSpec);
  live.await_errors("loaded spec 2: 3 probes");
  const Json status = live.status();
  EXPECT_EQ(status["on"], false);
  EXPECT_EQ(status["probes"].back()["sample"], 3);
}

TEST_F(Watch, MovesOnToTheFileThatCtlLoads) {
  LiveRun live = start({"--watch", "--spec", stores_});
  live.ctl({"load", loads_});
  dir_.write("stores.yaml", "nonsense");
  dir_.write("loads.yaml", kStoreSpec);
  live.await_errors("loaded spec 3");
  EXPECT_THAT(live.errors(), testing::Not(HasSubstr("error")));
}

}  // namespace
}  // namespace ptxprobe::test
