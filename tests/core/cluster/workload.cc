#include "tests/core/cluster/workload.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "common/flat.h"
#include "table/spec_codec.h"
#include "table/whole_row.h"
#include "tests/support/cluster/stored_tables.h"

namespace parashard {
namespace {

// A gradient of -1 adds 1.
const TableSpec kCounts{"counts", 1, {.lr = 1}};
constexpr uint32_t kSyncClients = 2;
constexpr uint64_t kGroup = 1;
// Many keys are still candidates when the first partitions move.
constexpr uint32_t kShowsToAdmit = 6;

Buffer KeysIn(const ShardOrder& order, ShardRange shards) {
  const size_t first = order.StartOf(shards.begin);
  return order.keys().Slice<Key>(first, order.StartOf(shards.end) - first);
}

}  // namespace

Workload::Workload(SteppedCluster& cluster, uint64_t key_count, uint32_t dim)
    : cluster_(cluster),
      key_count_(key_count),
      adam_{.name = "adam",
            .dim = dim,
            .optimizer = Optimizer::Default(OptimizerKind::kAdam),
            .initializer = Initializer::Uniform(-1, 1, 0),
            .admission = {.count = kShowsToAdmit}},
      highest_read_(key_count) {
  trainers_.reserve(kClients);
  for (uint32_t rank = 0; rank < kClients; ++rank) {
    Trainer& trainer = trainers_.emplace_back(cluster.AddClient(), rank < kSyncClients,
                                              Counters(key_count), Counters(key_count));
    for (const TableSpec& spec : {kCounts, adam_}) {
      proto::CreateTableT create;
      create.spec = EncodeSpec(spec);
      ChangeAll(trainer, TableRequest(std::move(create)));
    }
    if (!trainer.is_sync) continue;
    ChangeAll(trainer,
              TableRequest(proto::BeginStepsT{
                  .group = kGroup, .rank = rank, .trainer_count = kSyncClients, .sync = true}));
  }
  AwaitAll();
}

ShardRange Workload::ShardsOf(size_t range) const {
  return ShardMap{static_cast<uint32_t>(trainers_[0].client.sessions.size())}.ShardsOf(range);
}

float Workload::TotalSent(Key key) const {
  float total = 0;
  for (const Trainer& trainer : trainers_) total += trainer.sent[key];
  return total;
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
            TableRequest(proto::ShrinkT{.name = "counts", .decay = 0.5, .max_unseen_days = 1}));
}

void Workload::Push(uint32_t client) {
  Trainer& trainer = trainers_[client];
  // A session blocks once its window is full.
  const bool is_busy = trainer.open > 0 && (trainer.is_sync || trainer.pushes % 8 == 0);
  if (is_busy || client == kReader) return;
  Random& random = cluster_.random;
  // A small push reaches only some partitions.
  const uint64_t most = random.Below(4) == 0 ? 4 : key_count_ / 4;
  PushKeys(trainer, DrawKeys(random, random.Below(most), key_count_));
}

void Workload::PushKeys(Trainer& trainer, const std::vector<Key>& wanted) {
  ++trainer.pushes;
  const ShardOrder order(wanted);
  for (size_t range = 0; range < trainer.client.sessions.size(); ++range) {
    const Buffer keys = KeysIn(order, ShardsOf(range));
    const size_t count = keys.As<Key>().size();
    if (count == 0 && !trainer.is_sync) continue;
    for (const Key key : keys.As<Key>()) ++trainer.sent[key];
    proto::PushT push;
    push.group = trainer.is_sync ? kGroup : 0;
    push.steps = trainer.is_sync ? 1 : 0;
    for (const char* name : {"counts", "adam"}) {
      push.parts.push_back(std::make_unique<proto::PushPartT>(proto::PushPartT{.name = name}));
    }
    const Frames arrays = {keys,
                           Buffer::CopyOf<float>(std::vector<float>(count, -1)),
                           {},
                           keys,
                           Buffer::CopyOf<float>(DrawGradients(cluster_.random, count * adam_.dim)),
                           {}};
    const auto acknowledge = [&trainer, keys](const Message&) {
      for (const Key key : keys.As<Key>()) ++trainer.acknowledged[key];
    };
    trainer.client.sessions[range].Change(TableRequest(std::move(push)), arrays,
                                          Track(trainer, acknowledge));
  }
}

void Workload::Pull(uint32_t client) {
  Trainer& trainer = trainers_[client];
  if (trainer.open > 16) return;
  const bool awaits_step = trainer.is_sync && cluster_.random.Below(2) == 0;
  PullKeys(trainer, DrawKeys(cluster_.random, key_count_ / 8, key_count_), awaits_step);
}

void Workload::PullKeys(Trainer& trainer, const std::vector<Key>& wanted, bool awaits_step) {
  const ShardOrder order(wanted);
  // A sync push counts only once its whole step is there.
  const bool sees_own = !trainer.is_sync || awaits_step;
  const proto::PullT pull{.parts = {"counts"},
                          .group = awaits_step ? kGroup : 0,
                          .min_steps = awaits_step ? trainer.pushes : 0};
  for (size_t range = 0; range < trainer.client.sessions.size(); ++range) {
    const Buffer keys = KeysIn(order, ShardsOf(range));
    Counters least;
    Counters read_before;
    for (const Key key : keys.As<Key>()) {
      float& sum = least.emplace_back();
      for (const Trainer& other : trainers_)
        sum += &other == &trainer && sees_own ? other.sent[key] : other.acknowledged[key];
      read_before.push_back(highest_read_[key]);
    }
    if (least.empty()) continue;
    const auto check = [this, &trainer, keys, least, read_before](const Message& reply) {
      for (size_t i = 0; i < least.size(); ++i) {
        const Key key = keys.As<Key>()[i];
        const float got = reply.arrays.at(0).As<float>()[i];
        highest_read_[key] = std::max(highest_read_[key], got);
        if (got >= least[i] && got >= read_before[i] && got <= TotalSent(key)) continue;
        trainer.client.failure.Cancel(absl::InternalError(
            absl::StrCat("key ", key, " has ", got, " pushes, but ", least[i], " are due, ",
                         read_before[i], " were read before, and ", TotalSent(key), " were sent")));
      }
    };
    trainer.client.sessions[range].Read(TableRequest(pull), {keys}, least.size() * sizeof(float),
                                        Track(trainer, check));
  }
}

void Workload::RunSyncStep() {
  const std::vector<Key> keys = KeyRange(0, key_count_);
  for (uint32_t rank = 0; rank < kSyncClients; ++rank) {
    PushKeys(trainers_[rank], keys);
    PullKeys(trainers_[rank], keys, /*awaits_step=*/true);
  }
  AwaitAll();
}

void Workload::AwaitAll() {
  cluster_.StepUntil([&] {
    if (trainers_[0].pushes != trainers_[1].pushes)
      Push(trainers_[0].pushes < trainers_[1].pushes ? 0 : 1);
    return std::ranges::all_of(trainers_, [](const Trainer& one) { return one.open == 0; });
  });
  for (const Trainer& trainer : trainers_) Must(trainer.client.failure.status());
}

absl::Status Workload::CheckShows(std::span<const Key> keys,
                                  std::span<const float> whole_rows) const {
  const size_t width = WholeRowSize(adam_.row_size());
  for (size_t i = 0; i < keys.size(); ++i) {
    RowTail tail;
    std::memcpy(&tail, &whole_rows[i * width + PaddedToFour(adam_.row_size())], sizeof(tail));
    const float pushes = TotalSent(keys[i]);
    if (tail.shows == pushes && (tail.is_admitted == 1) == (pushes >= kShowsToAdmit)) continue;
    return absl::InternalError(absl::StrCat("after ", pushes, " pushes, key ", keys[i], " has ",
                                            tail.shows, " shows and ",
                                            tail.is_admitted == 1 ? "a row" : "no row"));
  }
  return absl::OkStatus();
}

uint64_t Workload::CheckTotals() {
  AwaitAll();
  Trainer& reader = trainers_[kReader];
  // All that was sent has been acknowledged, so this pull allows only one value for each key.
  PullKeys(reader, KeyRange(0, key_count_), /*awaits_step=*/false);
  const ShardOrder order(KeyRange(0, key_count_));
  const auto digest = std::make_shared<uint64_t>(0);
  for (size_t range = 0; range < reader.client.sessions.size(); ++range) {
    const Buffer keys = KeysIn(order, ShardsOf(range));
    for (const TableSpec* spec : {&kCounts, &adam_}) {
      const auto check = [this, &reader, digest, range, keys, spec](const Message& reply) {
        const Buffer& rows = reply.arrays.at(0);
        *digest += HashBytes(rows.view(), range);
        if (spec == &adam_)
          reader.client.failure.Check(CheckShows(keys.As<Key>(), rows.As<float>()));
      };
      const size_t bytes = keys.As<Key>().size() * WholeRowSize(spec->row_size()) * sizeof(float);
      reader.client.sessions[range].Read(TableRequest(proto::FetchT{.name = spec->name}), {keys},
                                         bytes, Track(reader, check));
    }
  }
  AwaitAll();
  return *digest;
}

bool Workload::HasSpilled() {
  Trainer& reader = trainers_[kReader];
  const auto has_spilled = std::make_shared<bool>(false);
  const auto look = [has_spilled](const Message& message) {
    const auto reply = Must(Unpack<proto::TableReplyT>(message.header, "a server's reply"));
    for (const auto& table : reply.tables) *has_spilled |= table->rows_in_memory < table->rows;
  };
  for (Session& session : reader.client.sessions)
    session.Read(TableRequest(proto::DescribeT()), {}, 0, Track(reader, look));
  AwaitAll();
  return *has_spilled;
}

}  // namespace parashard
