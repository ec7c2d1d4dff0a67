#include "coordinator/etcd/etcd_election.h"

#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "common/clock.h"
#include "coordinator/etcd/etcd_client.h"
#include "coordinator/etcd/etcd_settings.h"
#include "coordinator/etcd/etcd_store.h"

namespace parashard {
namespace {

constexpr int kLeaseSeconds = 3;

// How often a process looks at the leader key. The leader also renews its lease each time.
constexpr Seconds kPollPeriod{0.5};
constexpr Seconds kCandidatePollPeriod{0.25};

// A process that is no candidate goes on polling for this long after it was last asked.
constexpr Seconds kInterestPeriod{2};

// For each member. A lease that is not revoked expires soon anyway.
constexpr Seconds kRevokeTimeout{0.3};

class EtcdElection final : public Election {
 public:
  EtcdElection(std::shared_ptr<EtcdClient> client, Logger log)
      : client_(std::move(client)),
        leader_key_(client_->settings().prefix() + "leader"),
        log_(std::move(log)),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  absl::StatusOr<std::optional<Endpoint>> leader() override {
    const std::lock_guard lock(mutex_);
    NoteInterest();
    PS_RETURN_IF_ERROR(failure_);
    return leader_;
  }

  std::string outage() override {
    const std::lock_guard lock(mutex_);
    NoteInterest();
    return outage_;
  }

  void Campaign(const Endpoint& own) override {
    const std::lock_guard lock(mutex_);
    own_ = own;
    changed_.notify_one();
  }

  std::shared_ptr<CoordinatorStore> term() override {
    const std::lock_guard lock(mutex_);
    return term_ != nullptr && !term_->has_ended() ? term_ : nullptr;
  }

  std::string url() const override { return client_->settings().url(); }

 private:
  // Both require `mutex_`.
  bool IsWanted() const { return own_ || clock_.Now() - asked_at_ < kInterestPeriod; }
  void NoteInterest() {
    if (!IsWanted()) changed_.notify_one();
    asked_at_ = clock_.Now();
  }

  void Run(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [this] { return IsWanted(); });
      const std::optional<Endpoint> own = own_;
      lock.unlock();

      const Seconds start = clock_.Now();
      const absl::Status status = Poll(own, {.stop = stop});
      if (stop.stop_requested() || !Report(status)) break;

      lock.lock();
      const Seconds period = own && term_ == nullptr ? kCandidatePollPeriod : kPollPeriod;
      changed_.wait_for(lock, stop, start + period - clock_.Now(), [&] { return own_ != own; });
    }
    EndTerm();
    if (lease_ != 0) client_->RevokeLease(lease_, {.timeout = kRevokeTimeout}).IgnoreError();
  }

  absl::Status Poll(const std::optional<Endpoint>& own, const EtcdClient::Limits& limits) {
    // Only the key tells who leads, as a live lease can lose it to an operator.
    if (term_ != nullptr) PS_RETURN_IF_ERROR(client_->KeepAlive(lease_, limits));
    PS_ASSIGN_OR_RETURN(const EtcdOutcome seen,
                        client_->Commit({.reads_on_success = {leader_key_}}, limits));
    PS_RETURN_IF_ERROR(Observe(seen.reads[0]));
    if (seen.reads[0] || !own) return absl::OkStatus();

    // If the reply is lost, the next poll finds out from the key's lease whether this bid has won.
    PS_ASSIGN_OR_RETURN(lease_, client_->GrantLease(kLeaseSeconds, limits));
    const absl::StatusOr<EtcdOutcome> bid =
        client_->Commit({.conditions = {{leader_key_, EtcdTransaction::Field::kCreateRevision, 0}},
                         .puts = {{leader_key_, own->ToString(), lease_}},
                         .reads_on_success = {leader_key_},
                         .reads_on_failure = {leader_key_}},
                        limits);
    // The lease has expired already, as when this process was paused.
    if (absl::IsNotFound(bid.status())) return absl::OkStatus();
    return bid.ok() ? Observe(bid->reads[0]) : bid.status();
  }

  // Takes the leader key's current state, and ends or begins a term accordingly.
  absl::Status Observe(const std::optional<EtcdEntry>& entry) {
    if (term_ != nullptr && !term_->fence().Matches(entry)) EndTerm();
    if (!entry) return absl::OkStatus();
    PS_ASSIGN_OR_RETURN(Endpoint leader,
                        At("etcd's key " + leader_key_, Endpoint::Parse(entry->value)));
    if (entry->lease != lease_) lease_ = 0;

    const std::lock_guard lock(mutex_);
    leader_ = std::move(leader);
    if (lease_ != 0 && term_ == nullptr) {
      term_ = std::make_shared<EtcdStore>(client_,
                                          EtcdFence{leader_key_, entry->create_revision, lease_});
    }
    return absl::OkStatus();
  }

  void EndTerm() {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<EtcdStore> ended = std::exchange(term_, nullptr);
    lock.unlock();
    if (ended != nullptr) ended->End();
  }

  // Publishes the result of a poll. False if it is a final error.
  bool Report(const absl::Status& status) {
    std::unique_lock lock(mutex_);
    const bool was_away = !outage_.empty();
    outage_ = status.message();
    if (!status.ok() && !absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) {
      failure_ = status;
      return false;
    }
    lock.unlock();
    if (log_ && was_away == status.ok()) log_(status.ok() ? "etcd is back" : status.message());
    return true;
  }

  const std::shared_ptr<EtcdClient> client_;
  const std::string leader_key_;
  const Logger log_;
  const SteadyClock clock_;

  // The lease that holds the leader key or may yet, or 0. Only `thread_` uses it.
  int64_t lease_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Endpoint> own_;
  Seconds asked_at_ = clock_.Now();
  std::optional<Endpoint> leader_;
  std::string outage_;
  absl::Status failure_;
  std::shared_ptr<EtcdStore> term_;  // Only `thread_` changes it, and so reads it without the lock.

  std::jthread thread_;  // Last, so that it starts after the other members and stops before them.
};

}  // namespace

absl::StatusOr<std::shared_ptr<Election>> ConnectToEtcd(std::string_view url,
                                                        const Variables& variables, Logger log) {
  PS_ASSIGN_OR_RETURN(EtcdSettings settings, EtcdSettings::Parse(url, variables));
  PS_ASSIGN_OR_RETURN(auto client, EtcdClient::Create(std::move(settings)));
  return std::make_shared<EtcdElection>(std::move(client), std::move(log));
}

}  // namespace parashard
