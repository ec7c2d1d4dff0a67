#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/cord.h"
#include "common/concurrency/future.h"
#include "communicator/transport/error_subject.h"
#include "communicator/transport/flow_control/credit_sender.h"
#include "communicator/transport/outgoing_message.h"
#include "communicator/transport/runtime.h"

namespace parashard {

inline constexpr char kServerAbsent[] = "parashard/server-absent";

// Whether a channel has failed because its server did not start, or come back, in time.
inline bool IsServerAbsent(const absl::Status& status) {
  return status.GetPayload(kServerAbsent).has_value();
}

// What a channel does when its server falls silent, or another answers in its place.
enum class OnLoss {
  // It fails, unless the server has a write-ahead log and comes back with it in time.
  kFail,
  // It goes on with whichever server answers within the recovery time-out.
  kAwaitSuccessor,
  // The same, with no time-out. The channel's owner decides when to give up.
  kKeepTrying,
};

struct ChannelOptions {
  // Runs once, on any thread, unless the channel is aborted first. Must not block.
  std::function<void(const absl::Status&)> on_failure;
  // Runs when the channel goes on with a new run of the server, and must not block.
  std::function<void()> on_restart;
  // Runs whenever an attempt to connect fails, and must not block.
  std::function<void()> on_unreachable;
  // The server gets each call exactly once and in order, and arrays may have any size: see
  // OrderedCalls. Not for a server with a write-ahead log, which would forget the order in a
  // restart.
  bool is_ordered = false;
  // Calls take a link, if the server offers one: see link/link.h.
  bool uses_link = false;
  // The server is known to have started, so it gets only the peer time-out to answer.
  bool has_started = false;
  // Makes this a channel that only sends heartbeats. The callback gets each pong, whose header is
  // then a ServerStatus. It must not block.
  std::function<void(const ReceivedMessage&)> on_status;
  OnLoss on_loss = OnLoss::kFail;
  // For a server that moves: gives its present address, if that is known, or fails the channel. It
  // is called at each tick, in place of the channel's endpoint, and must not block.
  std::function<absl::StatusOr<std::optional<Endpoint>>()> locate;
  // Not 0: the id by which servers know this client, in place of a random one. Channels that share
  // an id and a server must number their calls apart.
  uint64_t client = 0;
  uint64_t first_call = 1;
};

// The client's end of a request-reply connection to one server, with at-least-once delivery. A call
// is retransmitted, with exponential back-off, until it is answered. So the server may get a call
// more than once, unless the channel is ordered.
//
// The channel connects on first use, and from then on detects the server's failure by heartbeats.
// It waits for a server with a write-ahead log to be restarted, and then carries on. Once the
// channel has failed, all calls fail. Thread-safe.
class Channel {
 public:
  // Runs once, on any thread, and must not block.
  using ReplyCallback = std::function<void(absl::StatusOr<Message>)>;

  // `name` stands for the server in errors, as in "server 2".
  Channel(const Runtime& runtime, std::string_view name, Endpoint endpoint,
          ChannelOptions options = {});
  // Calls in flight fail.
  ~Channel();

  // Starts to watch the server, as the first call would.
  void Connect();

  // With no `deadline`, waits for as long as the server lives. Gives the call's number.
  uint64_t Call(proto::Service service, const Message& request, ReplyCallback on_reply,
                std::optional<Seconds> deadline = std::nullopt);

  Future<absl::StatusOr<Message>> Start(proto::Service service, const Message& request,
                                        std::optional<Seconds> deadline = std::nullopt);

  absl::StatusOr<Message> CallAndWait(proto::Service service, const Message& request,
                                      std::optional<Seconds> deadline = std::nullopt) {
    return Start(service, request, deadline).Wait();
  }

  // Fails one call with `reason`, if it is still open. The server may run it all the same.
  void Cancel(uint64_t call, const absl::Status& reason);
  void CancelAll(const absl::Status& reason);

  // Fails the calls in flight and all later ones with `reason`.
  void Abort(const absl::Status& reason);

  // Uninitialized memory for a request's arrays, which may then be sent with no copy.
  Buffer Allocate(size_t bytes);
  // What replies come by, or null if the channel has not connected.
  std::shared_ptr<Poller> poller();

  // For how long the server has not been heard from, since the channel was first used.
  Seconds silence();

  // The name and the address, as in "server 2 (10.0.0.3:6000)".
  const std::string& peer() const { return peer_; }
  // Puts `peer()` before an error's message, unless the error is already about this peer.
  absl::Status Named(const absl::Status& error) const { return AtSubject(peer_, error); }

 private:
  struct PendingCall {
    OutgoingMessage request;
    ReplyCallback on_reply;
    Seconds resend_at;
    Seconds resend_interval;
    Seconds sent_at;
    std::optional<Seconds> deadline;
  };

  absl::Status Open();
  absl::Status OpenHeartbeats();
  // Follows the server to the address that `locate` gives.
  absl::Status Relocate();
  // Returns whether the server has been restarted.
  absl::StatusOr<bool> OnPong(const proto::EnvelopeT& pong);
  absl::Status OpenCalls(const proto::EnvelopeT& pong);
  void OnMessage(Socket& socket, Frames frames);
  void Send(PendingCall& call) {
    calls_->Send(call.request.Encode(is_local_ && can_use_references_));
  }
  void Send(const CreditSender::Transmission& transmission);
  void SendQueued();
  void Resend(uint64_t call);
  PendingCall Take(std::map<uint64_t, PendingCall>::iterator call);
  void OnTick();
  absl::Status CheckSilence();
  void Ping();
  void SendPending();
  void Fail(const absl::Status& reason, bool notify);
  absl::Status Error(absl::StatusCode code, std::string_view what) const;

  const Runtime& runtime_;
  const std::string peer_;
  const ChannelOptions options_;
  const uint64_t id_;

  std::mutex mutex_;
  Endpoint endpoint_;
  absl::Status failure_;
  AwakeTime time_;
  Seconds last_heard_{0};
  Seconds next_ping_{0};
  Seconds next_notice_;
  uint64_t instance_ = 0;  // 0 until the server has been ready.
  std::set<uint64_t> past_instances_;
  uint64_t lineage_ = 0;
  std::string last_failure_;  // Why the server said that it had failed.
  uint64_t next_call_;
  std::map<uint64_t, PendingCall> pending_;
  CreditSender credit_;
  std::vector<uint64_t> answered_;  // Since the last request or ping, if ordered.
  bool is_local_ = false;           // Known only for an ordered channel, from its first reply.
  bool can_use_references_ = true;  // Until either end fails to copy an array.
  // Heartbeats have their own connection, so that they never queue behind a large frame.
  std::unique_ptr<Socket> heartbeats_;
  std::shared_ptr<Socket> calls_;  // A caller may be polling it when it is replaced.
  std::unique_ptr<Timer> timer_;   // Null until the channel is first used.
};

// A best-effort broadcast: sends each of `channels` its request, and waits only a short time for
// the replies, as the servers may be gone. Errors are ignored. Resends go on while a channel lives.
void NotifyAll(const Runtime& runtime, const std::vector<Channel*>& channels,
               proto::Service service, const std::vector<Message>& requests);
inline void NotifyAll(const Runtime& runtime, const std::vector<Channel*>& channels,
                      proto::Service service, const Message& request) {
  NotifyAll(runtime, channels, service, std::vector(channels.size(), request));
}

}  // namespace parashard
