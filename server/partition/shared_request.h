#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "server/partition/gathered_reply.h"
#include "server/partition/row_checks.h"

namespace parashard {

// The scatter half of a request that several partitions serve. The first partition to need its rows
// validates them all, so that a faulty request is refused by every partition. Each then takes the
// slice of its own shards. Thread-safe.
class SharedRequest {
 public:
  // With no `responder`, it is one partition's own share, from its log or its snapshot.
  SharedRequest(uint64_t client, proto::TableRequestT header, Frames arrays,
                std::optional<Responder> responder = std::nullopt)
      : client_(client),
        header_(std::move(header)),
        arrays_(std::move(arrays)),
        responder_(std::move(responder)) {}

  uint64_t client() const { return client_; }
  const proto::TableRequestT& header() const { return header_; }
  const proto::TableOperationUnion& operation() const { return header_.operation; }
  const Frames& arrays() const { return arrays_; }

  // The slices for the partition of `tables`. Empty for an operation that has no rows.
  absl::StatusOr<std::vector<RowPart>> RowsOf(const TableSet& tables);
  // The rows that a read's partitions have filled. RowsOf must have succeeded.
  Frames ReplyArrays() const;

  // One partition's share as it is stored, given its sequence number and what RowsOf gave.
  std::unique_ptr<proto::TableRequestT> StoredHeader(uint64_t sequence) const;
  Frames StoredArrays(std::span<const RowPart> rows) const;

  // Set before the request is shared, to make the partitions refuse it.
  absl::Status refusal;

 private:
  const uint64_t client_;
  const proto::TableRequestT header_;
  const Frames arrays_;
  const std::optional<Responder> responder_;
  // Not std::call_once, which makes a system call each time that it runs its function.
  std::mutex checking_;
  bool is_checked_ = false;
  absl::StatusOr<std::vector<CheckedPart>> parts_;
};

// One partition's share of a request.
struct PartitionRequest {
  std::shared_ptr<SharedRequest> shared;
  uint64_t sequence;
  PartitionResponder responder;
};

}  // namespace parashard
