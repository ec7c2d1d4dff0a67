#include "communicator/client/session.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "communicator/client/operations.h"
#include "communicator/client/protocol.h"
#include "communicator/client/router.h"
#include "communicator/cluster/role.h"
#include "prometheus/gauge.h"
#include "table/index/shards.h"

namespace parashard {

Session::Session(const Runtime& runtime, uint32_t range, size_t window_bytes,
                 Cancellation& cancellation)
    : range_(range),
      cancellation_(cancellation),
      clock_(runtime.clock),
      unanswered_gauge_(runtime.metrics->Gauge(
          {"trainer_unanswered_bytes", "Bytes of changes that servers have not acknowledged."})),
      window_(window_bytes, kDuplicateWindowSize),
      meter_(*runtime.metrics,
             {"trainer_request_seconds", "Time from making a request to a server to its reply."},
             {"trainer_request_errors_total", "Requests to servers that failed."}) {}

Session::Session(const Runtime& runtime, uint32_t server_index, const Endpoint& endpoint,
                 size_t window_bytes, Cancellation& cancellation)
    : Session(runtime, server_index, window_bytes, cancellation) {
  channel_.emplace(
      runtime, MemberName(true, server_index), endpoint,
      ChannelOptions{
          .on_failure = [&cancellation](const absl::Status& why) { cancellation.Cancel(why); },
          .on_restart = [this] { Resume(); },
          .uses_link = true});
  abort_on_cancel_.emplace(cancellation, [this](const absl::Status& why) { channel_->Abort(why); });
}

Session::Session(const Runtime& runtime, uint32_t range, Router& router, size_t window_bytes,
                 Cancellation& cancellation)
    : Session(runtime, range, window_bytes, cancellation) {
  router_ = &router;
}

Buffer Session::Allocate(size_t bytes) {
  return router_ != nullptr ? router_->Allocate(range_, bytes) : channel_->Allocate(bytes);
}

void Session::AddPollers(std::vector<std::shared_ptr<Poller>>& pollers) {
  if (router_ != nullptr) return router_->AddPollers(range_, pollers);
  if (auto poller = channel_->poller()) pollers.push_back(std::move(poller));
}

void Session::Open(uint32_t server_count, std::function<void(absl::StatusOr<OpenReply>)> on_done) {
  const proto::OpenSessionT open{
      .map_version = ShardMap::kVersion, .server_index = range_, .server_count = server_count};
  proto::TableRequestT request = TableRequest(open);
  {
    const std::lock_guard lock(mutex_);
    shards_ = ShardMap{server_count}.ShardsOf(range_);
    last_sent_.resize(PartitionShards::CountIn(shards_));
    last_applied_.resize(last_sent_.size());
    Address(request, {}, last_sent_);
  }
  Call(std::move(request), {},
       [this, on_done = std::move(on_done)](const absl::StatusOr<Message>& message) {
         if (!message.ok()) return on_done(message.status());
         const auto reply = Unpack<proto::TableReplyT>(message->header, "a server's reply");
         if (!reply.ok()) return on_done(reply.status());
         {
           const std::lock_guard lock(mutex_);
           id_ = reply->session;
         }
         on_done(OpenReply{reply->has_mixed_epochs ? std::nullopt : std::optional(reply->epoch),
                           reply->is_follower, reply->coordinator});
       });
}

void Session::Address(proto::TableRequestT& request, const Frames& arrays,
                      const std::vector<uint64_t>& sequences) const {
  const proto::TableOperationUnion& operation = request.operation;
  uint32_t first = kShardCount;
  uint32_t last = 0;
  const auto include = [&](uint32_t shard) {
    first = std::min(first, shard);
    last = std::max(last, shard);
  };
  // Every partition counts a group's steps, even those that bring it no keys.
  const bool is_step = operation.AsPush() != nullptr && operation.AsPush()->group != 0;
  const size_t stride = is_step ? 0 : FramesPerPart(operation);
  for (size_t frame = 0; stride > 0 && frame < arrays.size(); frame += stride) {
    const std::span<const Key> keys = arrays[frame].As<Key>();
    if (keys.empty()) continue;
    include(ShardOf(keys.front()));
    include(ShardOf(keys.back()));
  }
  if (const auto* list = operation.AsListKeys()) include(ShardOfHash(list->first_hash));
  // See ChangeFirstPartition.
  if (request.sequences.size() == 1) include(shards_.begin);
  if (first > last) std::swap(first, last);
  request.first_partition = PartitionShards::IndexOf(shards_, first);
  request.sequences.assign(sequences.begin() + request.first_partition,
                           sequences.begin() + PartitionShards::IndexOf(shards_, last) + 1);
}

void Session::Resume() {
  std::unique_lock lock(mutex_);
  if (id_ == 0 || is_closing_) return;
  proto::TableRequestT resume = TableRequest(proto::ResumeSessionT());
  Address(resume, {}, last_applied_);
  lock.unlock();
  Call(std::move(resume), {}, [this](const absl::StatusOr<Message>& reply) {
    if (absl::IsDataLoss(reply.status()) || absl::IsFailedPrecondition(reply.status())) {
      cancellation_.Cancel(reply.status());
    }
  });
}

void Session::Close(Channel::ReplyCallback on_reply) {
  is_closing_ = true;
  proto::TableRequestT close = TableRequest(proto::CloseSessionT());
  {
    const std::lock_guard lock(mutex_);
    Address(close, {}, last_sent_);
  }
  Call(std::move(close), {}, std::move(on_reply), Seconds(0.5));
}

void Session::Reset() {
  const std::lock_guard lock(mutex_);
  id_ = 0;
  window_.Reset();
  std::ranges::fill(last_sent_, 0);
  std::ranges::fill(last_applied_, 0);
}

void Session::Read(proto::TableRequestT request, Frames arrays, size_t reply_bytes,
                   Channel::ReplyCallback on_reply) {
  // Read-your-writes: a change that is lost, or waits for credit, arrives after this read. The
  // server then holds the read until it has that change.
  {
    const std::lock_guard lock(mutex_);
    Address(request, arrays, window_.newest() != 0 ? last_sent_ : last_applied_);
  }
  Call(std::move(request), {.arrays = std::move(arrays), .reply_bytes = reply_bytes},
       std::move(on_reply));
}

void Session::Change(proto::TableRequestT request, Frames arrays, Channel::ReplyCallback on_reply) {
  size_t bytes = 0;
  for (const Buffer& array : arrays) bytes += array.size();
  std::unique_lock numbering(numbering_);
  // A failure answers every change, so the wait cannot outlast one.
  const uint64_t place = *window_.Acquire(bytes);
  std::unique_lock lock(mutex_);
  Address(request, arrays, last_sent_);
  const size_t first = request.first_partition;
  for (size_t i = 0; i < request.sequences.size(); ++i)
    request.sequences[i] = ++last_sent_[first + i];
  lock.unlock();
  numbering.unlock();
  unanswered_gauge_.Increment(bytes);
  std::vector<uint64_t> sequences = request.sequences;
  Call(std::move(request), {.arrays = std::move(arrays)},
       [this, place, first, sequences = std::move(sequences), bytes,
        on_reply = std::move(on_reply)](absl::StatusOr<Message> reply) {
         unanswered_gauge_.Decrement(bytes);
         if (reply.ok()) {
           const std::lock_guard applied(mutex_);
           for (size_t i = 0; i < sequences.size(); ++i) {
             last_applied_[first + i] = std::max(last_applied_[first + i], sequences[i]);
           }
         }
         window_.Release(place);
         on_reply(std::move(reply));
       });
}

void Session::ChangeFirstPartition(proto::TableRequestT request, Channel::ReplyCallback on_reply) {
  if (router_ != nullptr) request.sequences.resize(1);
  Change(std::move(request), {}, std::move(on_reply));
}

void Session::Call(proto::TableRequestT request, Message message, Channel::ReplyCallback on_reply,
                   std::optional<Seconds> deadline) {
  {
    const std::lock_guard lock(mutex_);
    request.session = id_;
  }
  request.range = range_;
  auto on_answer = [this, operation = OperationName(request), start = clock_.Now(),
                    on_reply = std::move(on_reply)](absl::StatusOr<Message> reply) {
    meter_.Record(operation, clock_.Now() - start, reply.ok());
    // An error that is not the cancellation's is the server's own, and gets its name.
    const bool is_unnamed = !reply.ok() && channel_ && reply.status() != cancellation_.status();
    on_reply(is_unnamed ? At(channel_->peer(), reply.status()) : std::move(reply));
  };
  if (router_ != nullptr) {
    return router_->Call(std::move(request), std::move(message), std::move(on_answer), deadline);
  }
  message.header = Pack(request);
  channel_->Call(proto::Service::Tables, message, std::move(on_answer), deadline);
}

}  // namespace parashard
