#include "communicator/transport/flow_control/credit_window.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/telemetry/request_meter.h"

namespace parashard {
namespace {

constexpr size_t kLargestSmallCall = CreditWindow::kOwnRoom / 4;
// Of one connection. Further ones are forgotten, and their caller's timer brings them back.
constexpr size_t kMostWaiting = 1024;

constexpr Metric kDurations{"server_request_seconds", "Time from taking a request to its reply."};
constexpr Metric kErrors{"server_request_errors_total", "Requests that were answered by an error."};

struct Wish {
  uint64_t call;
  size_t bytes;
};

struct Invitation {
  size_t bytes;
  Seconds time;
};

// What one connection has of the server's memory, and what it waits for.
struct Account {
  bool is_empty() const { return own_bytes == 0 && shared_bytes == 0 && waiting.empty(); }
  bool is_in_line() const { return !waiting.empty() && !mute_since; }

  int connection = -1;
  size_t own_bytes = 0;
  size_t shared_bytes = 0;  // With those of its invitations.
  size_t invited_bytes = 0;
  std::multiset<uint64_t> open;  // The calls that have room.
  // It has let an invitation lapse, and gets no other until it is heard from.
  std::optional<Seconds> mute_since;
  std::deque<Wish> waiting;
  std::map<uint64_t, Invitation> invited;  // By call.
  size_t unsent_replies = 0;
  Seconds last_progress{0};  // Of those replies.
};

}  // namespace

// The mutex is never held while sending: ZeroMQ destroys tickets under locks of its own.
struct CreditWindow::State {
  bool FitsShare(const Account& account, size_t bytes) const {
    return account.shared_bytes == 0 || account.shared_bytes + bytes <= room / 4;
  }
  bool FitsRoom(size_t bytes) const { return shared_bytes == 0 || shared_bytes + bytes <= room; }

  void Lend(Account& account, size_t bytes) {
    account.shared_bytes += bytes;
    shared_bytes += bytes;
  }
  void TakeBack(Account& account, size_t bytes) {
    account.shared_bytes -= bytes;
    shared_bytes -= bytes;
  }

  // Gives the bytes of the invitation that it ends, if there is one.
  std::optional<size_t> Uninvite(Account& account, uint64_t call) {
    const auto invitation = account.invited.extract(call);
    if (!invitation) return std::nullopt;
    const size_t bytes = invitation.mapped().bytes;
    TakeBack(account, bytes);
    account.invited_bytes -= bytes;
    invited_bytes -= bytes;
    return bytes;
  }

  // Applies `change`, and keeps the account in the line exactly while it belongs there.
  template <typename Change>
  void Update(const std::string& route, Account& account, Change change) {
    const bool was_in_line = account.is_in_line();
    change();
    if (!was_in_line && account.is_in_line()) line.push_back(route);
    if (was_in_line && !account.is_in_line()) std::erase(line, route);
  }

  void Defer(const std::string& route, Account& account, const Wish& wish) {
    if (account.waiting.size() >= kMostWaiting ||
        std::ranges::count(account.waiting, wish.call, &Wish::call) > 0)
      return;
    Update(route, account, [&] { account.waiting.push_back(wish); });
    ++deferred;
  }

  void DropWishes(const std::string& route, Account& account) {
    Update(route, account, [&] { account.waiting.clear(); });
  }

  // Of the runtime, which may be gone before the last ticket is.
  const std::shared_ptr<Metrics> metrics;
  const Timeouts timeouts;
  const size_t room;
  RequestMeter meter{*metrics, kDurations, kErrors};

  mutable std::mutex mutex;
  // Both null once the intake is gone.
  Socket* socket = nullptr;
  const Clock* clock = nullptr;
  bool is_closed = false;
  std::map<std::string, Account, std::less<>> accounts;  // By route.
  std::deque<std::string> line;                          // The routes that wait, in turn.
  size_t shared_bytes = 0;
  size_t invited_bytes = 0;  // Of those.
  size_t open = 0;           // The tickets that have room.
  uint64_t admitted = 0;
  uint64_t deferred = 0;
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;
  uint64_t disconnected = 0;
};

class CreditWindow::Admission final : public Credit {
 public:
  // Needs the mutex. The account must stay for as long as it holds these bytes.
  Admission(std::shared_ptr<State> state, Account& account, uint64_t call, size_t bytes,
            bool is_shared, size_t reply_room)
      : state_(std::move(state)),
        account_(&account),
        entry_(account.open.insert(call)),
        bytes_(bytes),
        is_shared_(is_shared),
        reply_room_(reply_room),
        start_(state_->clock->Now()) {
    is_shared_ ? state_->Lend(account, bytes) : void(account.own_bytes += bytes);
    ++state_->open;
    ++state_->admitted;
  }
  ~Admission() override { Admission::Free(); }

  void Name(std::string_view operation) override {
    const std::lock_guard lock(state_->mutex);
    operation_ = operation;
  }

  void Free() override {
    const std::lock_guard lock(state_->mutex);
    Account* account = std::exchange(account_, nullptr);
    if (account == nullptr || state_->socket == nullptr) return;
    is_shared_ ? state_->TakeBack(*account, bytes_) : void(account->own_bytes -= bytes_);
    account->open.erase(entry_);
    --state_->open;
    if (is_answered_) {
      --account->unsent_replies;
      account->last_progress = state_->clock->Now();
    }
    if (!state_->line.empty()) state_->socket->Nudge();
  }

  void Answer(bool is_success, size_t reply_bytes) override {
    const std::lock_guard lock(state_->mutex);
    if (state_->socket == nullptr) return;
    const Seconds now = state_->clock->Now();
    state_->meter.Record(operation_, now - start_, is_success);
    state_->sent_bytes += reply_bytes;
    is_answered_ = true;
    if (account_ != nullptr && account_->unsent_replies++ == 0) account_->last_progress = now;
  }

  size_t reply_room() const override { return reply_room_; }

 private:
  const std::shared_ptr<State> state_;
  Account* account_;  // Null once it is freed.
  const std::multiset<uint64_t>::iterator entry_;
  const size_t bytes_;
  const bool is_shared_;
  const size_t reply_room_;
  const Seconds start_;
  std::string_view operation_ = "other";
  bool is_answered_ = false;
};

CreditWindow::CreditWindow(const Runtime& runtime, Socket& socket, size_t room)
    : state_(new State{runtime.metrics, runtime.timeouts, room}) {
  state_->socket = &socket;
  state_->clock = &runtime.clock;
}

CreditWindow::~CreditWindow() {
  const std::lock_guard lock(state_->mutex);
  state_->socket = nullptr;
  state_->clock = nullptr;
}

std::shared_ptr<Credit> CreditWindow::Admit(const Buffer& route, const Opened& call) {
  State& state = *state_;
  const proto::EnvelopeT& envelope = call.envelope;
  const bool is_whole = envelope.kind == proto::Kind::Request;
  const uint64_t request_bytes = is_whole ? call.message.size() : envelope.request_bytes;
  if (const absl::Status fits = CheckCallSize(request_bytes, envelope.reply_bytes); !fits.ok()) {
    state.socket->Send(Routed(route, Seal(ReplyEnvelope(envelope.call, fits))));
    return nullptr;
  }
  const size_t bytes = CallCost(request_bytes, envelope.reply_bytes);

  std::unique_lock lock(state.mutex);
  if (state.is_closed) return nullptr;
  auto found = state.accounts.find(route.view());
  if (found == state.accounts.end()) found = state.accounts.emplace(route.view(), Account()).first;
  Account& account = found->second;
  account.connection = state.socket->sender_connection();
  state.Update(found->first, account, [&] { account.mute_since.reset(); });
  const auto admit = [&](bool is_shared) {
    const auto is_this = [&](const Wish& wish) { return wish.call == envelope.call; };
    state.Update(found->first, account, [&] { std::erase_if(account.waiting, is_this); });
    state.received_bytes += request_bytes;
    return std::make_shared<Admission>(state_, account, envelope.call, bytes, is_shared,
                                       envelope.reply_bytes);
  };
  // Its reply or its invitation is on the way.
  if (!is_whole &&
      (account.open.contains(envelope.call) || account.invited.contains(envelope.call)))
    return nullptr;
  if (state.Uninvite(account, envelope.call) >= bytes) return admit(true);
  // On a slow link, a call may take longer to arrive than its invitation lasts. Those made since
  // do not count against it, or two such calls would turn each other away for ever.
  if (is_whole && envelope.is_invited &&
      account.shared_bytes - account.invited_bytes <= state.room / 4 &&
      state.shared_bytes - state.invited_bytes <= state.room) {
    return admit(true);
  }
  if (is_whole && account.waiting.empty()) {
    if (bytes <= kLargestSmallCall && account.own_bytes + bytes <= kOwnRoom) return admit(false);
    // Those who wait only for their own share are no reason to wait.
    const auto waits_for_room = [&](const std::string& other) {
      const Account& waiter = state.accounts.find(other)->second;
      return state.FitsShare(waiter, waiter.waiting.front().bytes);
    };
    if (state.FitsShare(account, bytes) && state.FitsRoom(bytes) &&
        std::ranges::none_of(state.line, waits_for_room)) {
      return admit(true);
    }
  }
  state.Defer(found->first, account, {envelope.call, bytes});
  lock.unlock();
  Invite();
  return nullptr;
}

void CreditWindow::Decline(const Buffer& route, uint64_t call) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  const auto found = state.accounts.find(route.view());
  if (found == state.accounts.end()) return;
  Account& account = found->second;
  state.Uninvite(account, call);
  state.Update(found->first, account, [&] { account.mute_since.reset(); });
  lock.unlock();
  Invite();
}

void CreditWindow::Forget(int connection) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  for (auto& [route, account] : state.accounts) {
    if (account.connection != connection) continue;
    account.connection = -1;
    state.DropWishes(route, account);
    while (!account.invited.empty()) state.Uninvite(account, account.invited.begin()->first);
  }
  lock.unlock();
  Invite();
}

void CreditWindow::Invite() {
  State& state = *state_;
  std::vector<Frames> invitations;
  std::unique_lock lock(state.mutex);
  for (size_t turn = 0; turn < state.line.size() && !state.is_closed;) {
    const std::string route = state.line[turn];
    Account& account = state.accounts.find(route)->second;
    const Wish wish = account.waiting.front();
    if (!state.FitsShare(account, wish.bytes)) {
      ++turn;
      continue;
    }
    if (!state.FitsRoom(wish.bytes)) break;
    account.waiting.pop_front();
    state.line.erase(state.line.begin() + turn);
    if (!account.waiting.empty()) state.line.push_back(route);
    state.Lend(account, wish.bytes);
    account.invited_bytes += wish.bytes;
    state.invited_bytes += wish.bytes;
    account.invited[wish.call] = {wish.bytes, state.clock->Now()};
    invitations.push_back(
        Routed(Buffer::CopyOf(route), Seal({.kind = proto::Kind::Again, .call = wish.call})));
  }
  lock.unlock();
  for (Frames& frames : invitations) state.socket->Send(std::move(frames));
}

void CreditWindow::Tick() {
  State& state = *state_;
  std::vector<int> stuck;
  std::unique_lock lock(state.mutex);
  const Seconds now = state.clock->Now();
  for (auto& [route, account] : state.accounts) {
    for (auto next = account.invited.begin(); next != account.invited.end();) {
      const auto [call, invitation] = *next++;
      if (now - invitation.time < state.timeouts.resend) continue;
      state.Uninvite(account, call);
      state.Update(route, account, [&] { account.mute_since = now; });
    }
    if (now - account.mute_since.value_or(now) >= state.timeouts.peer)
      state.DropWishes(route, account);

    const bool is_awaited = state.is_closed || state.line.size() > (account.is_in_line() ? 1 : 0);
    const Seconds patience = is_awaited ? state.timeouts.resend : state.timeouts.peer;
    if (account.unsent_replies == 0 || now - account.last_progress < patience) continue;
    stuck.push_back(account.connection);
    ++state.disconnected;
    account.last_progress = now;
    state.DropWishes(route, account);
  }
  std::erase_if(state.accounts, [](const auto& entry) { return entry.second.is_empty(); });
  lock.unlock();
  for (const int connection : stuck) state.socket->Disconnect(connection);
  Invite();
}

size_t CreditWindow::allowance() const {
  // Each caller has two connections.
  const size_t callers = std::max<size_t>(1, state_->socket->connections() / 2);
  return std::max(kOwnRoom, state_->room / std::max<size_t>(callers, 4));
}

void CreditWindow::Close() {
  const std::lock_guard lock(state_->mutex);
  state_->is_closed = true;
}

bool CreditWindow::is_idle() const {
  const std::lock_guard lock(state_->mutex);
  return state_->open == 0;
}

void CreditWindow::Report(Readings& readings) const {
  const State& state = *state_;
  const std::lock_guard lock(state.mutex);
  size_t bytes = state.shared_bytes;
  size_t waiting = 0;
  for (const auto& [route, account] : state.accounts) {
    bytes += account.own_bytes;
    waiting += account.waiting.size();
  }
  readings.Add({"server_requests_total", "Requests taken in."}, state.admitted);
  readings.Add({"server_received_bytes_total", "Bytes of requests."}, state.received_bytes);
  readings.Add({"server_sent_bytes_total", "Bytes of replies."}, state.sent_bytes);
  readings.Add({"server_open_requests", "Requests that are queued, at work or being answered."},
               state.open);
  readings.Add({"server_open_request_bytes", "Memory taken by open requests and their replies."},
               bytes);
  readings.Add({"server_request_room_bytes", "Memory that all open requests share."}, state.room);
  readings.Add({"server_waiting_requests", "Requests that their clients hold back for now."},
               waiting);
  readings.Add({"server_deferred_requests_total", "Requests that had to be invited."},
               state.deferred);
  readings.Add({"server_slow_readers_total", "Connections ended as their replies went unread."},
               state.disconnected);
}

}  // namespace parashard
