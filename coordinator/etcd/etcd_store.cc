#include "coordinator/etcd/etcd_store.h"

#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/random.h"
#include "common/text.h"

namespace parashard {
namespace {

// A third of etcd's default limit, so that one request does not hold up its heartbeats.
constexpr size_t kPieceBytes = 512 << 10;

// A transaction is tried again for this long, which outlasts an election in etcd.
constexpr Seconds kRetryPeriod{2.5};
constexpr Seconds kRetryPause{0.1};

// The known revision can be out of date at first, and once more if a delayed write lands meanwhile.
constexpr int kRevisionAttempts = 4;

absl::Status TermIsOver() {
  return absl::AbortedError("this process no longer holds the coordinator's lease in etcd");
}

absl::Status KeepsChanging(const std::string& head) {
  return absl::UnavailableError(absl::StrCat("something else keeps changing ", head, " in etcd"));
}

absl::Status Damaged(const std::string& key) {
  return absl::DataLossError(absl::StrCat("etcd's key ", key, " is missing or damaged"));
}

}  // namespace

EtcdStore::EtcdStore(std::shared_ptr<EtcdClient> client, EtcdFence fence)
    : client_(std::move(client)), fence_(std::move(fence)) {}

absl::StatusOr<Buffer> EtcdStore::Read(const std::string& key) {
  Key& found = Find(key);
  const std::lock_guard lock(found.mutex);
  for (int attempt = 0; attempt < kRevisionAttempts; ++attempt) {
    PS_ASSIGN_OR_RETURN(std::optional<Buffer> value, TryRead(found));
    if (value) return *std::move(value);
  }
  return KeepsChanging(found.head);
}

absl::Status EtcdStore::Write(const std::string& key, const Buffer& value) {
  if (value.size() > kLargestValue) {
    return Invalid("the coordinator's state ", Quoted(key), " has ", WithCommas(value.size()),
                   " bytes, and at most ", FormatBytes(kLargestValue), " can be kept in etcd");
  }
  Key& found = Find(key);
  const std::lock_guard lock(found.mutex);
  const std::string id = absl::StrCat(absl::Hex(UniqueId(), absl::kZeroPad16));
  for (int attempt = 0; attempt < kRevisionAttempts; ++attempt) {
    PS_ASSIGN_OR_RETURN(const bool is_written, TryWrite(found, id, value));
    if (is_written) return absl::OkStatus();
  }
  return KeepsChanging(found.head);
}

EtcdStore::Key& EtcdStore::Find(const std::string& name) {
  const std::lock_guard lock(keys_mutex_);
  const auto [entry, is_new] = keys_.try_emplace(name);
  if (is_new) {
    const std::string prefix = client_->settings().prefix();
    entry->second.head = absl::StrCat(prefix, "state/", name);
    // The length keeps the pieces of "a/b" out of the range of those of "a".
    entry->second.pieces = absl::StrCat(prefix, "pieces/", name.size(), ":", name, "/");
  }
  return entry->second;
}

absl::StatusOr<EtcdOutcome> EtcdStore::Commit(Key& key, EtcdTransaction transaction) {
  using enum EtcdTransaction::Field;
  transaction.conditions = {{fence_.key, kCreateRevision, fence_.create_revision},
                            {fence_.key, kLease, fence_.lease},
                            {key.head, kModRevision, key.revision}};
  transaction.reads_on_failure = {key.head, fence_.key};

  const SteadyClock clock;
  const Seconds deadline = clock.Now() + kRetryPeriod;
  while (true) {
    absl::StatusOr<EtcdOutcome> outcome =
        client_->Commit(transaction, {.stop = ended_.get_token()});
    if (outcome.ok()) {
      if (outcome->succeeded) return outcome;
      if (fence_.Matches(outcome->reads[1])) {
        key.revision = outcome->reads[0] ? outcome->reads[0]->mod_revision : 0;
        return outcome;
      }
      End();
    }
    if (has_ended()) return TermIsOver();
    if (absl::IsResourceExhausted(outcome.status())) {
      return absl::UnavailableError(outcome.status().message());
    }
    if (!absl::IsUnavailable(outcome.status()) || clock.Now() >= deadline) return outcome;
    std::this_thread::sleep_for(kRetryPause);
  }
}

absl::StatusOr<std::optional<Buffer>> EtcdStore::TryRead(Key& key) {
  // The head comes first in either outcome.
  PS_ASSIGN_OR_RETURN(const EtcdOutcome outcome, Commit(key, {.reads_on_success = {key.head}}));
  if (!outcome.reads[0]) return Buffer();
  const std::string_view head = outcome.reads[0]->value;
  const size_t newline = head.find('\n');
  const auto [id, count_text] =
      std::pair<std::string_view, std::string_view>(absl::StrSplit(head.substr(0, newline), ' '));
  size_t count = 0;
  if (newline == std::string_view::npos || !absl::SimpleAtoi(count_text, &count)) {
    return Damaged(key.head);
  }
  if (count == 0) return Buffer::CopyOf(head.substr(newline + 1));

  std::vector<Buffer> pieces;
  for (size_t i = 0; i < count; ++i) {
    const std::string name = absl::StrCat(key.pieces, id, "/", i);
    PS_ASSIGN_OR_RETURN(const EtcdOutcome piece, Commit(key, {.reads_on_success = {name}}));
    if (!piece.succeeded) return std::nullopt;
    if (!piece.reads[0]) return Damaged(name);
    pieces.push_back(Buffer::CopyOf(piece.reads[0]->value));
  }
  return Buffer::Join(pieces);
}

absl::StatusOr<bool> EtcdStore::TryWrite(Key& key, const std::string& id, const Buffer& value) {
  const size_t count = value.size() <= kPieceBytes ? 0 : (value.size() - 1) / kPieceBytes + 1;
  const std::string own_pieces = absl::StrCat(key.pieces, id, "/");
  for (size_t i = 0; i < count; ++i) {
    const Buffer piece = value.Clip(i * kPieceBytes, kPieceBytes);
    PS_ASSIGN_OR_RETURN(
        const EtcdOutcome outcome,
        Commit(key, {.puts = {{absl::StrCat(own_pieces, i), std::string(piece.view())}}}));
    // The write that changed the head has also deleted the pieces so far.
    if (!outcome.succeeded) return false;
  }

  // The first key after all that begin with `prefix`.
  const auto after = [](std::string prefix) {
    ++prefix.back();
    return prefix;
  };
  const std::string header = absl::StrCat(id, " ", count, "\n");
  PS_ASSIGN_OR_RETURN(
      const EtcdOutcome outcome,
      Commit(key,
             {.puts = {{key.head, count == 0 ? absl::StrCat(header, value.view()) : header}},
              .deletions = {{key.pieces, own_pieces}, {after(own_pieces), after(key.pieces)}}}));
  if (outcome.succeeded) {
    key.revision = outcome.revision;
    return true;
  }
  // An earlier copy of this request has landed if the head has its id.
  return outcome.reads[0] && outcome.reads[0]->value.starts_with(header);
}

}  // namespace parashard
