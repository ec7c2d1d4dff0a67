#include "server/follower/read_service.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "communicator/client/operations.h"
#include "server/shared_metrics.h"
#include "table/index/shard_order.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

uint64_t SessionFor(ShardRange shards) { return uint64_t{shards.begin} << 32 | shards.end; }

ShardRange ShardsOf(uint64_t session) {
  return {static_cast<uint32_t>(session >> 32),
          std::min(static_cast<uint32_t>(session), kShardCount)};
}

absl::Status ReadOnly() { return Refused("it follows a checkpoint folder, and is read-only"); }

}  // namespace

ReadService::ReadService(const Runtime& runtime, VersionCache& cache, ShardRange shards,
                         int threads)
    : runtime_(runtime), cache_(cache), shards_(shards) {
  for (int i = 0; i < threads; ++i) readers_.push_back(NewThreadExecutor());
}

void ReadService::Handle(Request request) {
  const auto call = inbox_.Put(std::move(request));
  if (!call) return;
  readers_[next_reader_++ % readers_.size()]->Post([this, call] {
    const Request taken = inbox_.Take(*call);
    taken.responder.Reply(Answer(taken));
  });
}

void ReadService::Tick() {
  if (runtime_.clock.Now() < next_publication_) return;
  next_publication_ = runtime_.clock.Now() + runtime_.timeouts.heartbeat();
  readers_[0]->Post([this] { PublishMetrics(); });
}

void ReadService::PublishMetrics() {
  CollectedMetrics collected{.time = runtime_.clock.Now()};
  AddResidentBytes(collected);
  if (const std::vector<Weights::Ptr> held = cache_.List(); !held.empty()) {
    const Weights& newest = *held[0];
    collected.Add({"server_version", "The newest version that a follower holds."}, newest.number());
    for (size_t table = 0; table < newest.tables().size(); ++table) {
      const TableSpec& spec = newest.tables()[table];
      collected.Add(kRowsMetric, newest.CountRows(table, shards_),
                    {{"table", spec.name}, {"tier", "memory"}});
      collected.Add(kDimMetric, spec.dim, {{"table", spec.name}});
    }
  }
  runtime_.metrics->Publish("tables", std::move(collected));
}

absl::StatusOr<Message> ReadService::Answer(const Request& request) {
  PS_ASSIGN_OR_RETURN(const auto header,
                      Unpack<proto::TableRequestT>(request.message.header, "a table request"));
  request.responder.Name(OperationName(header));
  const proto::TableOperationUnion& operation = header.operation;
  if (const auto* pull = operation.AsPull()) return Pull(*pull, request);
  if (const auto* open = operation.AsOpenSession()) return Open(*open);
  if (const auto* describe = operation.AsDescribe()) return Describe(header.session, *describe);
  if (operation.AsListVersions() != nullptr) {
    proto::TableReplyT reply;
    for (const Weights::Ptr& held : cache_.List())
      reply.versions.emplace_back(held->id(), held->number());
    return Message{Pack(reply)};
  }
  // What a client sends to attach to a table changes nothing.
  if (const auto* create = operation.AsCreateTable()) {
    PS_RETURN_IF_ERROR(Attach(*create));
  } else if (const auto* insert = operation.AsInsert()) {
    if (insert->overwrites) return ReadOnly();
  } else if (operation.AsResumeSession() == nullptr && operation.AsCloseSession() == nullptr) {
    return ReadOnly();
  }
  return Message{};
}

absl::StatusOr<Message> ReadService::Open(const proto::OpenSessionT& open) const {
  PS_ASSIGN_OR_RETURN(const ShardRange wanted, ShardsAt(open));
  if (wanted.begin < shards_.begin || wanted.end > shards_.end) {
    return Refused("the client's list makes it --shard ", open.server_index, "/", open.server_count,
                   ", but it holds other shards. List all the followers, in the order of --shard.");
  }
  proto::TableReplyT reply;
  reply.session = SessionFor(wanted);
  reply.is_follower = true;
  return Message{Pack(reply)};
}

absl::StatusOr<VersionCache::Version> ReadService::Find(uint64_t id) {
  if (std::optional<VersionCache::Version> version = cache_.Use(id)) return *std::move(version);
  if (id == 0) return Refused("no version has been published in the folder that it follows");
  return absl::AbortedError("it no longer holds the version of this snapshot. Take a new one.");
}

absl::StatusOr<Message> ReadService::Describe(uint64_t session, const proto::DescribeT& describe) {
  PS_ASSIGN_OR_RETURN(const VersionCache::Version version, Find(describe.version));
  proto::TableReplyT reply;
  for (const TableSpec& spec : version.weights->tables()) {
    const uint64_t rows = version.weights->CountRows(reply.tables.size(), ShardsOf(session));
    proto::TableInfoT& info = *reply.tables.emplace_back(std::make_unique<proto::TableInfoT>());
    info.spec = EncodeSpec(spec);
    info.rows = info.rows_in_memory = rows;
  }
  reply.card.assign(version.card.view().begin(), version.card.view().end());
  return Message{Pack(reply)};
}

absl::StatusOr<Message> ReadService::Pull(const proto::PullT& pull, const Request& request) {
  const Frames& keys = request.message.arrays;
  if (pull.group != 0) return ReadOnly();
  if (keys.size() != pull.parts.size()) return Invalid("a pull needs one frame for each part");
  PS_ASSIGN_OR_RETURN(const VersionCache::Version version, Find(pull.version));
  Message reply;
  size_t reply_bytes = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    PS_ASSIGN_OR_RETURN(const size_t table, version.weights->FindTable(pull.parts[i]));
    const size_t floats = keys[i].size() / sizeof(Key) * version.weights->tables()[table].dim;
    // The client can still change what lies in shared memory.
    const Buffer own = Buffer::CopyOf(keys[i].view());
    if (own.size() % sizeof(Key) != 0 || !IsInShardOrder(own.As<Key>(), shards_) ||
        floats * sizeof(float) > kMaxFrameBytes) {
      return Invalid("table ", Quoted(pull.parts[i]),
                     ": the keys are not one frame of this server's");
    }
    PS_RETURN_IF_ERROR(request.responder.CheckReplySize(reply_bytes += floats * sizeof(float)));
    version.weights->Pull(table, own.As<Key>(),
                          pull.zeros_for_missing ? OnMissing::kZeros : OnMissing::kInitialValue,
                          reply.arrays.emplace_back(Buffer::Allocate<float>(floats)).As<float>());
  }
  return reply;
}

absl::Status ReadService::Attach(const proto::CreateTableT& create) {
  PS_ASSIGN_OR_RETURN(const TableSpec wanted, DecodeSpec(create.spec.get()));
  PS_ASSIGN_OR_RETURN(const VersionCache::Version version, Find(0));
  PS_ASSIGN_OR_RETURN(const size_t table, version.weights->FindTable(wanted.name));
  return version.weights->tables()[table].CheckAttach(wanted);
}

}  // namespace parashard
