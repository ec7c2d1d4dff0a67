#pragma once

#include <vector>

#include "tests/fuzz/script.h"

// Scripts of messages that succeed, and between them use every operation.
namespace parashard {

// The low three bits of a step's tag. All other values are as kInSession.
enum Action : uint8_t {
  // The frames are a message. A request for tables gets its client's session and next number.
  kInSession,
  kOwnSequence,  // It gets only the session.
  kVerbatim,
  kWait,  // For as many heartbeats as the other bits say.
  kRestart,
};
inline Action ActionOf(const Step& step) { return static_cast<Action>(step.tag % 8); }
inline int TicksOf(const Step& step) { return step.tag / 8; }
// A message's tag may also say that the server's threads lag behind, or that it goes to a client's
// connection for calls.
inline constexpr uint8_t kOtherWay = 0x80;

// Real files cannot be made under it.
inline constexpr char kSavesFolder[] = "/dev/null/saves";

// For a server that has the small checkpoint in kSavesFolder.
std::vector<Script> TableConversations();
// Reads, changes and saves what any of those may have left, and waits until their clients time out.
// Not all of this one succeeds.
Script VisitorsConversation();
// For a server's coordinator: a job of one server and two trainers, from its start to its end.
Script JobConversation();
// For the host of a rendezvous of two workers, with an ordered channel each.
Script RendezvousConversation();
// What a server says to a channel that has made three calls.
Script ServersAnswers();

}  // namespace parashard
