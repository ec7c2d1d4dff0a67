#include "communicator/client/table_client.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/flat.h"
#include "common/text.h"
#include "communicator/client/session.h"
#include "table/spec_codec.h"

namespace parashard {
namespace {

Buffer KeysOf(const Slice& slice, std::span<const TableKeys> batches) {
  return batches[slice.batch].order->keys().Slice<Key>(slice.first, slice.count);
}

Channel::ReplyCallback FinishPartOf(std::shared_ptr<Completion> completion) {
  return [completion = std::move(completion)](const absl::StatusOr<Message>& reply) {
    completion->FinishPart(reply.status());
  };
}

}  // namespace

TableClient::TableClient(const Runtime& runtime, const std::vector<Endpoint>& servers,
                         Cancellation& cancellation, TableClientOptions options)
    : options_(options) {
  for (uint32_t i = 0; i < servers.size(); ++i) {
    sessions_.push_back(
        std::make_unique<Session>(runtime, i, servers[i], options.window_bytes, cancellation));
  }
}

TableClient::~TableClient() {
  if (!connected_ || !connected_->ok()) return;
  const auto closed = std::make_shared<Completion>(sessions_.size());
  for (const auto& session : sessions_) session->Close(FinishPartOf(closed));
  closed->Wait().IgnoreError();
}

absl::Status TableClient::Connect() {
  const std::lock_guard lock(connect_mutex_);
  if (connected_) return *connected_;
  if (sessions_.empty() || sessions_.size() > kShardCount) {
    return Invalid("a client needs from 1 to ", kShardCount, " servers");
  }
  const auto opened = std::make_shared<Completion>(sessions_.size());
  for (const auto& session : sessions_) {
    session->Open(sessions_.size(),
                  [opened](const absl::Status& status) { opened->FinishPart(status); });
  }
  return *(connected_ = opened->Wait());
}

absl::StatusOr<std::vector<proto::TableReplyT>> TableClient::AskAll(
    const proto::TableRequestT& request, Effect effect) {
  PS_RETURN_IF_ERROR(Connect());
  // Waits for every server even if one fails, so that none is still at work on return.
  const auto answered = std::make_shared<Completion>(sessions_.size());
  std::vector<absl::StatusOr<Message>> messages(sessions_.size());
  for (size_t i = 0; i < sessions_.size(); ++i) {
    const auto on_reply = [answered, &message = messages[i]](absl::StatusOr<Message> reply) {
      message = std::move(reply);
      answered->FinishPart(absl::OkStatus());
    };
    (*sessions_[i].*(effect == Effect::kRead ? &Session::Read : &Session::Change))(request, {},
                                                                                   on_reply);
  }
  PS_RETURN_IF_ERROR(answered->Wait());
  std::vector<proto::TableReplyT> replies(messages.size());
  for (size_t i = 0; i < messages.size(); ++i) {
    PS_RETURN_IF_ERROR(messages[i].status());
    if (messages[i]->header.size() == 0) continue;
    PS_ASSIGN_OR_RETURN(replies[i],
                        Unpack<proto::TableReplyT>(messages[i]->header, "a server's reply"));
  }
  return replies;
}

std::vector<Slice> TableClient::SlicesOf(size_t server, std::span<const TableKeys> batches) const {
  const ShardMap map{static_cast<uint32_t>(sessions_.size())};
  return SliceKeys(batches, map.ShardsOf(server), std::min(options_.frame_bytes, kMaxFrameBytes));
}

absl::Status TableClient::CreateTable(const TableSpec& spec) {
  PS_RETURN_IF_ERROR(spec.Validate());
  proto::CreateTableT create;
  create.spec = EncodeSpec(spec);
  return AskAll(TableRequest(std::move(create)), Effect::kChange).status();
}

absl::StatusOr<std::vector<TableInfo>> TableClient::Describe() {
  PS_ASSIGN_OR_RETURN(const auto replies, AskAll(TableRequest(proto::DescribeT{}), Effect::kRead));
  std::map<std::string, TableInfo> by_name;
  for (const proto::TableReplyT& reply : replies) {
    for (const auto& table : reply.tables) {
      PS_ASSIGN_OR_RETURN(const TableSpec spec, DecodeSpec(table->spec.get()));
      by_name.try_emplace(spec.name, spec).first->second.rows += table->rows;
    }
  }
  std::vector<TableInfo> tables;
  tables.reserve(by_name.size());
  for (const auto& [name, table] : by_name) tables.push_back(table);
  return tables;
}

absl::StatusOr<std::shared_ptr<PendingPull>> TableClient::StartPull(std::vector<TableKeys> batches,
                                                                    const PullOptions& options) {
  PS_RETURN_IF_ERROR(Connect());
  std::vector<Session*> asked;
  std::vector<std::vector<Slice>> slices;
  for (size_t server = 0; server < sessions_.size(); ++server) {
    bool is_first = true;
    for (const Slice& slice : SlicesOf(server, batches)) {
      if (std::exchange(is_first, false) || options.streamed) {
        asked.push_back(sessions_[server].get());
        slices.emplace_back();
      }
      slices.back().push_back(slice);
    }
  }
  auto pending = std::make_shared<PendingPull>(std::move(batches), std::move(slices));
  for (size_t request = 0; request < asked.size(); ++request) {
    proto::PullT pull{.zeros_for_missing = options.missing == Missing::kZeros,
                      .group = options.group,
                      .min_steps = options.min_steps};
    Frames arrays;
    for (const Slice& slice : pending->slices()[request]) {
      pull.parts.push_back(pending->batches()[slice.batch].spec->name);
      arrays.push_back(KeysOf(slice, pending->batches()));
    }
    asked[request]->Read(TableRequest(std::move(pull)), std::move(arrays),
                         [pending, request](absl::StatusOr<Message> reply) {
                           pending->Receive(request, std::move(reply));
                         });
  }
  return pending;
}

absl::Status TableClient::Pull(const TableKeys& keys, Missing missing, std::span<float> weights) {
  PS_RETURN_IF_ERROR(
      CheckShape(*keys.spec, ValueKind::kWeights, keys.order->places().size(), weights.size()));
  PS_ASSIGN_OR_RETURN(const auto pending,
                      StartPull({keys}, {.missing = missing, .streamed = true}));
  return pending->Collect({weights});
}

template <typename MakeRequest>
absl::StatusOr<std::shared_ptr<Completion>> TableClient::SendRows(
    std::span<const TableGradients> rows, ValueKind kind, bool to_all, MakeRequest make_request,
    Completion::Callback on_done) {
  std::vector<TableKeys> batches;
  std::vector<Buffer> sums;
  for (const auto& [keys, values, averaged] : rows) {
    PS_RETURN_IF_ERROR(CheckShape(*keys.spec, kind, keys.order->places().size(), values.size()));
    batches.push_back(keys);
    sums.push_back(keys.order->SumRows(values, keys.spec->dim));
    PS_RETURN_IF_ERROR(
        CheckValues(*keys.spec, kind, keys.order->keys().As<Key>(), sums.back().As<float>()));
  }
  PS_RETURN_IF_ERROR(Connect());

  auto applied = std::make_shared<Completion>(sessions_.size(), std::move(on_done));
  for (size_t server = 0; server < sessions_.size(); ++server) {
    const std::vector<Slice> slices = SlicesOf(server, batches);
    if (slices.empty() && !to_all) {
      applied->FinishPart(absl::OkStatus());
      continue;
    }
    Frames arrays;
    for (const Slice& slice : slices) {
      const size_t dim = batches[slice.batch].spec->dim;
      arrays.push_back(KeysOf(slice, batches));
      arrays.push_back(sums[slice.batch].Slice<float>(slice.first * dim, slice.count * dim));
    }
    sessions_[server]->Change(make_request(slices), std::move(arrays), FinishPartOf(applied));
  }
  return applied;
}

absl::StatusOr<std::shared_ptr<Completion>> TableClient::StartPush(
    std::span<const TableGradients> batches, const PushOptions& options,
    Completion::Callback on_done) {
  const auto make_request = [&](const std::vector<Slice>& slices) {
    proto::PushT push;
    push.samples = options.samples;
    push.group = options.group;
    push.steps = options.steps;
    for (const Slice& slice : slices) {
      const TableGradients& batch = batches[slice.batch];
      push.parts.push_back(std::make_unique<proto::PushPartT>(
          proto::PushPartT{.name = batch.keys.spec->name, .averaged = batch.averaged}));
    }
    return TableRequest(std::move(push));
  };
  // Every server counts a group's steps, even those that bring it no keys.
  return SendRows(batches, ValueKind::kGradients, /*to_all=*/options.group != 0, make_request,
                  std::move(on_done));
}

absl::Status TableClient::Push(const TableKeys& keys, std::span<const float> gradients) {
  const TableGradients batch{keys, gradients};
  PS_ASSIGN_OR_RETURN(const auto applied, StartPush({&batch, 1}, {}));
  return applied->Wait();
}

absl::Status TableClient::InsertIfAbsent(const TableSpec& spec, std::span<const Key> keys,
                                         std::span<const float> weights) {
  const TableGradients batch{TableKeys(spec, keys), weights};
  if (batch.keys.order->size() != keys.size()) {
    return Invalid("table ", Quoted(spec.name), ": the keys to insert must be distinct");
  }
  const auto make_request = [&](const std::vector<Slice>& slices) {
    return TableRequest(proto::InsertT{.parts = std::vector(slices.size(), spec.name)});
  };
  PS_ASSIGN_OR_RETURN(const auto applied, SendRows({&batch, 1}, ValueKind::kWeights,
                                                   /*to_all=*/false, make_request, nullptr));
  return applied->Wait();
}

absl::Status TableClient::BeginSteps(const StepGroup& group) {
  const proto::BeginStepsT begin{.group = group.id,
                                 .rank = group.rank,
                                 .trainer_count = group.trainer_count,
                                 .sync = group.sync};
  return AskAll(TableRequest(begin), Effect::kChange).status();
}

absl::Status TableClient::EndSteps(uint64_t group) {
  return AskAll(TableRequest(proto::EndStepsT{.group = group}), Effect::kChange).status();
}

absl::Status TableClient::CheckFolder(const std::string& folder, const std::string& probe) {
  const proto::CheckFolderT check{.folder = folder, .probe = probe};
  return AskAll(TableRequest(check), Effect::kRead).status();
}

absl::StatusOr<std::vector<proto::PartT>> TableClient::SaveParts(
    const std::string& folder, const std::vector<std::string>& tables) {
  const proto::SaveT save{.folder = folder, .tables = tables};
  PS_ASSIGN_OR_RETURN(const auto replies, AskAll(TableRequest(save), Effect::kChange));
  std::vector<proto::PartT> parts;
  for (const proto::TableReplyT& reply : replies) {
    for (const auto& part : reply.parts) parts.push_back(*part);
  }
  return parts;
}

}  // namespace parashard
