#include "communicator/geo_communicator.h"

#include <algorithm>
#include <utility>

#include "communicator/client/servers.h"

namespace parashard {

GeoCommunicator::GeoCommunicator(TableClient& client, std::vector<TableSpec> tables,
                                 GeoOptions options)
    : client_(client),
      tables_(std::move(tables)),
      options_(options),
      meter_(*client.servers().runtime().metrics),
      copies_(tables_.begin(), tables_.end()) {}

absl::Status GeoCommunicator::Request(std::shared_ptr<const BatchKeys> keys, uint64_t) {
  if (keys->size() != tables_.size()) return Invalid("a batch must have keys for every table");
  Fetch prefetch{};
  if (changes_->is_done()) {
    PS_ASSIGN_OR_RETURN(prefetch, StartFetch(*keys));
  }
  requested_.push_back({std::move(keys), std::move(prefetch)});
  return absl::OkStatus();
}

absl::StatusOr<BatchRows> GeoCommunicator::Take(const Interrupt& interrupt) {
  if (requested_.empty()) return Refused("no batch has been requested");
  Lookup& lookup = requested_.front();
  PS_RETURN_IF_ERROR(ApplyFetch(std::exchange(lookup.prefetch, {}), interrupt));
  PS_RETURN_IF_ERROR(MakeFresh(*lookup.keys, interrupt));
  BatchRows rows(tables_.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = copies_[i].Read((*lookup.keys)[i]);
  requested_.pop_front();
  return rows;
}

absl::Status GeoCommunicator::Update(BatchUpdate update, const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(update.Check(tables_));
  PS_RETURN_IF_ERROR(MakeFresh(*update.keys, interrupt));
  if (steps_in_round_ == 0) PS_RETURN_IF_ERROR(ReadRates(interrupt));
  for (size_t i = 0; i < tables_.size(); ++i) {
    const float scale = tables_[i].is_dense() ? 1.0F / std::max(update.samples, 1U) : 1.0F;
    copies_[i].Step((*update.keys)[i], update.gradients[i], scale, update.CountsOf(i));
  }
  meter_.CountStep(update.samples);
  meter_.SetStaleness(steps_in_round_);
  const bool is_due =
      ++steps_in_round_ >= options_.k_steps || sparse_bytes() > options_.cache_bytes;
  return is_due ? EndRound() : absl::OkStatus();
}

absl::Status GeoCommunicator::Flush(const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(changes_->Wait(interrupt));
  PS_RETURN_IF_ERROR(EndRound());
  return changes_->Wait(interrupt);
}

absl::StatusOr<GeoCommunicator::Fetch> GeoCommunicator::StartFetch(const BatchKeys& keys) {
  Fetch fetch{round_, BatchKeys(tables_.size())};
  for (size_t i = 0; i < tables_.size(); ++i) fetch.keys[i] = copies_[i].MissingKeys(keys[i]);
  if (std::ranges::all_of(fetch.keys, &std::vector<Key>::empty)) return Fetch{};
  std::vector<TableKeys> batches;
  batches.reserve(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i) batches.emplace_back(tables_[i], fetch.keys[i]);
  PS_ASSIGN_OR_RETURN(fetch.pull, client_.StartPull(std::move(batches), {}));
  return fetch;
}

absl::Status GeoCommunicator::ApplyFetch(const Fetch& fetch, const Interrupt& interrupt) {
  // Rows from an earlier round lack the changes that this trainer has sent since.
  if (fetch.round != round_) return absl::OkStatus();
  BatchRows rows(tables_.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i].resize(fetch.keys[i].size() * tables_[i].dim);
  PS_RETURN_IF_ERROR(fetch.pull->Collect({rows.begin(), rows.end()}, interrupt));
  for (size_t i = 0; i < rows.size(); ++i) copies_[i].Refresh(fetch.keys[i], rows[i]);
  return absl::OkStatus();
}

absl::Status GeoCommunicator::MakeFresh(const BatchKeys& keys, const Interrupt& interrupt) {
  PS_RETURN_IF_ERROR(changes_->Wait(interrupt));
  PS_ASSIGN_OR_RETURN(const Fetch fetch, StartFetch(keys));
  return ApplyFetch(fetch, interrupt);
}

absl::Status GeoCommunicator::ReadRates(const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, client_.Describe(interrupt));
  for (GeoRows& copy : copies_) {
    for (const TableInfo& table : tables) {
      if (table.spec.name == copy.spec().name) copy.set_rate(table.spec.optimizer.lr);
    }
  }
  return absl::OkStatus();
}

absl::Status GeoCommunicator::EndRound() {
  ++round_;
  std::vector<GeoRows::Changes> changes(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i)
    changes[i] = copies_[i].EndRound(1.0F / options_.trainer_count);
  while (sparse_bytes() > options_.cache_bytes) {
    for (GeoRows& copy : copies_) {
      if (!copy.spec().is_dense()) copy.EvictHalf();
    }
  }
  if (std::exchange(steps_in_round_, 0) == 0) return absl::OkStatus();
  std::vector<TableGradients> batches;
  batches.reserve(tables_.size());
  for (size_t i = 0; i < tables_.size(); ++i) {
    batches.push_back({.keys = TableKeys(tables_[i], changes[i].keys),
                       .values = changes[i].values,
                       .counts = changes[i].counts,
                       .are_weight_deltas = true});
  }
  PS_ASSIGN_OR_RETURN(changes_, client_.StartPush(batches, {}));
  return absl::OkStatus();
}

size_t GeoCommunicator::sparse_bytes() const {
  size_t bytes = 0;
  for (const GeoRows& copy : copies_) bytes += copy.spec().is_dense() ? 0 : copy.bytes();
  return bytes;
}

}  // namespace parashard
