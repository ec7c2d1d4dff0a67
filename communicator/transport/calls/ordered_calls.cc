#include "communicator/transport/calls/ordered_calls.h"

#include <algorithm>

namespace parashard {
namespace {

constexpr size_t kMaxSilentClients = 65536;

}  // namespace

OrderedCalls::~OrderedCalls() {
  for (auto& [id, client] : clients_) {
    for (auto call = client.calls.begin(); call != client.calls.end();) {
      call->second.responder.Reply(absl::UnavailableError("it stopped before it could answer"));
      call = Forget(client.calls, call);
    }
  }
}

OrderedCalls::Client& OrderedCalls::Find(uint64_t client) {
  const auto [found, is_new] = clients_.try_emplace(client);
  if (is_new) {
    if (const auto silent = silent_.extract(client)) found->second.next = silent.mapped();
  }
  return found->second;
}

OrderedCalls::Calls::iterator OrderedCalls::Forget(Calls& calls, Calls::iterator call) {
  {
    Responder::Path& path = *call->second.responder.path_;
    const std::lock_guard lock(path.mutex);
    path.socket = nullptr;
  }
  return calls.erase(call);
}

OrderedCalls::Calls::iterator OrderedCalls::Finish(Calls& calls, Calls::iterator call) {
  call->second.responder.path_->is_caller_done = true;
  return Forget(calls, call);
}

void OrderedCalls::OnCall(const Buffer& route, ReceivedMessage opened) {
  Client& client = Find(opened.envelope.client);
  for (const uint64_t number : opened.envelope.answered) {
    const auto call = client.calls.find(number);
    if (call != client.calls.end() && number < client.next) Finish(client.calls, call);
  }
  const uint64_t number = opened.envelope.call;
  const bool is_probe = opened.envelope.kind == proto::Kind::Probe;
  const bool by_reference = socket_.is_sender_local() && opened.envelope.accepts_references;
  const auto ask_to_resend = [&](bool accepts_references = true) {
    socket_.Send(WithRoute(route, EncodeMessage({.kind = proto::Kind::Resend,
                                                 .call = number,
                                                 .accepts_references = accepts_references})));
  };
  if (const auto known = client.calls.find(number); known != client.calls.end()) {
    Responder::Path& path = *known->second.responder.path_;
    const std::lock_guard lock(path.mutex);
    path.route = route;
    if (!is_probe) path.by_reference = by_reference;
    // A large reply may still be on its way. If so, it arrives before this, and is not repeated.
    if (path.reply) is_probe ? ask_to_resend() : path.Send(path.reply->Encode(by_reference));
  } else if (number < client.next) {
    // Only a client that was swept can still be waiting for this.
    Responder(socket_, route, number)
        .Reply(absl::UnavailableError("its answer is lost, as this process was silent for longer "
                                      "than PARASHARD_PEER_TIMEOUT"));
  } else if (is_probe) {
    ask_to_resend();
  } else if (!CopyReferencedArrays(socket_, opened)) {
    ask_to_resend(/*accepts_references=*/false);
  } else {
    const Responder responder(socket_, route, number, /*is_ordered=*/true);
    responder.path_->by_reference = by_reference;
    client.calls.emplace(number, Call{responder, std::move(opened)});
    Advance(client);
  }
}

void OrderedCalls::OnPing(const proto::EnvelopeT& ping) {
  Client& client = Find(ping.client);
  for (auto call = client.calls.begin(); call != client.calls.end() && call->first < ping.call;) {
    const bool is_open = std::ranges::binary_search(ping.open, call->first);
    call = is_open ? std::next(call) : Finish(client.calls, call);
  }
  // A call that timed out may never come, and must not hold up the later ones.
  for (uint64_t before = 0; client.next < ping.call && before != client.next;) {
    const auto open = std::ranges::lower_bound(ping.open, client.next);
    before = client.next = open == ping.open.end() ? ping.call : *open;
    Advance(client);
  }
}

void OrderedCalls::Advance(Client& client) {
  for (auto call = client.calls.find(client.next);
       call != client.calls.end() && call->first == client.next; ++call, ++client.next) {
    ReceivedMessage opened = *std::exchange(call->second.undelivered, std::nullopt);
    deliver_(opened.envelope.service,
             {opened.envelope.client, std::move(opened.message), call->second.responder});
  }
}

void OrderedCalls::Sweep(const Liveness& liveness) {
  for (auto entry = clients_.begin(); entry != clients_.end();) {
    auto& [id, client] = *entry;
    if (liveness.IsAlive(id)) {
      ++entry;
      continue;
    }
    while (!client.calls.empty()) Forget(client.calls, client.calls.begin());
    silent_[id] = client.next;
    silent_order_.push_back(id);
    entry = clients_.erase(entry);
  }
  for (; silent_order_.size() > kMaxSilentClients; silent_order_.pop_front()) {
    silent_.erase(silent_order_.front());
  }
}

}  // namespace parashard
