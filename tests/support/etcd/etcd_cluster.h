#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "common/os/subprocess.h"
#include "communicator/transport/endpoint.h"
#include "communicator/transport/reserved_port.h"

namespace parashard {

// Waits until `condition` holds. Fails the test by throwing if a minute does not suffice.
void Eventually(const std::function<bool()>& condition,
                std::source_location caller = std::source_location::current());

// Real etcd servers on loopback, from the program that PARASHARD_ETCD names. Errors fail the test
// by throwing. Not thread-safe.
class EtcdCluster {
 public:
  struct Options {
    size_t members = 3;
    // The members then require a client's certificate, from the authority "ca".
    bool uses_tls = false;
    std::vector<std::string> flags;
  };

  // Returns once the members have a leader.
  explicit EtcdCluster(Options options);
  ~EtcdCluster();

  Endpoint endpoint(size_t member) const;
  std::string Url(const std::string& job) const;

  // The member that is etcd's own leader. All must be running.
  size_t Leader() const;

  void Kill(size_t member);
  // Starts a killed member on its old data, and does not wait for it.
  void Start(size_t member);
  void Freeze(size_t member);
  void Thaw(size_t member);

  // Runs etcdctl as the root user, and gives its output.
  std::string Control(const std::vector<std::string>& arguments,
                      const std::string& input = "") const;

  // Turns authentication on, with a user who may read and write the keys under `prefix`.
  void RequireUser(const std::string& user, const std::string& password, const std::string& prefix);

  // Writes the files NAME.crt and NAME.key, for 127.0.0.1. With no `issuer` it is an authority.
  void MakeCertificate(const std::string& name, const std::string& subject,
                       const std::string& issuer = "") const;
  // With TLS there are "ca.crt", and "client.crt" and "client.key", which have no common name.
  std::string Path(const std::string& file) const { return folder_ / file; }

 private:
  struct Member {
    ReservedPort client_port;
    ReservedPort peer_port;
    std::unique_ptr<Subprocess> process;
  };

  std::string ClientUrl(size_t member) const;
  std::string PeerUrl(size_t member) const;
  absl::StatusOr<std::string> TryControl(const std::vector<std::string>& arguments,
                                         const std::string& input = "") const;

  const Options options_;
  const std::filesystem::path folder_;
  std::vector<Member> members_;
  bool requires_user_ = false;
};

}  // namespace parashard
