#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/status.h"
#include "coordinator/etcd/etcd_settings.h"
#include "coordinator/etcd/member_connection.h"
#include "nlohmann/json_fwd.hpp"

namespace parashard {

struct EtcdEntry {
  std::string value;
  int64_t create_revision = 0;
  int64_t mod_revision = 0;
  int64_t lease = 0;
};

// Atomic and linearizable. It writes only if all its conditions hold, and then reads in any case.
struct EtcdTransaction {
  enum class Field { kCreateRevision, kModRevision, kLease };
  // A key that does not exist has 0 in each field.
  struct Condition {
    std::string key;
    Field field;
    int64_t equals;
  };
  struct Put {
    std::string key;
    std::string value;
    int64_t lease = 0;
  };
  // The keys [begin, end).
  struct Range {
    std::string begin;
    std::string end;
  };

  std::vector<Condition> conditions;
  std::vector<Put> puts;
  std::vector<Range> deletions;
  std::vector<std::string> reads_on_success;
  std::vector<std::string> reads_on_failure;
};

struct EtcdOutcome {
  bool succeeded = false;
  int64_t revision = 0;  // Of all etcd, after the transaction.
  std::vector<std::optional<EtcdEntry>> reads;
};

// A client of etcd's JSON gateway, with fail-over among the members and renewal of its token.
//
// A call tries each member at most once, beginning with the last one that answered. Its request
// may thus take effect more than once, and even after the call has returned. Unavailable means that
// no member served it, and ResourceExhausted that etcd's database is full. Both may pass.
//
// Thread-safe.
class EtcdClient {
 public:
  struct Limits {
    Seconds timeout{1};  // For each member.
    std::stop_token stop;
  };

  // Checks the TLS files, and does not connect.
  static absl::StatusOr<std::shared_ptr<EtcdClient>> Create(EtcdSettings settings);

  absl::StatusOr<EtcdOutcome> Commit(const EtcdTransaction& transaction, const Limits& limits);

  // Gives the new lease's id.
  absl::StatusOr<int64_t> GrantLease(int seconds_to_live, const Limits& limits);
  // Does nothing to a lease that has expired.
  absl::Status KeepAlive(int64_t lease, const Limits& limits);
  absl::Status RevokeLease(int64_t lease, const Limits& limits);

  const EtcdSettings& settings() const { return settings_; }

 private:
  explicit EtcdClient(EtcdSettings settings);

  absl::StatusOr<nlohmann::json> Call(const std::string& path, const nlohmann::json& request,
                                      const Limits& limits);
  absl::StatusOr<nlohmann::json> CallMember(size_t member, const std::string& path,
                                            const std::string& request, const Limits& limits);
  absl::StatusOr<nlohmann::json> Post(size_t member, const std::string& path,
                                      const std::string& request, const std::string& token,
                                      const Limits& limits);
  // Adds to one of etcd's own errors what the user can do about it.
  absl::Status WithAdvice(const absl::Status& error) const;

  const EtcdSettings settings_;
  std::atomic<size_t> preferred_member_;
  std::atomic<bool> has_been_served_ = false;

  std::mutex mutex_;
  std::string token_;
  std::vector<std::vector<std::unique_ptr<MemberConnection>>> idle_;  // By member.
};

}  // namespace parashard
