#include "communicator/client/table_client.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "common/random.h"
#include "common/text.h"
#include "communicator/client/published_version.h"
#include "communicator/client/servers.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

constexpr size_t kMaxHeaderPerPart = TableSpec::kMaxNameSize + 64;

Buffer KeysOf(const Slice& slice, std::span<const TableKeys> batches) {
  return batches[slice.batch].order->keys().Slice<Key>(slice.first, slice.count);
}

size_t RowBytesOf(const Slice& slice, std::span<const TableKeys> batches) {
  return slice.count * batches[slice.batch].spec->dim * sizeof(float);
}

// Adds an empty slice for each table that has keys only on other servers. A table that takes no
// changes, as when a GPU pass has leased it, then makes all servers refuse the call, not just some.
void NameEveryTable(std::span<const TableKeys> batches, std::vector<Slice>& slices) {
  std::vector<bool> is_named(batches.size());
  for (const Slice& slice : slices) is_named[slice.batch] = true;
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    if (!is_named[batch] && batches[batch].order->size() > 0) slices.push_back({batch, 0, 0});
  }
}

Channel::ReplyCallback FinishPartOf(std::shared_ptr<Completion> completion) {
  return [completion = std::move(completion)](const absl::StatusOr<Message>& reply) {
    completion->FinishPart(reply.status());
  };
}

ValueKind KindOf(const TableGradients& batch, bool is_push) {
  if (!is_push) return ValueKind::kWeights;
  return batch.are_weight_deltas ? ValueKind::kWeightDeltas : ValueKind::kGradients;
}

// For each distinct key. Empty if each has just one show.
absl::StatusOr<std::vector<Counts>> SumCounts(const TableGradients& batch) {
  const ShardOrder& order = *batch.keys.order;
  const std::span<const uint32_t> inverse = order.inverse();
  if (batch.keys.spec->is_dense() || (batch.counts.empty() && inverse.size() == order.size())) {
    return std::vector<Counts>();
  }
  if (!batch.counts.empty() && batch.counts.size() != inverse.size()) {
    return Invalid("table ", Quoted(batch.keys.spec->name), ": there are ",
                   Counted(inverse.size(), "key"), ", but shows and clicks for ",
                   WithCommas(batch.counts.size()));
  }
  if (order.is_identity()) {
    PS_RETURN_IF_ERROR(CheckCounts(*batch.keys.spec, order.keys().As<Key>(), batch.counts));
    return std::vector(batch.counts.begin(), batch.counts.end());
  }
  // A float would stop growing at 2^24.
  std::vector<std::pair<double, double>> totals(order.size());
  for (size_t i = 0; i < inverse.size(); ++i) {
    const Counts more = batch.counts.empty() ? kOneShow : batch.counts[i];
    totals[inverse[i]].first += more.shows;
    totals[inverse[i]].second += more.clicks;
  }
  std::vector<Counts> sums(totals.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = {static_cast<float>(totals[i].first), static_cast<float>(totals[i].second)};
  }
  if (!batch.counts.empty())
    PS_RETURN_IF_ERROR(CheckCounts(*batch.keys.spec, order.keys().As<Key>(), sums));
  return sums;
}

// The rows of `rows` whose keys lie in `shards`, summed or picked for each distinct key, and
// checked. They are written once, to memory that `session` can send as it is.
absl::StatusOr<std::vector<Buffer>> ArrangeRows(std::span<const TableGradients> rows, bool is_push,
                                                ShardRange shards, Session& session) {
  const auto count_of = [&](const TableKeys& keys) {
    return keys.order->StartOf(shards.end) - keys.order->StartOf(shards.begin);
  };
  size_t floats = 0;
  for (const TableGradients& batch : rows) floats += count_of(batch.keys) * batch.keys.spec->dim;
  const Buffer all = session.Allocate(floats * sizeof(float));
  std::vector<Buffer> arranged;
  floats = 0;
  for (const TableGradients& batch : rows) {
    const auto& [spec, order] = batch.keys;
    const size_t first = order->StartOf(shards.begin);
    const std::span<const Key> keys = order->keys().As<Key>().subspan(first, count_of(batch.keys));
    const std::span<float> out =
        arranged.emplace_back(all.Slice<float>(floats, keys.size() * spec->dim)).As<float>();
    floats += out.size();
    is_push ? order->SumRows(batch.values, spec->dim, first, out)
            : order->LastRows(batch.values, spec->dim, first, out);
    PS_RETURN_IF_ERROR(CheckValues(*spec, KindOf(batch, is_push), keys, out));
  }
  return arranged;
}

}  // namespace

TableClient::TableClient(const Runtime& runtime, ServerSource servers, Cancellation& cancellation,
                         TableClientOptions options)
    : options_(options),
      other_pushes_(UniqueId()),
      servers_(std::make_unique<Servers>(runtime, std::move(servers), options.window_bytes,
                                         cancellation)) {}

TableClient::~TableClient() = default;

absl::Status TableClient::Connect() { return servers_->Connect(); }

template <typename Operation>
absl::Status TableClient::ChangeAll(Operation operation) {
  PS_RETURN_IF_ERROR(servers_->Epoch().status());
  return servers_->ChangeAll(TableRequest(std::move(operation))).status();
}

absl::StatusOr<uint64_t> TableClient::ResolveVersion(uint64_t version, const Interrupt& interrupt) {
  if (version != 0 || !servers_->are_followers()) return version;
  PS_ASSIGN_OR_RETURN(const PublishedVersion newest, PublishedVersion::Take(*servers_, interrupt));
  return newest.id;
}

std::vector<Slice> TableClient::SlicesOf(size_t server, std::span<const TableKeys> batches) const {
  return SliceKeys(batches, servers_->map().ShardsOf(server),
                   std::min(options_.frame_bytes, kMaxFrameBytes / 2));
}

absl::Status TableClient::CreateTable(const TableSpec& spec, bool takes_any_seed) {
  PS_RETURN_IF_ERROR(spec.Validate());
  // Followers can only attach, and may still be waiting for their first version.
  PS_RETURN_IF_ERROR(Connect());
  PS_RETURN_IF_ERROR(ResolveVersion(0, nullptr).status());
  proto::CreateTableT create;
  create.takes_any_seed = takes_any_seed;
  create.spec = EncodeSpec(spec);
  if (servers_->size() > 1 || servers_->is_cluster()) {
    proto::CreateTableT check = create;
    check.only_checks = true;
    PS_RETURN_IF_ERROR(ChangeAll(std::move(check)));
    // If two clients create one name with different settings, the first partition decides for all.
    const auto decided = std::make_shared<Completion>(1);
    (*servers_)[0].ChangeFirstPartition(TableRequest(create), FinishPartOf(decided));
    PS_RETURN_IF_ERROR(decided->Wait());
  }
  return ChangeAll(std::move(create));
}

absl::Status TableClient::TuneTable(const TableSpec& spec) {
  PS_RETURN_IF_ERROR(spec.Validate());
  proto::TuneTableT tune;
  tune.spec = EncodeSpec(spec);
  return ChangeAll(std::move(tune));
}

absl::Status TableClient::SetDate(Day day) { return ChangeAll(proto::SetDateT{.day = day}); }

absl::Status TableClient::DropTable(const std::string& table) {
  return ChangeAll(proto::DropTableT{.name = table});
}

absl::StatusOr<uint64_t> TableClient::DeleteRows(const std::string& table,
                                                 std::span<const Key> keys) {
  return DeleteOnAll(TableRequest(proto::DeleteRowsT{.name = table}), {Buffer::CopyOf<Key>(keys)});
}

absl::StatusOr<uint64_t> TableClient::Shrink(const std::string& table, const ShrinkRule& rule) {
  const proto::ShrinkT shrink{.name = table,
                              .decay = rule.decay,
                              .miss_weight = rule.miss_weight,
                              .click_weight = rule.click_weight,
                              .min_score = rule.min_score,
                              .max_unseen_days = rule.max_unseen_days};
  return DeleteOnAll(TableRequest(shrink), {});
}

absl::StatusOr<uint64_t> TableClient::DeleteOnAll(const proto::TableRequestT& request,
                                                  const Frames& arrays) {
  PS_RETURN_IF_ERROR(servers_->Epoch().status());
  PS_ASSIGN_OR_RETURN(const auto replies, servers_->ChangeAll(request, arrays));
  uint64_t deleted = 0;
  for (const proto::TableReplyT& reply : replies) deleted += reply.deleted_rows;
  return deleted;
}

absl::StatusOr<std::vector<TableInfo>> TableClient::Describe(const Interrupt& interrupt,
                                                             uint64_t version) {
  PS_RETURN_IF_ERROR(Connect());
  PS_ASSIGN_OR_RETURN(version, ResolveVersion(version, interrupt));
  PS_ASSIGN_OR_RETURN(
      const auto replies,
      servers_->ReadAll(TableRequest(proto::DescribeT{.version = version}), interrupt));
  std::map<std::string, TableInfo> by_name;
  for (const proto::TableReplyT& reply : replies) {
    for (const auto& table : reply.tables) {
      PS_ASSIGN_OR_RETURN(const TableSpec spec, DecodeSpec(table->spec.get()));
      TableInfo& info = by_name.try_emplace(spec.name, spec).first->second;
      ++info.servers;
      info.rows += table->rows;
      info.candidates += table->candidates;
      info.rows_in_memory += table->rows_in_memory;
      info.traffic.pulled_rows += table->pulled_rows;
      info.traffic.pushed_rows += table->pushed_rows;
      info.traffic.fetched_rows += table->fetched_rows;
      info.traffic.written_back_rows += table->written_back_rows;
    }
  }
  std::vector<TableInfo> tables;
  tables.reserve(by_name.size());
  for (const auto& [name, table] : by_name) tables.push_back(table);
  return tables;
}

absl::StatusOr<std::shared_ptr<PendingPull>> TableClient::StartPull(std::vector<TableKeys> batches,
                                                                    const PullOptions& options) {
  PS_RETURN_IF_ERROR(servers_->Epoch().status());
  PS_ASSIGN_OR_RETURN(const uint64_t version, ResolveVersion(options.version, nullptr));
  std::vector<Session*> asked;
  std::vector<std::vector<Slice>> slices;
  for (size_t server = 0; server < servers_->size(); ++server) {
    size_t bytes = 0;
    for (const Slice& slice : SlicesOf(server, batches)) {
      if (bytes == 0 || bytes >= options_.pull_bytes || options.streamed) {
        asked.push_back(&(*servers_)[server]);
        slices.emplace_back();
        bytes = 0;
      }
      bytes += RowBytesOf(slice, batches);
      slices.back().push_back(slice);
    }
  }
  auto pending = std::make_shared<PendingPull>(std::move(batches), std::move(slices));
  for (size_t request = 0; request < asked.size(); ++request) {
    proto::PullT pull{.zeros_for_missing = options.missing == OnMissing::kZeros,
                      .group = options.group,
                      .min_steps = options.min_steps,
                      .version = version};
    Frames arrays;
    size_t reply_bytes = 0;
    for (const Slice& slice : pending->slices()[request]) {
      pull.parts.push_back(pending->batches()[slice.batch].spec->name);
      arrays.push_back(KeysOf(slice, pending->batches()));
      reply_bytes += RowBytesOf(slice, pending->batches());
    }
    asked[request]->Read(TableRequest(std::move(pull)), std::move(arrays), reply_bytes,
                         [pending, request](absl::StatusOr<Message> reply) {
                           pending->Receive(request, std::move(reply));
                         });
  }
  return pending;
}

absl::Status TableClient::Pull(const TableKeys& keys, OnMissing missing, std::span<float> weights,
                               const Interrupt& interrupt, uint64_t version) {
  PS_RETURN_IF_ERROR(
      CheckShape(*keys.spec, ValueKind::kWeights, keys.order->inverse().size(), weights.size()));
  PS_RETURN_IF_ERROR(Connect());
  PS_ASSIGN_OR_RETURN(version, ResolveVersion(version, interrupt));
  BusyWait wait = WaitFor(keys);
  PS_ASSIGN_OR_RETURN(
      const auto pending,
      StartPull({keys}, {.missing = missing, .streamed = true, .version = version}));
  return pending->Collect({weights}, interrupt, &wait);
}

BusyWait TableClient::WaitFor(const TableKeys& keys) const {
  std::vector<std::shared_ptr<Poller>> sockets;
  for (size_t server = 0; server < servers_->size(); ++server) {
    const ShardRange shards = servers_->map().ShardsOf(server);
    if (keys.order->StartOf(shards.begin) == keys.order->StartOf(shards.end)) continue;
    (*servers_)[server].AddPollers(sockets);
  }
  return BusyWait(std::move(sockets));
}

template <typename MakeRequest>
absl::StatusOr<std::shared_ptr<Completion>> TableClient::SendRows(
    std::span<const TableGradients> rows, bool is_push, bool to_all, MakeRequest make_request,
    Completion::Callback on_done) {
  std::vector<TableKeys> batches;
  std::vector<std::vector<Counts>> counts;
  for (const TableGradients& batch : rows) {
    const TableKeys& keys = batches.emplace_back(batch.keys);
    if (is_push) {
      PS_ASSIGN_OR_RETURN(counts.emplace_back(), SumCounts(batch));
    }
    PS_RETURN_IF_ERROR(CheckShape(*keys.spec, KindOf(batch, is_push), keys.order->inverse().size(),
                                  batch.values.size()));
  }
  PS_RETURN_IF_ERROR(servers_->Epoch().status());

  std::vector<std::pair<proto::TableRequestT, Message>> shares(servers_->size());
  for (size_t server = 0; server < shares.size(); ++server) {
    const ShardRange shards = servers_->map().ShardsOf(server);
    std::vector<Slice> slices = SlicesOf(server, batches);
    if (slices.empty() && !to_all) continue;
    PS_ASSIGN_OR_RETURN(const std::vector<Buffer> values,
                        ArrangeRows(rows, is_push, shards, (*servers_)[server]));
    NameEveryTable(batches, slices);
    Frames& arrays = shares[server].second.arrays;
    for (const Slice& slice : slices) {
      const auto& [spec, order] = batches[slice.batch];
      const size_t first = slice.count == 0 ? 0 : slice.first - order->StartOf(shards.begin);
      arrays.push_back(KeysOf(slice, batches));
      arrays.push_back(
          values[slice.batch].Slice<float>(first * spec->dim, slice.count * spec->dim));
      if (!is_push) continue;
      const std::span<const Counts> all = counts[slice.batch];
      arrays.push_back(EncodeCounts(all.empty() ? all : all.subspan(slice.first, slice.count)));
    }
    shares[server].first = make_request(slices);
    // A server's own refusal would come when others have applied their shares.
    const size_t max_header = kMaxHeaderPerPart * (slices.size() + 1);
    PS_RETURN_IF_ERROR(CheckCallSize(shares[server].second.size() + max_header, 0));
  }

  auto applied = std::make_shared<Completion>(shares.size(), std::move(on_done));
  const auto together = servers_->KeepTogether();
  for (size_t server = 0; server < shares.size(); ++server) {
    auto& [request, message] = shares[server];
    if (message.arrays.empty() && !to_all) {
      applied->FinishPart(absl::OkStatus());
    } else {
      (*servers_)[server].Change(std::move(request), std::move(message.arrays),
                                 FinishPartOf(applied));
    }
  }
  return applied;
}

absl::StatusOr<std::shared_ptr<Completion>> TableClient::StartPush(
    std::span<const TableGradients> batches, const PushOptions& options,
    Completion::Callback on_done) {
  const uint64_t rounding_seed = Mix(options.group != 0 ? ++steps_pushed_ : ++other_pushes_);
  const auto make_request = [&](const std::vector<Slice>& slices) {
    proto::PushT push;
    push.samples = options.samples;
    push.group = options.group;
    push.steps = options.steps;
    push.rounding_seed = rounding_seed;
    for (const Slice& slice : slices) {
      const TableGradients& batch = batches[slice.batch];
      push.parts.push_back(std::make_unique<proto::PushPartT>(
          proto::PushPartT{.name = batch.keys.spec->name,
                           .averaged = batch.averaged,
                           .are_weight_deltas = batch.are_weight_deltas}));
    }
    return TableRequest(std::move(push));
  };
  // Every server counts a group's steps, even those that bring it no keys.
  return SendRows(batches, /*is_push=*/true, /*to_all=*/options.group != 0, make_request,
                  std::move(on_done));
}

absl::Status TableClient::Push(const TableKeys& keys, std::span<const float> gradients,
                               std::span<const Counts> counts) {
  const TableGradients batch{.keys = keys, .values = gradients, .counts = counts};
  PS_ASSIGN_OR_RETURN(const auto applied, StartPush({&batch, 1}, {}));
  WaitFor(keys).Until([&] { return applied->is_done(); });
  return applied->Wait();
}

absl::Status TableClient::Insert(const TableSpec& spec, std::span<const Key> keys,
                                 std::span<const float> weights, OnConflict on_conflict) {
  const TableGradients batch{TableKeys(spec, keys), weights};
  const auto make_request = [&](const std::vector<Slice>& slices) {
    return TableRequest(proto::InsertT{.parts = std::vector(slices.size(), spec.name),
                                       .overwrites = on_conflict == OnConflict::kOverwrite});
  };
  PS_ASSIGN_OR_RETURN(const auto applied, SendRows({&batch, 1}, /*is_push=*/false,
                                                   /*to_all=*/false, make_request, nullptr));
  return applied->Wait();
}

absl::Status TableClient::BeginSteps(const StepGroup& group) {
  const proto::BeginStepsT begin{.group = group.id,
                                 .rank = group.rank,
                                 .trainer_count = group.trainer_count,
                                 .sync = group.sync,
                                 .first_step = group.first_step,
                                 .generation = group.generation};
  return ChangeAll(begin);
}

absl::StatusOr<uint64_t> TableClient::FenceSteps(uint64_t generation) {
  PS_RETURN_IF_ERROR(servers_->Epoch().status());
  PS_ASSIGN_OR_RETURN(
      const auto replies,
      servers_->ChangeAll(TableRequest(proto::FenceStepsT{.generation = generation})));
  return std::ranges::min(replies | std::views::transform(&proto::TableReplyT::next_step));
}

absl::Status TableClient::EndSteps(uint64_t group) {
  return ChangeAll(proto::EndStepsT{.group = group});
}

}  // namespace parashard
