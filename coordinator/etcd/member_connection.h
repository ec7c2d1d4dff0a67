#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "common/clock.h"
#include "common/status.h"
#include "communicator/transport/endpoint.h"
#include "coordinator/etcd/etcd_settings.h"

namespace parashard {

struct HttpReply {
  int status = 0;
  std::string body;
};

// A persistent HTTP or HTTPS connection to one member of etcd. Not thread-safe.
class MemberConnection {
 public:
  // Reads the files of `tls`, and leaves connecting to the first request. An error names the
  // variable of a file that is of no use.
  static absl::StatusOr<std::unique_ptr<MemberConnection>> Create(const Endpoint& member,
                                                                  const EtcdTlsFiles& tls);

  // Does not wait for the member.
  virtual ~MemberConnection() = default;

  // Sends `json`, with `token` unless that is empty. Gives FailedPrecondition if the two sides' TLS
  // settings do not match, and else Unavailable if no reply comes in `timeout`. `stop` ends the
  // wait for a reply, but not the one for a connection.
  virtual absl::StatusOr<HttpReply> Post(const std::string& path, const std::string& json,
                                         const std::string& token, Seconds timeout,
                                         const std::stop_token& stop) = 0;
};

}  // namespace parashard
