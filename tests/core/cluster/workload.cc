#include "tests/core/cluster/workload.h"

#include <algorithm>

#include "table/spec_codec.h"
#include "table/whole_row.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

// A gradient of -1 adds 1.
const TableSpec kCounts{"counts", 1, {.lr = 1}};
constexpr uint32_t kSyncClients = 2;

Buffer KeysIn(const ShardOrder& order, ShardRange shards) {
  const size_t first = order.StartOf(shards.begin);
  return order.keys().Slice<Key>(first, order.StartOf(shards.end) - first);
}

}  // namespace

Workload::Workload(SteppedCluster& cluster, uint64_t key_count, uint32_t dim)
    : cluster_(cluster),
      key_count_(key_count),
      adam_{"adam", dim, Optimizer::Default(OptimizerKind::kAdam), Initializer::Uniform(-1, 1, 0)} {
  trainers_.reserve(kClients);
  for (uint32_t rank = 0; rank < kClients; ++rank) {
    Trainer& trainer =
        trainers_.emplace_back(cluster.AddClient(), Counters(key_count), Counters(key_count));
    for (const TableSpec& spec : {kCounts, adam_}) {
      proto::CreateTableT create;
      create.spec = EncodeSpec(spec);
      ChangeAll(trainer, TableRequest(std::move(create)));
    }
    if (rank >= kSyncClients) continue;
    ChangeAll(trainer, TableRequest(proto::BeginStepsT{
                           .group = 1, .rank = rank, .trainer_count = kSyncClients, .sync = true}));
  }
  AwaitAll();
}

ShardRange Workload::ShardsOf(size_t range) const {
  return ShardMap{static_cast<uint32_t>(trainers_[0].client.sessions.size())}.ShardsOf(range);
}

Channel::ReplyCallback Workload::Track(Trainer& trainer,
                                       std::function<void(const Message&)> on_success) {
  ++trainer.open;
  return [&trainer, on_success = std::move(on_success)](const absl::StatusOr<Message>& reply) {
    if (!trainer.client.failure.Check(reply.status())) return;
    --trainer.open;
    if (on_success) on_success(*reply);
  };
}

void Workload::ChangeAll(Trainer& trainer, const proto::TableRequestT& request) {
  for (Session& session : trainer.client.sessions) session.Change(request, {}, Track(trainer));
}

void Workload::Shrink() {
  if (trainers_.back().open > 0) return;
  ChangeAll(trainers_.back(),
            TableRequest(proto::ShrinkT{.name = "adam", .decay = 0.5, .max_unseen_days = 1}));
}

void Workload::Push(uint32_t client) {
  Trainer& trainer = trainers_[client];
  const bool is_sync = client < kSyncClients;
  // A session blocks once its window is full.
  if (trainer.open > 0 && (is_sync || trainer.pushes % 8 == 0)) return;
  ++trainer.pushes;
  Random& random = cluster_.random;
  // A small push reaches only some partitions.
  const ShardOrder order(
      DrawKeys(random, random.Below(random.Below(4) == 0 ? 4 : key_count_ / 4), key_count_));
  for (size_t range = 0; range < trainer.client.sessions.size(); ++range) {
    const Buffer keys = KeysIn(order, ShardsOf(range));
    const size_t count = keys.As<Key>().size();
    if (count == 0 && !is_sync) continue;
    for (const Key key : keys.As<Key>()) ++trainer.sent[key];
    proto::PushT push;
    push.group = push.steps = is_sync ? 1 : 0;
    for (const char* name : {"counts", "adam"}) {
      push.parts.push_back(std::make_unique<proto::PushPartT>(proto::PushPartT{.name = name}));
    }
    const Frames arrays = {keys,
                           Buffer::CopyOf<float>(std::vector<float>(count, -1)),
                           {},
                           keys,
                           Buffer::CopyOf<float>(DrawGradients(random, count * adam_.dim)),
                           {}};
    trainer.client.sessions[range].Change(TableRequest(std::move(push)), arrays,
                                          Track(trainer, [this, &trainer, keys](const Message&) {
                                            ++pushes_acknowledged_;
                                            for (const Key key : keys.As<Key>())
                                              ++trainer.acknowledged[key];
                                          }));
  }
}

void Workload::Pull(uint32_t client) {
  if (trainers_[client].open > 16) return;
  PullKeys(trainers_[client], DrawKeys(cluster_.random, key_count_ / 8, key_count_));
}

void Workload::PullKeys(Trainer& trainer, const std::vector<Key>& wanted) {
  const ShardOrder order(wanted);
  // A sync push counts only once its whole step is there.
  const bool sees_own = &trainer - trainers_.data() >= kSyncClients;
  for (size_t range = 0; range < trainer.client.sessions.size(); ++range) {
    const Buffer keys = KeysIn(order, ShardsOf(range));
    Counters least;
    for (const Key key : keys.As<Key>()) {
      float& sum = least.emplace_back();
      for (const Trainer& other : trainers_)
        sum += &other == &trainer && sees_own ? other.sent[key] : other.acknowledged[key];
    }
    if (least.empty()) continue;
    const auto check = [this, &trainer, keys, least](const Message& reply) {
      for (size_t i = 0; i < least.size(); ++i) {
        const Key key = keys.As<Key>()[i];
        const float got = reply.arrays.at(0).As<float>()[i];
        float most = 0;
        for (const Trainer& other : trainers_) most += other.sent[key];
        if (got >= least[i] && got <= most) continue;
        trainer.client.failure.Cancel(absl::InternalError(
            absl::StrCat("key ", key, " has ", got, ", and not from ", least[i], " to ", most)));
      }
    };
    trainer.client.sessions[range].Read(TableRequest(proto::PullT{.parts = {"counts"}}), {keys},
                                        least.size() * sizeof(float), Track(trainer, check));
  }
}

void Workload::AwaitAll() {
  cluster_.StepUntil([&] {
    if (trainers_.size() == kClients && trainers_[0].pushes != trainers_[1].pushes)
      Push(trainers_[0].pushes < trainers_[1].pushes ? 0 : 1);
    return std::ranges::all_of(trainers_, [](const Trainer& one) { return one.open == 0; });
  });
  for (const Trainer& trainer : trainers_) Must(trainer.client.failure.status());
}

void Workload::Finish() {
  AwaitAll();
  PullKeys(trainers_.back(), KeyRange(0, key_count_));
  AwaitAll();
}

uint64_t Workload::Digest() {
  const ShardOrder order(KeyRange(0, key_count_));
  Trainer& trainer = trainers_.back();
  const auto digest = std::make_shared<uint64_t>(0);
  for (size_t range = 0; range < trainer.client.sessions.size(); ++range) {
    const Buffer keys = KeysIn(order, ShardsOf(range));
    const size_t bytes = keys.As<Key>().size() * WholeRowSize(adam_.row_size()) * sizeof(float);
    trainer.client.sessions[range].Read(TableRequest(proto::FetchT{.name = "adam"}), {keys}, bytes,
                                        Track(trainer, [digest, range](const Message& reply) {
                                          *digest += HashBytes(reply.arrays.at(0).view(), range);
                                        }));
  }
  AwaitAll();
  return *digest;
}

}  // namespace parashard
