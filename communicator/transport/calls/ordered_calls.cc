#include "communicator/transport/calls/ordered_calls.h"

#include <algorithm>

namespace parashard {
namespace {

constexpr size_t kMostSilentClients = 65536;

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

OrderedCalls::Calls::iterator OrderedCalls::Settle(Calls& calls, Calls::iterator call) {
  call->second.responder.path_->is_settled = true;
  return Forget(calls, call);
}

void OrderedCalls::OnCall(const Buffer& route, Opened opened) {
  Client& client = Find(opened.envelope.client);
  for (const uint64_t number : opened.envelope.answered) {
    const auto call = client.calls.find(number);
    if (call != client.calls.end() && number < client.next) Settle(client.calls, call);
  }
  const uint64_t number = opened.envelope.call;
  const bool is_reminder = opened.envelope.kind == proto::Kind::Reminder;
  const bool lends = socket_.is_sender_local() && opened.envelope.borrows;
  const auto ask_again = [&](bool borrows = true) {
    socket_.Send(
        Routed(route, Seal({.kind = proto::Kind::Again, .call = number, .borrows = borrows})));
  };
  if (const auto known = client.calls.find(number); known != client.calls.end()) {
    Responder::Path& path = *known->second.responder.path_;
    const std::lock_guard lock(path.mutex);
    path.route = route;
    if (!is_reminder) path.lends = lends;
    // A large reply may still be on its way. If so, it arrives before this, and is not repeated.
    if (path.reply) is_reminder ? ask_again() : path.Send(path.reply->Wrap(lends));
  } else if (number < client.next) {
    // Only a client that was swept can still be waiting for this.
    Responder(socket_, route, number)
        .Reply(absl::UnavailableError("its answer is lost, as this process was silent for longer "
                                      "than PARASHARD_PEER_TIMEOUT"));
  } else if (is_reminder) {
    ask_again();
  } else if (!Borrow(socket_, opened)) {
    ask_again(/*borrows=*/false);
  } else {
    const Responder responder(socket_, route, number, /*is_ordered=*/true);
    responder.path_->lends = lends;
    client.calls.emplace(number, Call{responder, std::move(opened)});
    Advance(client);
  }
}

void OrderedCalls::OnPing(const proto::EnvelopeT& ping) {
  Client& client = Find(ping.client);
  for (auto call = client.calls.begin(); call != client.calls.end() && call->first < ping.call;) {
    const bool is_open = std::ranges::binary_search(ping.open, call->first);
    call = is_open ? std::next(call) : Settle(client.calls, call);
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
    Opened opened = *std::exchange(call->second.undelivered, std::nullopt);
    deliver_(opened.envelope.service,
             {opened.envelope.client, std::move(opened.message), call->second.responder});
  }
}

void OrderedCalls::Sweep(const Liveness& presence) {
  for (auto entry = clients_.begin(); entry != clients_.end();) {
    auto& [id, client] = *entry;
    if (presence.IsAlive(id)) {
      ++entry;
      continue;
    }
    while (!client.calls.empty()) Forget(client.calls, client.calls.begin());
    silent_[id] = client.next;
    silent_order_.push_back(id);
    entry = clients_.erase(entry);
  }
  for (; silent_order_.size() > kMostSilentClients; silent_order_.pop_front()) {
    silent_.erase(silent_order_.front());
  }
}

}  // namespace parashard
