#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "communicator/transport/endpoint.h"

namespace httplib {
class Server;
}

namespace parashard {

// An HTTP proxy on loopback for one member of etcd, which loses the requests or replies that a test
// chooses. The client gets "503 Service Unavailable" in their place. Thread-safe.
class EtcdProxy {
 public:
  struct Request {
    std::string path;
    std::string body;
  };
  enum class Action { kForward, kLoseRequest, kLoseReply };
  // Sees each request, one at a time.
  using Rule = std::function<Action(const Request&)>;

  explicit EtcdProxy(Endpoint member);
  ~EtcdProxy();

  std::string Url(const std::string& job) const;

  // With a null rule, as at first, it forwards everything. The old rule is not called again.
  void SetRule(Rule rule);

  // Sends `request` to the member, as a network that had delayed it would. Throws if that fails.
  void Deliver(const Request& request) const;

 private:
  const Endpoint member_;
  std::mutex mutex_;
  Rule rule_;
  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::jthread thread_;
};

}  // namespace parashard
