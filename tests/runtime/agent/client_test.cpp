// The agent's end of the connection, against a ptxprobe that the test plays.
#include "runtime/agent/client.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <thread>

namespace ptxprobe::agent {
namespace {

using abi::Outcome;

class ClientTest : public testing::Test {
 protected:
  void SetUp() override {
    const std::string name = "ptxprobe-session-test-" + std::to_string(getpid());
    const Descriptor listener = abi::listen_on(name);
    auto connecting = std::async([&] { client.emplace(name); });
    peer.emplace(Descriptor(accept(listener.get(), nullptr, nullptr)), [] { return true; });
    abi::Packet hello = peer->receive().value();
    EXPECT_EQ(abi::from_bytes<abi::Hello>(hello.payload).pid, getpid());
    memory = std::move(hello.attached);
    header = Mapping(memory.get(), 0, sizeof(abi::SessionHeader));
    reply(abi::AgentSettings{.ring_bytes = 2048});
    connecting.get();
  }
  template <class Reply>
  void reply(Reply message) {
    peer->send(abi::MessageType::Reply, abi::to_bytes(std::move(message)));
  }
  abi::SessionHeader& shared_header() { return *header.at<abi::SessionHeader>(); }

  std::optional<Client> client;
  std::optional<abi::Socket> peer;
  Descriptor memory;
  Mapping header;
};

TEST_F(ClientTest, SharesSettingsAndRegions) {
  EXPECT_EQ(client->settings().ring_bytes, 2048);
  const Mapping first = client->allocate(8);
  const Mapping second = client->allocate(8);
  EXPECT_GE(first.offset(), sizeof(abi::SessionHeader));
  EXPECT_GE(second.offset(), first.offset() + first.size());
  *second.at<int>() = 42;
  EXPECT_EQ(*Mapping(memory.get(), second.offset(), 8).at<int>(), 42);
}

TEST_F(ClientTest, AnnouncesEachTallyOnce) {
  ++client->tally("k", Outcome::Probed, "");
  ++client->tally("k", Outcome::Probed, "");
  ++client->tally("k", Outcome::NoPtx, "why");
  const auto probed = abi::from_bytes<abi::AddTally>(peer->receive()->payload);
  const auto skipped = abi::from_bytes<abi::AddTally>(peer->receive()->payload);
  EXPECT_EQ(shared_header().tallies[probed.slot], 2);
  EXPECT_EQ(shared_header().tallies[skipped.slot], 1);
  EXPECT_EQ(skipped.detail, "why");
}

TEST_F(ClientTest, KeepsCountingOnceDetached) {
  ++client->tally("old", Outcome::Probed, "");
  peer.reset();
  EXPECT_THROW(client->ask(abi::Select{"new"}), Detached);
  ++client->tally("old", Outcome::Probed, "");
  ++client->tally("new", Outcome::Detached, "");
  EXPECT_EQ(shared_header().tallies[0], 2);
  EXPECT_EQ(shared_header().untallied, 1);
}

TEST_F(ClientTest, GivesUpWhileTheHeartStandsStillAndThenPassesOverTheLateReply) {
  EXPECT_THROW(client->ask(abi::Select{"early"}), Stalled);
  EXPECT_THROW(client->ask(abi::Select{"never sent"}), Stalled);
  client->send(abi::DropImage{7});

  ++shared_header().heartbeat;
  reply(abi::Selection{Outcome::NoSites});
  reply(abi::Selection{Outcome::Probed});
  EXPECT_EQ(client->ask(abi::Select{"late"}).outcome, Outcome::Probed);
  EXPECT_EQ(abi::from_bytes<abi::Select>(peer->receive()->payload).kernel, "early");
  EXPECT_EQ(abi::from_bytes<abi::DropImage>(peer->receive()->payload).image, 7U);
  EXPECT_EQ(abi::from_bytes<abi::Select>(peer->receive()->payload).kernel, "late");
}

TEST_F(ClientTest, WaitsAsLongAsTheHeartBeats) {
  auto answer = std::async([&] { return client->ask(abi::Select{"k"}).outcome; });
  const std::chrono::nanoseconds timeout(abi::kPatienceNs);
  for (int beat = 0; beat < 12; ++beat) {
    std::this_thread::sleep_for(timeout / 10);
    ++shared(shared_header().heartbeat);
  }
  reply(abi::Selection{Outcome::NoSites});
  EXPECT_EQ(answer.get(), Outcome::NoSites);
}

TEST_F(ClientTest, LeavesAloneADescriptorThatIsNowTheProgramsOwn) {
  // The session's is the only socket that is connected and has no name.
  int number = 3;
  for (; number < 256; ++number) {
    sockaddr address{};
    socklen_t own = sizeof address;
    socklen_t other = sizeof address;
    if (getsockname(number, &address, &own) == 0 && getpeername(number, &address, &other) == 0 &&
        own == sizeof(sa_family_t) && other > own) {
      break;
    }
  }
  ASSERT_LT(number, 256);
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  const Descriptor reused(dup2(writer.get(), number));

  EXPECT_THROW(client->send(abi::DropImage{1}), Detached);
  char byte = 0;
  EXPECT_EQ(read(reader.get(), &byte, 1), -1);
  EXPECT_NE(fcntl(reused.get(), F_GETFD), -1);
}

TEST(Client, StartsDetachedIfNobodyListens) {
  Client client("ptxprobe-session-test-absent-" + std::to_string(getpid()));
  EXPECT_THROW(client.ask(abi::Select{"k"}), Detached);
  EXPECT_EQ(&client.tally("k", Outcome::Detached, ""), &client.header().untallied);
}

}  // namespace
}  // namespace ptxprobe::agent
