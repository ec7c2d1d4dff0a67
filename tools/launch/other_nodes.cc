#include "tools/launch/other_nodes.h"

#include <utility>

#include "communicator/mesh/retry.h"

namespace parashard {

OtherNodes::OtherNodes(const LaunchSettings& settings, const Runtime* runtime)
    : settings_(settings) {
  if (settings.node_count > 1) runtime_.emplace(runtime->Encrypted());
}

OtherNodes::~OtherNodes() {
  Leave("has stopped");
  if (listener_ != nullptr) listener_->Stop();
}

// Whichever launcher can listen at the master's address is the master.
absl::Status OtherNodes::ListenIfMaster() {
  if (settings_.is_master_derived && settings_.node_rank != 0) return absl::OkStatus();
  PS_ASSIGN_OR_RETURN(listener_, Listener::Bind(*runtime_, *settings_.master));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ProcessSpec>> OtherNodes::Join(const Interrupt& interrupt) {
  if (runtime_) {
    const char* source = settings_.is_master_derived ? "task 0's host" : "--master";
    PS_RETURN_IF_ERROR(AwaitName(*runtime_, source, settings_.master->host, interrupt));
  }
  PS_ASSIGN_OR_RETURN(const Node own, Node::Reserve(settings_, ports_));
  if (!runtime_) return LayOut(settings_, {own}, 0);

  const absl::Status bound = ListenIfMaster();
  if (!bound.ok() && settings_.is_master_derived) {
    return Refused(bound.message(), ". Set PADDLE_MASTER to task 0's host and a free port.");
  }
  rendezvous_ =
      std::make_unique<Rendezvous>(*runtime_, "the master " + settings_.noun(), *settings_.master,
                                   proto::JoinT{.job = settings_.job_id,
                                                .size = settings_.node_count,
                                                .rank = settings_.node_rank.value_or(0),
                                                .noun = settings_.noun(),
                                                .needs_rank = !settings_.node_rank},
                                   listener_.get());
  if (listener_ != nullptr)
    listener_->Start({{proto::Service::Coordinator, rendezvous_->service()}});
  const auto addresses = rendezvous_->Join(own.Encode(), interrupt);
  if (!addresses.ok()) {
    if (listener_ != nullptr || settings_.node_rank != 0 || absl::IsCancelled(addresses.status())) {
      return addresses.status();
    }
    return Refused(addresses.status().message(), " (this node ", bound.message(), ")");
  }
  std::vector<Node> nodes;
  for (const Buffer& encoded : *addresses) {
    PS_ASSIGN_OR_RETURN(nodes.emplace_back(), Node::Decode(encoded.view()));
  }
  return LayOut(settings_, nodes, rendezvous_->rank());
}

// Each run has two barriers: one before it starts, and one that completes or fails when it ends.
absl::Status OtherNodes::BeginRun(const Interrupt& interrupt) {
  run_result_ = {};
  if (!runtime_) return absl::OkStatus();
  PS_RETURN_IF_ERROR(
      Arrive({.number = ++barrier_, .label = "stop its last run"}).Wait(interrupt).status());
  run_result_ = Arrive({.number = ++barrier_, .only_observes = true});
  return absl::OkStatus();
}

void OtherNodes::ReportSuccess() {
  if (listener_ != nullptr) listener_->SetClosing();
  if (!runtime_) return run_result_.Set(Message());
  Arrive({.number = barrier_, .label = "finish"});
}

void OtherNodes::ReportFailure(const std::string& failure) {
  if (runtime_) Arrive({.number = barrier_, .failure = Here(failure)});
}

absl::StatusOr<std::string> OtherNodes::FindLoss(const std::string& own,
                                                 const Interrupt& interrupt) {
  if (!runtime_) return own;
  const auto losses = Arrive({.number = ++barrier_, .label = "look at its processes"},
                             {Buffer::CopyOf(own.empty() ? "" : Here(own))});
  PS_ASSIGN_OR_RETURN(const Message all, losses.Wait(interrupt));
  for (const Buffer& loss : all.arrays) {
    if (!loss.view().empty()) return std::string(loss.view());
  }
  return "";
}

std::string OtherNodes::Here(const std::string& event) const {
  return absl::StrCat(settings_.are_tasks ? "in task " : "on node ", rendezvous_->rank(), ", ",
                      event);
}

std::optional<absl::Status> OtherNodes::run_result() const {
  return run_result_.is_ready() ? std::optional(run_result_.Wait().status()) : std::nullopt;
}

void OtherNodes::Leave(const std::string& reason) {
  if (listener_ != nullptr) listener_->SetClosing();
  if (rendezvous_ != nullptr) rendezvous_->Leave(reason, runtime_->timeouts.goodbye());
}

}  // namespace parashard
