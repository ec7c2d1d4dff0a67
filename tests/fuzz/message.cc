// Sends messages. The first step's tag says to whom, and the others are a conversation.

#include "absl/log/absl_check.h"
#include "communicator/transport/calls/channel.h"
#include "coordinator/rendezvous_host.h"
#include "tests/fuzz/conversations.h"
#include "tests/fuzz/lone_server.h"
#include "tests/fuzz/target.h"

namespace parashard {
namespace {

// The tag's low three bits are the variety of the receiver, and the next two its kind.
enum Receiver : uint8_t { kServer = 0, kRendezvous = 16, kChannel = 24 };
constexpr uint8_t kLocal = 1;
constexpr uint8_t kOrdered = 2;

absl::Status ToServer(uint8_t variety, const Script& script) {
  LoneServer server(variety);
  ABSL_CHECK_OK(server.Start());
  absl::Status complaint = server.Hear(script);
  server.Hear({{kRestart}}).IgnoreError();
  return complaint;
}

absl::Status ToRendezvous(uint8_t variety, const Script& script) {
  Wire wire;
  wire.is_local = (variety & kLocal) != 0;
  const auto listener = Listener::Bind(wire.runtime, {"host", 1}).value();
  RendezvousHost host(wire.runtime.timeouts, listener->presence(),
                      {.noun = "worker", .size = 2, .is_host = true});
  listener->Start({{proto::Service::Rendezvous, &host}});
  Callers callers(wire);
  for (const Step& step : script) {
    ActionOf(step) == kWait ? wire.Pass(TicksOf(step)) : callers.Send(step);
    callers.Receive();
  }
  listener->Stop();
  return callers.complaint();
}

absl::Status ToChannel(uint8_t variety, const Script& script) {
  Wire wire;
  wire.is_local = (variety & kLocal) != 0;
  absl::Status complaint;
  std::vector<int> answers(3);
  {
    Channel channel(wire.runtime, "server", {"server", 1},
                    {.is_ordered = (variety & kOrdered) != 0});
    for (int& count : answers) {
      channel.Call(proto::Service::Tables, {.arrays = {Buffer::CopyOf(std::string(2000, 'x'))}},
                   [&](const absl::StatusOr<Message>& reply) {
                     ++count;
                     complaint.Update(reply.status());
                   });
    }
    for (const Step& step : script) {
      ActionOf(step) == kWait ? wire.Pass(TicksOf(step))
                              : wire.Deliver(FramesOf(step), (step.tag & kOtherWay) == 0);
    }
  }
  ABSL_CHECK(answers == std::vector<int>(answers.size(), 1)) << "each call is answered once";
  return complaint;
}

}  // namespace

std::vector<Script> Seeds() {
  std::vector<Script> seeds;
  const auto add = [&](int tag, Script script) {
    script.insert(script.begin(), Step{.tag = static_cast<uint8_t>(tag)});
    seeds.push_back(std::move(script));
  };
  for (int variety = 0; variety < 4; ++variety) {
    for (const Script& script : TableConversations()) add(kServer + variety, script);
    add(kServer + variety, StoreConversation());
  }
  add(kRendezvous + kLocal, RendezvousConversation());
  add(kChannel + kLocal, ServersAnswers());
  add(kChannel + kLocal + kOrdered, ServersAnswers());
  return seeds;
}

absl::Status Play(const Script& script) {
  if (script.empty()) return absl::OkStatus();
  const uint8_t variety = script[0].tag % 8;
  const Script conversation(script.begin() + 1, script.end());
  switch (script[0].tag % 32 - variety) {
    case kRendezvous:
      return ToRendezvous(variety, conversation);
    case kChannel:
      return ToChannel(variety, conversation);
    default:
      return ToServer(variety, conversation);
  }
}

}  // namespace parashard
