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

constexpr size_t kLargestSmallCall = CreditWindow::kReservedBytes / 4;
// For each connection. Further calls are forgotten, until their client's timer resends them.
constexpr size_t kMaxWaiting = 1024;

constexpr Metric kDurations{"server_request_seconds", "Time from taking a request to its reply."};
constexpr Metric kErrors{"server_request_errors_total", "Requests that were answered by an error."};

struct CreditRequest {
  uint64_t call;
  size_t bytes;
};

struct Grant {
  size_t bytes;
  Seconds time;
};

// The credit that one connection holds, and the credit that it waits for.
struct Account {
  bool is_empty() const { return reserved_bytes == 0 && shared_bytes == 0 && waiting.empty(); }
  bool is_queued() const { return !waiting.empty() && !expired_at; }

  int connection = -1;
  size_t reserved_bytes = 0;
  size_t shared_bytes = 0;  // Includes `granted_bytes`.
  size_t granted_bytes = 0;
  std::multiset<uint64_t> open;  // The calls that hold credit.
  // When it let a grant expire. It gets no other until it is heard from.
  std::optional<Seconds> expired_at;
  std::deque<CreditRequest> waiting;  // In the order of the calls.
  std::map<uint64_t, Grant> granted;  // By call.
  size_t unsent_replies = 0;
  Seconds last_progress{0};  // Of those replies.
};

}  // namespace

// The mutex is never held while sending: ZeroMQ destroys credits under locks of its own.
struct CreditWindow::State {
  bool FitsShare(const Account& account, size_t bytes) const {
    return account.shared_bytes == 0 || account.shared_bytes + bytes <= capacity / 4;
  }
  bool FitsWindow(size_t bytes) const {
    return shared_bytes == 0 || shared_bytes + bytes <= capacity;
  }

  void Charge(Account& account, size_t bytes) {
    account.shared_bytes += bytes;
    shared_bytes += bytes;
  }
  void Refund(Account& account, size_t bytes) {
    account.shared_bytes -= bytes;
    shared_bytes -= bytes;
  }

  // Returns the grant's bytes, if the call had one.
  std::optional<size_t> RevokeGrant(Account& account, uint64_t call) {
    const auto grant = account.granted.extract(call);
    if (!grant) return std::nullopt;
    const size_t bytes = grant.mapped().bytes;
    Refund(account, bytes);
    account.granted_bytes -= bytes;
    granted_bytes -= bytes;
    return bytes;
  }

  // Applies `change`, and keeps the account in the queue exactly while it belongs there.
  template <typename Change>
  void Update(const std::string& route, Account& account, Change change) {
    const bool was_queued = account.is_queued();
    change();
    if (!was_queued && account.is_queued()) queue.push_back(route);
    if (was_queued && !account.is_queued()) std::erase(queue, route);
  }

  void Defer(const std::string& route, Account& account, const CreditRequest& request) {
    const auto place =
        std::ranges::lower_bound(account.waiting, request.call, {}, &CreditRequest::call);
    if (account.waiting.size() >= kMaxWaiting ||
        (place != account.waiting.end() && place->call == request.call))
      return;
    Update(route, account, [&] { account.waiting.insert(place, request); });
    ++deferred;
  }

  void DropWaiting(const std::string& route, Account& account) {
    Update(route, account, [&] { account.waiting.clear(); });
  }

  // Copied from the runtime, which may be gone before the last credit is.
  const std::shared_ptr<Metrics> metrics;
  const Timeouts timeouts;
  const size_t capacity;
  RequestMeter meter{*metrics, kDurations, kErrors};

  mutable std::mutex mutex;
  // Both are null once the window is destroyed.
  Socket* socket = nullptr;
  const Clock* clock = nullptr;
  bool is_closed = false;
  std::map<std::string, Account, std::less<>> accounts;  // By route.
  std::deque<std::string> queue;  // The routes that wait, in round-robin order.
  size_t shared_bytes = 0;
  size_t granted_bytes = 0;  // Part of `shared_bytes`.
  size_t open = 0;           // The calls that hold credit.
  uint64_t admitted = 0;
  uint64_t deferred = 0;
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;
  uint64_t disconnected = 0;
};

class CreditWindow::CallCredit final : public Credit {
 public:
  // Needs the mutex. The account must stay for as long as it holds these bytes.
  CallCredit(std::shared_ptr<State> state, Account& account, uint64_t call, size_t bytes,
             bool is_shared, size_t reply_limit)
      : state_(std::move(state)),
        account_(&account),
        entry_(account.open.insert(call)),
        bytes_(bytes),
        is_shared_(is_shared),
        reply_limit_(reply_limit),
        start_(state_->clock->Now()) {
    is_shared_ ? state_->Charge(account, bytes) : void(account.reserved_bytes += bytes);
    ++state_->open;
    ++state_->admitted;
  }
  ~CallCredit() override { CallCredit::Release(); }

  void SetOperation(std::string_view operation) override {
    const std::lock_guard lock(state_->mutex);
    operation_ = operation;
  }

  void Release() override {
    const std::lock_guard lock(state_->mutex);
    Account* account = std::exchange(account_, nullptr);
    if (account == nullptr || state_->socket == nullptr) return;
    is_shared_ ? state_->Refund(*account, bytes_) : void(account->reserved_bytes -= bytes_);
    account->open.erase(entry_);
    --state_->open;
    if (is_answered_) {
      --account->unsent_replies;
      account->last_progress = state_->clock->Now();
    }
    if (!state_->queue.empty()) state_->socket->Wake();
  }

  void Answer(bool is_success, size_t reply_bytes) override {
    std::unique_lock lock(state_->mutex);
    if (state_->socket == nullptr) return;
    const Seconds now = state_->clock->Now();
    state_->sent_bytes += reply_bytes;
    is_answered_ = true;
    if (account_ != nullptr && account_->unsent_replies++ == 0) account_->last_progress = now;
    const std::string_view operation = operation_;
    // The network thread needs the mutex, and must not wait for the histogram.
    lock.unlock();
    state_->meter.Record(operation, now - start_, is_success);
  }

  size_t reply_limit() const override { return reply_limit_; }

 private:
  const std::shared_ptr<State> state_;
  Account* account_;  // Null once it is released.
  const std::multiset<uint64_t>::iterator entry_;
  const size_t bytes_;
  const bool is_shared_;
  const size_t reply_limit_;
  const Seconds start_;
  std::string_view operation_ = "other";
  bool is_answered_ = false;
};

CreditWindow::CreditWindow(const Runtime& runtime, Socket& socket, size_t capacity)
    : state_(new State{runtime.metrics, runtime.timeouts, capacity}) {
  state_->socket = &socket;
  state_->clock = &runtime.clock;
}

CreditWindow::~CreditWindow() {
  const std::lock_guard lock(state_->mutex);
  state_->socket = nullptr;
  state_->clock = nullptr;
}

std::shared_ptr<Credit> CreditWindow::Admit(const Buffer& route, const ReceivedMessage& call) {
  State& state = *state_;
  const proto::EnvelopeT& envelope = call.envelope;
  const bool is_whole = envelope.kind == proto::Kind::Request;
  const uint64_t request_bytes = is_whole ? call.message.size() : envelope.request_bytes;
  if (const absl::Status fits = CheckCallSize(request_bytes, envelope.reply_bytes); !fits.ok()) {
    state.socket->Send(WithRoute(route, EncodeMessage(ReplyEnvelope(envelope.call, fits))));
    return nullptr;
  }
  const size_t bytes = CallCost(request_bytes, envelope.reply_bytes);

  std::unique_lock lock(state.mutex);
  if (state.is_closed) return nullptr;
  auto found = state.accounts.find(route.view());
  if (found == state.accounts.end()) found = state.accounts.emplace(route.view(), Account()).first;
  Account& account = found->second;
  account.connection = state.socket->sender_connection();
  state.Update(found->first, account, [&] { account.expired_at.reset(); });
  const auto admit = [&](bool is_shared) {
    const auto is_this = [&](const CreditRequest& request) {
      return request.call == envelope.call;
    };
    state.Update(found->first, account, [&] { std::erase_if(account.waiting, is_this); });
    state.received_bytes += request_bytes;
    return std::make_shared<CallCredit>(state_, account, envelope.call, bytes, is_shared,
                                        envelope.reply_bytes);
  };
  // Its reply or its grant is on the way.
  if (!is_whole &&
      (account.open.contains(envelope.call) || account.granted.contains(envelope.call)))
    return nullptr;
  if (state.RevokeGrant(account, envelope.call) >= bytes) return admit(true);
  // On a slow link, a call may take longer to arrive than its grant lasts. Grants made since then
  // do not count against it, or two such calls would starve each other.
  if (is_whole && envelope.has_grant &&
      account.shared_bytes - account.granted_bytes <= state.capacity / 4 &&
      state.shared_bytes - state.granted_bytes <= state.capacity) {
    return admit(true);
  }
  if (is_whole && account.waiting.empty()) {
    if (bytes <= kLargestSmallCall && account.reserved_bytes + bytes <= kReservedBytes)
      return admit(false);
    // A connection that waits only because its own quarter is full holds up no other.
    const auto waits_for_window = [&](const std::string& other) {
      const Account& waiter = state.accounts.find(other)->second;
      return state.FitsShare(waiter, waiter.waiting.front().bytes);
    };
    if (state.FitsShare(account, bytes) && state.FitsWindow(bytes) &&
        std::ranges::none_of(state.queue, waits_for_window)) {
      return admit(true);
    }
  }
  state.Defer(found->first, account, {envelope.call, bytes});
  lock.unlock();
  SendGrants();
  return nullptr;
}

void CreditWindow::Decline(const Buffer& route, uint64_t call) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  const auto found = state.accounts.find(route.view());
  if (found == state.accounts.end()) return;
  Account& account = found->second;
  state.RevokeGrant(account, call);
  state.Update(found->first, account, [&] { account.expired_at.reset(); });
  lock.unlock();
  SendGrants();
}

void CreditWindow::Forget(int connection) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  for (auto& [route, account] : state.accounts) {
    if (account.connection != connection) continue;
    account.connection = -1;
    state.DropWaiting(route, account);
    while (!account.granted.empty()) state.RevokeGrant(account, account.granted.begin()->first);
  }
  lock.unlock();
  SendGrants();
}

void CreditWindow::SendGrants() {
  State& state = *state_;
  std::vector<Frames> grants;
  std::unique_lock lock(state.mutex);
  for (size_t position = 0; position < state.queue.size() && !state.is_closed;) {
    const std::string route = state.queue[position];
    Account& account = state.accounts.find(route)->second;
    const CreditRequest request = account.waiting.front();
    if (!state.FitsShare(account, request.bytes)) {
      ++position;
      continue;
    }
    if (!state.FitsWindow(request.bytes)) break;
    account.waiting.pop_front();
    state.queue.erase(state.queue.begin() + position);
    if (!account.waiting.empty()) state.queue.push_back(route);
    state.Charge(account, request.bytes);
    account.granted_bytes += request.bytes;
    state.granted_bytes += request.bytes;
    account.granted[request.call] = {request.bytes, state.clock->Now()};
    grants.push_back(WithRoute(Buffer::CopyOf(route),
                               EncodeMessage({.kind = proto::Kind::Grant, .call = request.call})));
  }
  lock.unlock();
  for (Frames& frames : grants) state.socket->Send(std::move(frames));
}

void CreditWindow::Tick() {
  State& state = *state_;
  std::vector<int> stuck;
  std::unique_lock lock(state.mutex);
  const Seconds now = state.clock->Now();
  for (auto& [route, account] : state.accounts) {
    for (auto next = account.granted.begin(); next != account.granted.end();) {
      const auto [call, grant] = *next++;
      if (now - grant.time < state.timeouts.resend) continue;
      state.RevokeGrant(account, call);
      state.Update(route, account, [&] { account.expired_at = now; });
    }
    if (now - account.expired_at.value_or(now) >= state.timeouts.peer)
      state.DropWaiting(route, account);

    const bool is_awaited = state.is_closed || state.queue.size() > (account.is_queued() ? 1 : 0);
    const Seconds timeout = is_awaited ? state.timeouts.resend : state.timeouts.peer;
    if (account.unsent_replies == 0 || now - account.last_progress < timeout) continue;
    stuck.push_back(account.connection);
    ++state.disconnected;
    account.last_progress = now;
    state.DropWaiting(route, account);
  }
  std::erase_if(state.accounts, [](const auto& entry) { return entry.second.is_empty(); });
  lock.unlock();
  for (const int connection : stuck) state.socket->Disconnect(connection);
  SendGrants();
}

size_t CreditWindow::initial_credit() const {
  // Each caller has two connections.
  const size_t callers = std::max<size_t>(1, state_->socket->connections() / 2);
  return std::max(kReservedBytes, state_->capacity / std::max<size_t>(callers, 4));
}

void CreditWindow::Close() {
  const std::lock_guard lock(state_->mutex);
  state_->is_closed = true;
}

bool CreditWindow::is_idle() const {
  const std::lock_guard lock(state_->mutex);
  return state_->open == 0;
}

void CreditWindow::Report(CollectedMetrics& collected) const {
  const State& state = *state_;
  const std::lock_guard lock(state.mutex);
  size_t bytes = state.shared_bytes;
  size_t waiting = 0;
  for (const auto& [route, account] : state.accounts) {
    bytes += account.reserved_bytes;
    waiting += account.waiting.size();
  }
  collected.Add({"server_requests_total", "Requests taken in."}, state.admitted);
  collected.Add({"server_received_bytes_total", "Bytes of requests."}, state.received_bytes);
  collected.Add({"server_sent_bytes_total", "Bytes of replies."}, state.sent_bytes);
  collected.Add({"server_open_requests", "Requests that are queued, at work or being answered."},
                state.open);
  collected.Add({"server_open_request_bytes", "Memory taken by open requests and their replies."},
                bytes);
  collected.Add({"server_request_room_bytes", "Memory that all open requests share."},
                state.capacity);
  collected.Add({"server_waiting_requests", "Requests that their clients hold back for now."},
                waiting);
  collected.Add({"server_deferred_requests_total", "Requests that had to wait for credit."},
                state.deferred);
  collected.Add({"server_slow_readers_total", "Connections ended as their replies went unread."},
                state.disconnected);
}

}  // namespace parashard
