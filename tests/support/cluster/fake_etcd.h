#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "common/random.h"
#include "coordinator/election/election.h"
#include "tests/support/fake_world.h"

namespace parashard {

// What etcd gives a cluster, in a fake world: an election by leases of the world's clock, and a
// store whose writes depend on it. A process talks to it whenever it asks its Election anything.
class FakeEtcd {
 public:
  FakeEtcd(const Clock& clock, uint64_t seed) : clock_(clock), random_(seed) {}

  std::shared_ptr<Election> ElectionFor(const FakeWorld::Process& process) {
    return std::make_shared<View>(*this, process);
  }

  // Cuts one more process off, or all with null, until Heal.
  void Cut(const FakeWorld::Process* process) {
    const std::lock_guard lock(mutex_);
    cut_off_.insert(process);
  }
  void Heal() {
    const std::lock_guard lock(mutex_);
    cut_off_.clear();
  }

  Buffer Stored(const std::string& key) {
    const std::lock_guard lock(mutex_);
    return values_[key];
  }
  // Also ends the leader's term, so that the next one reads the value.
  void Overwrite(const std::string& key, const Buffer& value) {
    const std::lock_guard lock(mutex_);
    values_[key] = value;
    ++term_;
    lease_end_ = clock_.Now();
  }
  std::optional<Endpoint> leader() {
    const std::lock_guard lock(mutex_);
    return leader_;
  }

 private:
  static constexpr Seconds kLease{3};

  class Store final : public CoordinatorStore {
   public:
    Store(FakeEtcd& etcd, const FakeWorld::Process& process)
        : etcd_(etcd), process_(process), term_(etcd.term_) {}

    absl::StatusOr<Buffer> Read(const std::string& key) override {
      const std::lock_guard lock(etcd_.mutex_);
      if (!etcd_.Hears(process_)) return absl::UnavailableError("etcd is away");
      return etcd_.values_[key];
    }

    absl::Status Write(const std::string& key, const Buffer& value) override {
      const std::lock_guard lock(etcd_.mutex_);
      const bool is_heard = etcd_.Hears(process_);
      // It may be only the answer that is lost.
      if (is_current() && (is_heard || etcd_.random_.Below(2) == 0)) etcd_.values_[key] = value;
      if (!is_heard) return absl::UnavailableError("etcd is away");
      return is_current() ? absl::OkStatus() : absl::AbortedError("another leader was elected");
    }

    bool is_current() const { return term_ == etcd_.term_; }

   private:
    FakeEtcd& etcd_;
    const FakeWorld::Process& process_;
    const uint64_t term_;
  };

  class View final : public Election {
   public:
    View(FakeEtcd& etcd, const FakeWorld::Process& process) : etcd_(etcd), process_(process) {}

    absl::StatusOr<std::optional<Endpoint>> leader() override {
      const std::lock_guard lock(etcd_.mutex_);
      if (etcd_.Hears(process_)) seen_ = etcd_.leader_;
      return seen_;
    }

    void Campaign(const Endpoint& own) override {
      const std::lock_guard lock(etcd_.mutex_);
      own_ = own;
    }

    std::shared_ptr<CoordinatorStore> term() override {
      const std::lock_guard lock(etcd_.mutex_);
      if (!own_ || !etcd_.Hears(process_)) return store_;
      if (store_ != nullptr && !store_->is_current()) store_ = nullptr;
      if (store_ == nullptr && etcd_.clock_.Now() >= etcd_.lease_end_) {
        ++etcd_.term_;
        etcd_.leader_ = own_;
        store_ = std::make_shared<Store>(etcd_, process_);
      }
      if (store_ != nullptr) etcd_.lease_end_ = etcd_.clock_.Now() + kLease;
      return store_;
    }

    std::string url() const override { return "etcd://fake/job"; }

   private:
    FakeEtcd& etcd_;
    const FakeWorld::Process& process_;
    std::optional<Endpoint> own_;
    std::optional<Endpoint> seen_;
    std::shared_ptr<Store> store_;
  };

  bool Hears(const FakeWorld::Process& process) const {
    return !process.frozen && !cut_off_.contains(nullptr) && !cut_off_.contains(&process);
  }

  const Clock& clock_;
  std::mutex mutex_;
  Random random_;
  std::set<const FakeWorld::Process*> cut_off_;
  std::map<std::string, Buffer> values_;
  uint64_t term_ = 0;
  std::optional<Endpoint> leader_;
  Seconds lease_end_{0};
};

}  // namespace parashard
