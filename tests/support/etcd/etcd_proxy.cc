#include "tests/support/etcd/etcd_proxy.h"

#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "httplib.h"

namespace parashard {
namespace {

httplib::Result Forward(const Endpoint& member, const EtcdProxy::Request& request) {
  return httplib::Client(member.host, member.port)
      .Post(request.path, request.body, "application/json");
}

}  // namespace

EtcdProxy::EtcdProxy(Endpoint member)
    : member_(std::move(member)), server_(std::make_unique<httplib::Server>()) {
  server_->set_tcp_nodelay(true);
  server_->Post(".*", [this](const httplib::Request& received, httplib::Response& response) {
    const Request request{received.path, received.body};
    std::unique_lock lock(mutex_);
    const Action action = rule_ ? rule_(request) : Action::kForward;
    lock.unlock();
    response.status = httplib::ServiceUnavailable_503;
    if (action == Action::kLoseRequest) return;
    const httplib::Result reply = Forward(member_, request);
    if (!reply || action == Action::kLoseReply) return;
    response.status = reply->status;
    response.set_content(reply->body, "application/json");
  });
  port_ = server_->bind_to_any_port("127.0.0.1");
  if (port_ < 0) throw std::runtime_error("the proxy cannot listen");
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();
}

EtcdProxy::~EtcdProxy() { server_->stop(); }

std::string EtcdProxy::Url(const std::string& job) const {
  return absl::StrCat("etcd://127.0.0.1:", port_, "/", job);
}

void EtcdProxy::SetRule(Rule rule) {
  const std::lock_guard lock(mutex_);
  rule_ = std::move(rule);
}

void EtcdProxy::Deliver(const Request& request) const {
  const httplib::Result reply = Forward(member_, request);
  if (!reply || reply->status != httplib::OK_200) {
    throw std::runtime_error("etcd did not take the delayed request");
  }
}

}  // namespace parashard
