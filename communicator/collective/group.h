#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/concurrency/interrupt.h"
#include "communicator/collective/operation.h"

namespace parashard {

// An operation that has been started. Until it has completed, its inputs must not change and its
// outputs are not to be read. Dropping it, or interrupting a wait, does not stop it. Thread-safe.
class Task {
 public:
  virtual ~Task() = default;

  virtual absl::Status Wait(const Interrupt& interrupt) = 0;
  absl::Status Wait() { return Wait(nullptr); }
  virtual bool IsCompleted() = 0;

  // Not part of the API:

  // For a thread that starts no operations, and so does not count in deadlock detection.
  virtual absl::Status WaitInBackground(const Interrupt& interrupt) { return Wait(interrupt); }
};

using TaskPtr = std::shared_ptr<Task>;

// A process group: some of a job's ranks, and the collective operations among them. All members
// must start the same collectives in the same order, and these run in that order. Sends and
// receives are matched in order for each sender and receiver, and run beside the collectives. Roots
// and peers are global ranks. For a process that is not a member, every operation does nothing.
//
// A back end implements Launch. Nothing here reads a tensor's memory, so it may be a device's.
// Thread-safe.
class Group {
 public:
  virtual ~Group() = default;

  // In place. Reduce changes only the tensor of `destination`.
  TaskPtr Broadcast(const Tensor& tensor, int64_t source);
  TaskPtr Reduce(const Tensor& tensor, int64_t destination, ReduceOp op = ReduceOp::kSum);
  TaskPtr AllReduce(const Tensor& tensor, ReduceOp op = ReduceOp::kSum);

  // Lists have a tensor for each member. Only `source` needs `inputs` to scatter. Shapes may
  // differ only in AllToAll, where outputs[r] must have that of what member r sends here.
  TaskPtr Scatter(const Tensor& output, std::vector<Tensor> inputs, int64_t source);
  TaskPtr AllGather(std::vector<Tensor> outputs, const Tensor& input);
  TaskPtr ReduceScatter(const Tensor& output, std::vector<Tensor> inputs,
                        ReduceOp op = ReduceOp::kSum);
  TaskPtr AllToAll(std::vector<Tensor> outputs, std::vector<Tensor> inputs);

  // Each completes only once the other has been started.
  TaskPtr Send(const Tensor& tensor, int64_t destination);
  TaskPtr Recv(const Tensor& tensor, int64_t source);

  TaskPtr Barrier();

  // The general form, which all the methods above call.
  TaskPtr Start(Operation operation);

  uint32_t id() const { return id_; }
  // Global, ascending.
  const std::vector<uint32_t>& ranks() const { return ranks_; }
  // This process's place among them, or -1.
  int rank() const { return rank_; }

 protected:
  Group(uint32_t id, std::vector<uint32_t> ranks, uint32_t global_rank);

  // Called only in a member. The operation has passed its check, or else has its `mistake` set.
  virtual TaskPtr Launch(Operation operation) = 0;

  uint32_t global_rank() const { return global_rank_; }

 private:
  const uint32_t id_;
  const std::vector<uint32_t> ranks_;
  const uint32_t global_rank_;
  int rank_ = -1;
};

}  // namespace parashard
