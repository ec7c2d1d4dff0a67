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

absl::StatusOr<std::vector<Place>> OtherNodes::Meet(const Interrupt& interrupt) {
  if (runtime_) {
    const char* place = settings_.is_master_derived ? "task 0's host" : "--master";
    PS_RETURN_IF_ERROR(AwaitName(*runtime_, place, settings_.master->host, interrupt));
  }
  PS_ASSIGN_OR_RETURN(const Node own, Node::Reserve(settings_, ports_));
  if (!runtime_) return LayOut(settings_, {own}, 0);

  const absl::Status bound = ListenIfMaster();
  if (!bound.ok() && settings_.is_master_derived) {
    return Refused(bound.message(), ". Set PADDLE_MASTER to task 0's host and a free port.");
  }
  rendezvous_ = std::make_unique<Rendezvous>(
      *runtime_, "the master " + settings_.noun(), *settings_.master,
      proto::EnterT{.noun = settings_.noun(),
                    .job = settings_.job_id,
                    .size = settings_.node_count,
                    .rank = settings_.node_rank ? static_cast<int32_t>(*settings_.node_rank) : -1},
      listener_.get());
  if (listener_ != nullptr)
    listener_->Start({{proto::Service::Rendezvous, rendezvous_->service()}});
  const auto seating = rendezvous_->Enter(own.Encode(), interrupt);
  if (!seating.ok()) {
    if (listener_ != nullptr || settings_.node_rank != 0 || absl::IsCancelled(seating.status())) {
      return seating.status();
    }
    return Refused(seating.status().message(), " (this node ", bound.message(), ")");
  }
  rank_ = seating->rank;
  std::vector<Node> nodes;
  for (const std::string& text : seating->values) {
    PS_ASSIGN_OR_RETURN(nodes.emplace_back(), Node::Decode(text));
  }
  return LayOut(settings_, nodes, rank_);
}

// Each run has two rounds: one before it, and one that ends with it.
absl::Status OtherNodes::BeginRun(const Interrupt& interrupt) {
  verdict_ = {};
  if (!runtime_) return absl::OkStatus();
  PS_RETURN_IF_ERROR(rendezvous_->Gather(++round_, "stop its last run").Wait(interrupt).status());
  verdict_ = rendezvous_->Watch(++round_);
  return absl::OkStatus();
}

void OtherNodes::ReportSuccess() {
  if (listener_ != nullptr) listener_->SetClosing();
  runtime_ ? void(rendezvous_->Gather(round_, "finish")) : verdict_.Set(Message());
}

void OtherNodes::ReportFailure(const std::string& failure) {
  if (runtime_) rendezvous_->FailRound(round_, Here(failure));
}

absl::StatusOr<std::string> OtherNodes::FindLoss(const std::string& own,
                                                 const Interrupt& interrupt) {
  if (!runtime_) return own;
  PS_ASSIGN_OR_RETURN(
      const Message all,
      rendezvous_->Gather(++round_, "look at its processes", own.empty() ? "" : Here(own))
          .Wait(interrupt));
  for (const Buffer& loss : all.arrays) {
    if (!loss.view().empty()) return std::string(loss.view());
  }
  return "";
}

std::string OtherNodes::Here(const std::string& event) const {
  return absl::StrCat(settings_.are_tasks ? "in task " : "on node ", rank_, ", ", event);
}

std::optional<absl::Status> OtherNodes::verdict() const {
  return verdict_.is_ready() ? std::optional(verdict_.Wait().status()) : std::nullopt;
}

void OtherNodes::Leave(const std::string& reason) {
  if (listener_ != nullptr) listener_->SetClosing();
  if (rendezvous_ != nullptr) rendezvous_->Quit(reason, /*stays_for_others=*/true);
}

}  // namespace parashard
