#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/os/environment.h"
#include "common/status.h"
#include "communicator/transport/endpoint.h"

namespace parashard {

inline constexpr char kEtcdCaVariable[] = "PARASHARD_ETCD_CACERT";
inline constexpr char kEtcdCertificateVariable[] = "PARASHARD_ETCD_CERT";
inline constexpr char kEtcdKeyVariable[] = "PARASHARD_ETCD_KEY";
inline constexpr char kEtcdUserVariable[] = "PARASHARD_ETCD_USER";
inline constexpr char kEtcdPasswordVariable[] = "PARASHARD_ETCD_PASSWORD";

// The paths of PEM files. Those that are not set are empty.
struct EtcdTlsFiles {
  bool is_enabled() const { return !ca.empty() || !certificate.empty(); }

  std::string ca;
  std::string certificate;
  std::string key;
};

// Where a job's etcd is, and the credentials for it.
struct EtcdSettings {
  // Reads "etcd://HOST:PORT[,HOST:PORT...]/JOB" and the variables above. Opens no file. No error
  // repeats a password.
  static absl::StatusOr<EtcdSettings> Parse(std::string_view url, const Variables& variables);

  std::string url() const;
  // What all the job's keys begin with.
  std::string prefix() const;

  std::vector<Endpoint> members;
  std::string job;
  EtcdTlsFiles tls;
  std::string user;
  std::string password;
};

}  // namespace parashard
