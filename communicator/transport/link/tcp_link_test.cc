#include "communicator/transport/link/tcp_link.h"

#include <sys/socket.h>

#include "tests/support/matchers.h"

namespace parashard {
namespace {

using Texts = std::vector<std::string>;

const std::string kKey(Cipher::kKeyBytes, 'k');
const std::string kOtherKey(Cipher::kKeyBytes, 'o');

// A link whose peer is the test, which thus sees and makes its bytes.
class Tapped {
 public:
  explicit Tapped(const LinkKeys& keys) {
    int ends[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    tap_ = Descriptor(ends[0]);
    link_.emplace(Descriptor(ends[1]), /*epoll=*/-1, keys, Seconds(10));
  }

  std::string BytesOf(const Texts& message) {
    Frames frames;
    for (const std::string& text : message) frames.push_back(Buffer::CopyOf(text));
    EXPECT_TRUE(link_->Send(frames, nullptr));
    std::string bytes;
    std::array<char, 1 << 16> chunk;
    for (ssize_t count = 0; (count = recv(tap_.get(), chunk.data(), chunk.size(), 0)) > 0;) {
      bytes.append(chunk.data(), count);
      EXPECT_TRUE(link_->Receive(/*is_signaled=*/true, [](const Frames&) {}));
    }
    return bytes;
  }

  // Returns whether the link is still whole.
  bool Feed(std::string_view bytes) {
    EXPECT_EQ(send(tap_.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
    return link_->Receive(/*is_signaled=*/true, [&](const Frames& frames) {
      Texts& message = received.emplace_back();
      for (const Buffer& frame : frames) {
        message.emplace_back(frame.view());
        EXPECT_EQ(reinterpret_cast<uintptr_t>(frame.data()) % 8, 0U);
      }
    });
  }

  std::vector<Texts> received;

 private:
  Descriptor tap_;
  std::optional<TcpLink> link_;
};

TEST(TcpLink, CarriesMessagesWholeHoweverTheStreamIsCut) {
  const std::vector<Texts> messages = {{},
                                       {""},
                                       {"one", "", std::string(5001, 'x')},
                                       {"8 bytes."},
                                       {std::string(1 << 20, 'y'), "z", std::string(200'001, 'w')}};
  for (const LinkKeys& keys : {LinkKeys(), LinkKeys{kKey, kKey}}) {
    Tapped sender(keys);
    std::string stream;
    for (const Texts& message : messages) stream += sender.BytesOf(message);
    for (const size_t piece : {7, 4096, 100'000}) {
      Tapped receiver(keys);
      for (size_t first = 0; first < stream.size(); first += piece) {
        ASSERT_TRUE(receiver.Feed(std::string_view(stream).substr(first, piece)));
      }
      EXPECT_TRUE(receiver.received == messages) << piece;
    }
  }
}

class Sealed : public testing::Test {
 protected:
  const Texts message_ = {"envelope", "a secret message that needs padding"};
  Tapped sender_{{kKey, kOtherKey}};
  const std::string first_ = sender_.BytesOf(message_);
  const std::string second_ = sender_.BytesOf(message_);
  Tapped receiver_{{kOtherKey, kKey}};
};

TEST_F(Sealed, TheWireShowsNothing) {
  EXPECT_THAT(first_, testing::Not(testing::HasSubstr("secret")));
  EXPECT_NE(first_, second_);
  EXPECT_TRUE(receiver_.Feed(first_ + second_));
  EXPECT_THAT(receiver_.received, testing::ElementsAre(message_, message_));
}

TEST_F(Sealed, AnyChangedByteIsRefused) {
  for (size_t i = 0; i < first_.size(); ++i) {
    std::string changed = first_;
    changed[i] ^= 1;
    Tapped receiver({kOtherKey, kKey});
    EXPECT_FALSE(receiver.Feed(changed)) << i;
    EXPECT_THAT(receiver.received, testing::IsEmpty());
  }
}

TEST_F(Sealed, AReplayIsRefused) {
  EXPECT_FALSE(receiver_.Feed(first_ + first_));
  EXPECT_THAT(receiver_.received, testing::ElementsAre(message_));
}

TEST_F(Sealed, AMessageOutOfOrderIsRefused) {
  EXPECT_FALSE(receiver_.Feed(second_ + first_));
  EXPECT_THAT(receiver_.received, testing::IsEmpty());
}

TEST_F(Sealed, AMessageReflectedToItsSenderIsRefused) {
  EXPECT_FALSE(sender_.Feed(first_));
  EXPECT_THAT(sender_.received, testing::IsEmpty());
}

}  // namespace
}  // namespace parashard
