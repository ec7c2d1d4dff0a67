#include "communicator/client/gpu_pass_client.h"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "common/concurrency/completion.h"
#include "common/concurrency/interrupt.h"
#include "common/random.h"
#include "common/text.h"
#include "communicator/client/servers.h"
#include "communicator/client/whole_rows.h"
#include "table/index/shard_order.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

// The keys [first, first + count): what one request carries.
struct Piece {
  uint32_t server;
  size_t first;
  size_t count;
};

// Each request is one frame of rows, as a server reserves memory for a whole request at once.
// The servers take turns, so that none is idle while another's window is full.
std::vector<Piece> SplitIntoPieces(TableClient& client, std::span<const Key> keys, size_t width) {
  const size_t frame_bytes = std::min(client.options().frame_bytes, kMaxFrameBytes / 2);
  const size_t max_keys = std::max<size_t>(1, frame_bytes / (width * sizeof(float)));
  const ShardMap map = client.servers().map();
  std::vector<Piece> pieces;
  for (size_t offset = 0, taken = 0; taken < keys.size(); offset += max_keys) {
    for (uint32_t server = 0; server < map.server_count; ++server) {
      const size_t first = FindShardStart(keys, map.ShardsOf(server).begin) + offset;
      const size_t end = FindShardStart(keys, map.ShardsOf(server).end);
      if (first >= end) continue;
      pieces.push_back({server, first, std::min(max_keys, end - first)});
      taken += pieces.back().count;
    }
  }
  return pieces;
}

absl::Status CheckBatch(const TableSpec& spec, std::span<const Key> keys, size_t floats) {
  PS_RETURN_IF_ERROR(CheckWholeShape(spec, keys.size(), floats));
  const auto fault = std::ranges::adjacent_find(keys, std::greater_equal(), Mix);
  if (fault == keys.end()) return absl::OkStatus();
  return Invalid("table ", Quoted(spec.name), ": key ", fault[1],
                 " is repeated, or out of the order of hashes");
}

}  // namespace

GpuPassClient::GpuPassClient(TableClient& client, uint64_t pass_id)
    : client_(client), pass_id_(pass_id) {}

GpuPassClient::~GpuPassClient() {
  if (!may_hold_lease_) return;
  client_.servers().TellAll(TableRequest(proto::GiveUpLeaseT{.pass_id = pass_id_}));
}

absl::Status GpuPassClient::Lease(std::span<const TableSpec> tables, const Interrupt& interrupt) {
  Servers& servers = client_.servers();
  if (may_hold_lease_ && !servers.is_cancelled()) {
    return Refused("the pass has already leased its tables");
  }
  has_no_tables_ = tables.empty();
  if (has_no_tables_) return absl::OkStatus();
  for (const TableSpec& spec : tables) PS_RETURN_IF_ERROR(spec.Validate());
  PS_RETURN_IF_ERROR(servers.Epoch().status());

  const Runtime& runtime = servers.runtime();
  // Servers look for silent clients once a heartbeat.
  const Seconds timeout = runtime.timeouts.peer + 3 * runtime.timeouts.heartbeat();
  const Seconds end = runtime.clock.Now() + timeout;
  // Two passes that each got some of the servers must not try again in step.
  Random jitter(pass_id_);
  for (bool is_first = true;; is_first = false) {
    const bool is_last = runtime.clock.Now() >= end;
    absl::Status leased = TryLease(tables);
    if (!absl::IsAborted(leased) || servers.is_cancelled()) return leased;
    if (is_last) {
      return Refused(leased.message(), ", which has not ended within ", FormatSeconds(timeout),
                     ". Only one job at a time can train a table by passes.");
    }
    if (is_first) runtime.log(absl::StrCat(leased.message(), "; waiting for it to end"));
    const Seconds pause = runtime.timeouts.heartbeat() * (0.1 + 0.4 * jitter.Uniform());
    PS_RETURN_IF_ERROR(Sleep(runtime.clock, pause, interrupt));
  }
}

absl::Status GpuPassClient::TryLease(std::span<const TableSpec> tables) {
  proto::LeaseT lease;
  lease.pass_id = pass_id_;
  for (const TableSpec& spec : tables) lease.tables.push_back(EncodeSpec(spec));
  Servers& servers = client_.servers();
  absl::Status leased = servers.ChangeAll(TableRequest(std::move(lease))).status();
  may_hold_lease_ = leased.ok();
  if (leased.ok()) return leased;
  // The servers that refused the lease refuse this too. Unlike GiveUpLease, this change cannot
  // overtake the next try.
  servers.ChangeAll(TableRequest(proto::EndLeaseT{.pass_id = pass_id_})).IgnoreError();
  may_hold_lease_ = servers.is_cancelled();
  return leased;
}

absl::Status GpuPassClient::BeginWriteBack() {
  if (has_no_tables_) return absl::OkStatus();
  const proto::BeginWriteBackT begin{.pass_id = pass_id_};
  absl::Status begun = client_.servers().ChangeAll(TableRequest(begin)).status();
  // Giving up would leave the servers that have agreed incomplete.
  if (!begun.ok()) End().IgnoreError();
  return begun;
}

absl::Status GpuPassClient::End() {
  if (has_no_tables_) return absl::OkStatus();
  const proto::EndLeaseT end{.pass_id = pass_id_};
  PS_RETURN_IF_ERROR(client_.servers().ChangeAll(TableRequest(end)).status());
  may_hold_lease_ = false;
  return absl::OkStatus();
}

absl::StatusOr<bool> GpuPassClient::IsUnchangedSince(uint64_t earlier_pass_id,
                                                     const Interrupt& interrupt) {
  // No pass has this id, and it is the answer of a server that knows of none.
  if (earlier_pass_id == 0) return false;
  if (has_no_tables_) return true;
  const proto::DescribeLeaseT describe{.pass_id = pass_id_};
  PS_ASSIGN_OR_RETURN(const Servers::Replies replies,
                      client_.servers().ReadAll(TableRequest(describe), interrupt));
  return std::ranges::all_of(replies, [&](const proto::TableReplyT& reply) {
    return reply.unchanged_since == earlier_pass_id;
  });
}

absl::Status GpuPassClient::Fetch(const TableSpec& spec, std::span<const Key> keys,
                                  std::span<float> rows, const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(CheckBatch(spec, keys, rows.size()));
  if (keys.empty()) return absl::OkStatus();
  Servers& servers = client_.servers();
  PS_RETURN_IF_ERROR(servers.Epoch().status());
  const size_t width = WholeRowSize(spec.row_size());
  const std::vector<Piece> pieces = SplitIntoPieces(client_, keys, width);
  std::deque<Future<absl::StatusOr<Message>>> replies;
  for (const auto& [server, first, count] : pieces) {
    servers[server].Read(TableRequest(proto::FetchT{.pass_id = pass_id_, .name = spec.name}),
                         {Buffer::CopyOf(keys.subspan(first, count))},
                         count * width * sizeof(float),
                         [reply = replies.emplace_back()](absl::StatusOr<Message> message) {
                           reply.Set(std::move(message));
                         });
  }
  for (const Piece& piece : pieces) {
    PS_ASSIGN_OR_RETURN(const Message reply, replies.front().Wait(interrupt));
    replies.pop_front();
    if (reply.arrays.size() != 1 || reply.arrays[0].size() != piece.count * width * sizeof(float)) {
      return Refused("table ", Quoted(spec.name), ": server ", piece.server,
                     " sent rows of another size than was expected");
    }
    std::ranges::copy(reply.arrays[0].As<float>(), &rows[piece.first * width]);
  }
  return absl::OkStatus();
}

absl::Status GpuPassClient::WriteBack(const TableSpec& spec, std::span<const Key> keys,
                                      std::span<const float> rows) {
  PS_RETURN_IF_ERROR(CheckBatch(spec, keys, rows.size()));
  const size_t width = WholeRowSize(spec.row_size());
  const Buffer key_buffer = Buffer::Allocate<Key>(keys.size());
  const Buffer row_buffer = Buffer::Allocate<float>(rows.size());
  size_t changed = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (TailOf(rows, width, i).has_changed == 0) continue;
    key_buffer.As<Key>()[changed] = keys[i];
    std::copy_n(&rows[i * width], width, &row_buffer.As<float>()[changed++ * width]);
  }
  if (changed == 0) return absl::OkStatus();
  const std::span<const Key> changed_keys = key_buffer.As<Key>().first(changed);
  PS_RETURN_IF_ERROR(
      CheckWholeRows(spec, changed_keys, row_buffer.As<float>().first(changed * width)));
  Servers& servers = client_.servers();
  PS_RETURN_IF_ERROR(servers.Epoch().status());
  const std::vector<Piece> pieces = SplitIntoPieces(client_, changed_keys, width);
  const auto applied = std::make_shared<Completion>(pieces.size());
  for (const auto& [server, first, count] : pieces) {
    servers[server].Change(
        TableRequest(proto::WriteBackT{.pass_id = pass_id_, .name = spec.name}),
        {key_buffer.Slice<Key>(first, count),
         row_buffer.Slice<float>(first * width, count * width)},
        [applied](const absl::StatusOr<Message>& reply) { applied->FinishPart(reply.status()); });
  }
  return applied->Wait();
}

}  // namespace parashard
