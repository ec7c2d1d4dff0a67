#pragma once

// How devices reach each other: what NCCL does, and no more. Like gpu/device/backend.h, this is
// implemented across a boundary that only plain values cross.

#include <cstddef>

#include "communicator/collective/arithmetic.h"
#include "gpu/device/backend.h"

namespace parashard {

struct LinkId {
  char bytes[128];
};

// A rank's part in moving `count` values, which is not 0. `from` and `to` are the same or apart;
// where one has a part for each rank, the other is this rank's part of it, or apart.
struct Transfer {
  enum class Kind {
    kCopy,       // Within the device.
    kBroadcast,  // Only the root needs `from`.
    kReduce,     // Only the root needs `to`.
    kAllReduce,
    kAllGather,      // `to` has `count` values for each rank, in rank order.
    kReduceScatter,  // `from` has `count` values for each rank, in rank order.
    kSend,           // To another rank.
    kRecv,
  };

  Kind kind;
  const void* from;
  void* to;
  size_t count;
  DataType type = DataType::kUint8;  // Another only for reductions.
  ReduceOp op = ReduceOp::kSum;
  int peer = 0;  // The place of the root, or of the other end.
};

// One rank's end of an NCCL communicator, with a CUDA stream of its own. It is used only by the
// thread that opened it, and closed before it is deleted. After a failure it can only be aborted.
class Link {
 public:
  virtual ~Link() = default;

  // Whether connecting, or else the last batch, is done. It does not wait.
  virtual Failure Poll(bool& is_done) = 0;

  // Once Poll has said so, starts a batch, which follows the work before `after`. Its copies run
  // first, in order, and then all the rest at once. It does not wait.
  virtual Failure Start(const Event& after, const Transfer* transfers, size_t count) = 0;

  // Both may wait for the other ranks to end their links. Close is for an idle link, and delivers
  // what it has sent. After Abort, the device no longer uses the last batch's memory.
  virtual Failure Close() = 0;
  virtual Failure Abort() = 0;
};

// The caller deletes what it gets, before the back end ends.
class Links {
 public:
  virtual ~Links() = default;

  // This counts as a call of the back end.
  virtual Failure NewId(LinkId& id) = 0;

  // Starts to connect to the other `size` - 1 ranks that open `id`. Any thread may call this.
  virtual Failure Open(const LinkId& id, int size, int rank, Link*& link) = 0;
};

}  // namespace parashard
