#include "communicator/collective/group.h"

#include <algorithm>
#include <utility>

namespace parashard {
namespace {

using Kind = Operation::Kind;

class EndedTask final : public Task {
 public:
  explicit EndedTask(absl::Status result) : result_(std::move(result)) {}

  absl::Status Wait(const Interrupt&) override { return result_; }
  bool IsCompleted() override { return true; }

 private:
  const absl::Status result_;
};

std::vector<Tensor> If(bool condition, const Tensor& tensor) {
  return std::vector(condition ? 1 : 0, tensor);
}

}  // namespace

Group::Group(uint32_t id, std::vector<uint32_t> ranks, uint32_t global_rank)
    : id_(id), ranks_(std::move(ranks)), global_rank_(global_rank) {
  const auto own = std::ranges::find(ranks_, global_rank);
  if (own != ranks_.end()) rank_ = static_cast<int>(own - ranks_.begin());
}

TaskPtr Group::Start(Operation operation) {
  if (rank_ < 0) return std::make_shared<EndedTask>(absl::OkStatus());
  if (operation.mistake.ok()) operation.mistake = operation.Check(ranks_, global_rank_);
  if (operation.mistake.ok()) return Launch(std::move(operation));
  auto failed = std::make_shared<EndedTask>(At(operation.name(), operation.mistake));
  // The others are in this operation too, and must neither wait for it nor take the next for it.
  if (!operation.is_pairwise()) Launch({.kind = operation.kind, .mistake = operation.mistake});
  return failed;
}

TaskPtr Group::Broadcast(const Tensor& tensor, int64_t source) {
  const bool is_root = source == global_rank_;
  return Start({Kind::kBroadcast, If(is_root, tensor), If(!is_root, tensor), source});
}

TaskPtr Group::Reduce(const Tensor& tensor, int64_t destination, ReduceOp op) {
  return Start({Kind::kReduce, {tensor}, If(destination == global_rank_, tensor), destination, op});
}

TaskPtr Group::AllReduce(const Tensor& tensor, ReduceOp op) {
  return Start({.kind = Kind::kAllReduce, .inputs = {tensor}, .outputs = {tensor}, .op = op});
}

TaskPtr Group::Scatter(const Tensor& output, std::vector<Tensor> inputs, int64_t source) {
  if (source != global_rank_) inputs.clear();
  return Start({Kind::kScatter, std::move(inputs), {output}, source});
}

TaskPtr Group::AllGather(std::vector<Tensor> outputs, const Tensor& input) {
  return Start({Kind::kAllGather, {input}, std::move(outputs)});
}

TaskPtr Group::ReduceScatter(const Tensor& output, std::vector<Tensor> inputs, ReduceOp op) {
  return Start(
      {.kind = Kind::kReduceScatter, .inputs = std::move(inputs), .outputs = {output}, .op = op});
}

TaskPtr Group::AllToAll(std::vector<Tensor> outputs, std::vector<Tensor> inputs) {
  return Start({Kind::kAllToAll, std::move(inputs), std::move(outputs)});
}

TaskPtr Group::Send(const Tensor& tensor, int64_t destination) {
  return Start({Kind::kSend, {tensor}, {}, destination});
}

TaskPtr Group::Recv(const Tensor& tensor, int64_t source) {
  return Start({Kind::kRecv, {}, {tensor}, source});
}

TaskPtr Group::Barrier() { return Start({}); }

}  // namespace parashard
