#include "coordinator/election/fixed_leader.h"

#include <map>
#include <mutex>
#include <utility>

namespace parashard {
namespace {

class Fixed final : public Election {
 public:
  Fixed(Endpoint endpoint, std::shared_ptr<CoordinatorStore> store)
      : endpoint_(std::move(endpoint)), store_(std::move(store)) {}

  absl::StatusOr<std::optional<Endpoint>> leader() override { return endpoint_; }
  void Campaign(const Endpoint&) override {}
  std::shared_ptr<CoordinatorStore> term() override { return store_; }
  std::string url() const override { return endpoint_.ToString(); }

 private:
  const Endpoint endpoint_;
  const std::shared_ptr<CoordinatorStore> store_;
};

class MemoryStore final : public CoordinatorStore {
 public:
  absl::StatusOr<Buffer> Read(const std::string& key) override {
    const std::lock_guard lock(mutex_);
    return values_[key];
  }
  absl::Status Write(const std::string& key, const Buffer& value) override {
    const std::lock_guard lock(mutex_);
    values_[key] = value;
    return absl::OkStatus();
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Buffer> values_;
};

}  // namespace

std::shared_ptr<Election> FixedLeader(Endpoint endpoint, std::shared_ptr<CoordinatorStore> store) {
  return std::make_shared<Fixed>(std::move(endpoint), std::move(store));
}

std::shared_ptr<CoordinatorStore> NewMemoryStore() { return std::make_shared<MemoryStore>(); }

}  // namespace parashard
