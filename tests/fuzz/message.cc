// Sends messages. The first step's tag says to whom, and the others are a conversation.

#include "absl/log/absl_check.h"
#include "communicator/transport/calls/channel.h"
#include "coordinator/rendezvous.h"
#include "tests/fuzz/conversations.h"
#include "tests/fuzz/lone_server.h"
#include "tests/fuzz/target.h"

namespace parashard {
namespace {

// The tag's low three bits are the variant of the receiver, and the next two its kind.
enum Receiver : uint8_t { kServer = 0, kRendezvous = 16, kChannel = 24 };
constexpr uint8_t kLocal = 1;
constexpr uint8_t kOrdered = 2;

class InlineExecutor final : public Executor {
 public:
  void Post(std::function<void()> task) override { task(); }
  void Stop() override {}
};

absl::Status ToServer(uint8_t variant, const Script& script) {
  LoneServer server(variant);
  ABSL_CHECK_OK(server.Start());
  absl::Status first_error = server.Play(script);
  server.Play({{kRestart}}).IgnoreError();
  return first_error;
}

absl::Status ToRendezvous(uint8_t variant, const Script& script) {
  Wire wire;
  wire.is_local = (variant & kLocal) != 0;
  const auto listener = Listener::Bind(wire.runtime, {"host", 1}).value();
  const Rendezvous host(wire.runtime, "the master", {}, {.size = 2, .noun = "worker"},
                        listener.get(), [] { return std::make_unique<InlineExecutor>(); });
  listener->Start({{proto::Service::Coordinator, host.service()}});
  Callers callers(wire);
  for (const Step& step : script) {
    ActionOf(step) == kWait ? wire.Pass(TicksOf(step)) : callers.Send(step);
    callers.Receive();
  }
  listener->Stop();
  return callers.first_error();
}

absl::Status ToChannel(uint8_t variant, const Script& script) {
  Wire wire;
  wire.is_local = (variant & kLocal) != 0;
  absl::Status first_error;
  std::vector<int> answers(3);
  {
    Channel channel(wire.runtime, "server", {"server", 1},
                    {.is_ordered = (variant & kOrdered) != 0});
    for (int& count : answers) {
      channel.Call(proto::Service::Tables, {.arrays = {Buffer::CopyOf(std::string(2000, 'x'))}},
                   [&](const absl::StatusOr<Message>& reply) {
                     ++count;
                     first_error.Update(reply.status());
                   });
    }
    for (const Step& step : script) {
      ActionOf(step) == kWait ? wire.Pass(TicksOf(step))
                              : wire.Deliver(FramesOf(step), (step.tag & kOtherWay) == 0);
    }
  }
  ABSL_CHECK(answers == std::vector<int>(answers.size(), 1)) << "each call is answered once";
  return first_error;
}

}  // namespace

std::vector<Script> Seeds() {
  std::vector<Script> seeds;
  const auto add = [&](int tag, Script script) {
    script.insert(script.begin(), Step{.tag = static_cast<uint8_t>(tag)});
    seeds.push_back(std::move(script));
  };
  for (int variant = 0; variant < 4; ++variant) {
    for (const Script& script : TableConversations()) add(kServer + variant, script);
    add(kServer + variant, JobConversation());
  }
  add(kRendezvous + kLocal, RendezvousConversation());
  add(kChannel + kLocal, ServersAnswers());
  add(kChannel + kLocal + kOrdered, ServersAnswers());
  return seeds;
}

absl::Status Play(const Script& script) {
  if (script.empty()) return absl::OkStatus();
  const uint8_t variant = script[0].tag % 8;
  const Script conversation(script.begin() + 1, script.end());
  switch (script[0].tag % 32 - variant) {
    case kRendezvous:
      return ToRendezvous(variant, conversation);
    case kChannel:
      return ToChannel(variant, conversation);
    default:
      return ToServer(variant, conversation);
  }
}

}  // namespace parashard
