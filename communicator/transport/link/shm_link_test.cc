#include "communicator/transport/link/shm_link.h"

#include <unistd.h>

#include "common/random.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

class SharedLink : public testing::Test {
 protected:
  // Like a client, the test hears from the server before it sends.
  SharedLink() {
    EXPECT_TRUE(server_->Send({}, nullptr));
    EXPECT_EQ(Received(*client_).size(), 1U);
  }

  static std::vector<Frames> Received(Link& link) {
    std::vector<Frames> messages;
    EXPECT_TRUE(link.Receive(/*is_signaled=*/false,
                             [&](Frames frames) { messages.push_back(std::move(frames)); }));
    return messages;
  }

  proto::LinkOfferT offer_;
  std::unique_ptr<ShmLink> client_ = Must(ShmLink::Create(offer_));
  const std::shared_ptr<SharedMemory> memory_ =
      Must(SharedMemory::Map(Descriptor(dup(offer_.memory))));
  std::unique_ptr<ShmLink> server_ = Must(ShmLink::Accept(getpid(), offer_));
};

TEST_F(SharedLink, ArraysAreSharedButWhatSteersTheReceiverIsCopied) {
  const Buffer bytes = client_->Allocate(10'000);
  std::ranges::fill(bytes.As<char>(), 'a');
  ASSERT_TRUE(client_->Send(Frames{bytes, bytes, bytes.Slice(8, 16)}, nullptr));
  const Frames frames = Received(*server_).at(0);
  std::ranges::fill(bytes.As<char>(), 'b');
  EXPECT_TRUE(frames.at(0).view() == std::string(10'000, 'a'));
  EXPECT_TRUE(frames.at(1).view() == std::string(10'000, 'a'));
  EXPECT_EQ(frames.at(2).view(), std::string(16, 'b'));
}

TEST_F(SharedLink, AFullArenaRefusesMessagesUntilTheReceiverLetsGo) {
  const auto message = [](int fill) {
    return Frames{{}, {}, Buffer::CopyOf(std::string(1 << 20, static_cast<char>(fill)))};
  };
  for (int round = 0; round < 3; ++round) {
    int sent = 0;
    while (client_->Send(message(round + sent), nullptr)) ++sent;
    const std::vector<Frames> held = Received(*server_);
    EXPECT_FALSE(client_->Send(message(0), nullptr));
    ASSERT_EQ(held.size(), 7U);
    for (int i = 0; i < sent; ++i) EXPECT_TRUE(held[i][2].view() == message(round + i)[2].view());
  }
}

TEST_F(SharedLink, AnOfferOfOtherMemoryIsRefused) {
  proto::LinkOfferT offer;
  const auto client = Must(ShmLink::Create(offer));
  ++offer.nonce;
  EXPECT_TRUE(FailsWith(ShmLink::Accept(getpid(), offer), "another link"));
  offer.memory = offer.reply_bell;
  EXPECT_TRUE(FailsWith(ShmLink::Accept(getpid(), offer), "is not of a link"));
}

TEST_F(SharedLink, APeersEndBreaksItButItsLastMessageStaysReadable) {
  ASSERT_TRUE(client_->Send(Frames{{}, {}, Buffer::CopyOf("last")}, nullptr));
  client_.reset();
  Frames last;
  const auto keep = [&](Frames frames) { last = std::move(frames); };
  // The first call takes the signal for the message.
  EXPECT_FALSE(server_->Receive(/*is_signaled=*/true, keep) &&
               server_->Receive(/*is_signaled=*/true, keep));
  server_.reset();
  EXPECT_EQ(last.at(2).view(), "last");
}

TEST_F(SharedLink, SpoiledMemoryGivesOnlyFramesInsideTheArena) {
  SharedQueue& queue = memory_->layout().requests;
  Random random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::span words(reinterpret_cast<uint32_t*>(queue.arena.data()), 16);
    for (uint32_t& word : words) word = random.Next() >> (32 + random.Below(32));
    words[0] %= round % 2 == 0 ? 5 : UINT32_MAX;
    queue.ring[queue.written++ % SharedQueue::kPages] = round % 7 == 0 ? random.Next() : 0;
    refused += server_->Receive(/*is_signaled=*/false,
                                [](const Frames& frames) {
                                  for (const Buffer& frame : frames) {
                                    // Reading the last byte would crash if it were not mapped.
                                    EXPECT_EQ(frame.view().rfind(frame.view()), 0U);
                                    EXPECT_LE(frame.size(), sizeof(SharedQueue::arena));
                                  }
                                })
                   ? 0
                   : 1;
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 2000);
}

}  // namespace
}  // namespace parashard
