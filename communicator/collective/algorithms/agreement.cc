#include "communicator/collective/algorithms/agreement.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "communicator/collective/messaging/stall_watch.h"

namespace parashard {
namespace {

// A member's entry is its intent, and its inputs in a row.
constexpr size_t kEntryFrames = 2;

Frames OwnEntry(const Participants& party, const Operation& operation) {
  proto::IntentT intent{.name = std::string(operation.name()),
                        .mistake = std::string(operation.mistake.message())};
  if (!operation.mistake.ok()) return {Pack(intent), Buffer()};
  const Operation& call = operation.call();
  intent.terms = call.Terms();
  if (call.kind == Operation::Kind::kAllToAll) {
    for (const Tensor& tensor : call.inputs) intent.sends.push_back(tensor.Describe());
    for (const Tensor& tensor : call.outputs) intent.expects.push_back(tensor.Describe());
  }
  Frames inputs;
  size_t total = 0;
  for (const Tensor& tensor : operation.inputs) {
    inputs.push_back(tensor.data);
    intent.input_bytes.push_back(tensor.data.size());
    total += tensor.data.size();
  }
  intent.has_inputs = total * (party.size() - 1) <= party.tuning.eager_bytes;
  return {Pack(intent), intent.has_inputs ? Buffer::Join(inputs) : Buffer()};
}

// Bruck's all-gather. Entry i of the result is that of the member i places before this one.
absl::StatusOr<Frames> Disseminate(const Participants& party, Frames entries,
                                   const std::string& what) {
  const size_t size = party.size();
  std::vector<Mailboxes::ReceiptPtr> receipts;
  for (size_t known = 1; known < size; known *= 2) {
    const auto count = static_cast<ptrdiff_t>(kEntryFrames * std::min(known, size - known));
    receipts.push_back(party.post.Send(party.turn.stream,
                                       party.members[(party.self + known) % size],
                                       Frames(entries.begin(), entries.begin() + count),
                                       /*is_paced=*/false));
    const proto::StallT stall{.stream = party.turn.stream.ToProto(),
                              .operation = party.turn.operation,
                              .members = party.members,
                              .awaited = party.members[(party.self + size - known) % size],
                              .what = what};
    StallWatch watch(party.post, stall);
    PS_ASSIGN_OR_RETURN(const Frames more, party.post.Take(party.turn, stall.awaited, [&] {
      watch.Poll();
      return absl::OkStatus();
    }));
    if (std::ssize(more) != count) {
      return absl::DataLossError(absl::StrCat("rank ", stall.awaited, " is out of step"));
    }
    entries.insert(entries.end(), more.begin(), more.end());
  }
  PS_RETURN_IF_ERROR(party.post.AwaitReceipts(party.turn, receipts));
  return entries;
}

absl::Status Judge(const Participants& party, const std::vector<proto::IntentT>& intents,
                   bool is_pairwise) {
  const auto call_of = [&](size_t member) {
    const proto::IntentT& intent = intents[member];
    return absl::StrCat("rank ", party.members[member], " calls ", intent.name,
                        intent.terms.empty() ? "" : " ", intent.terms);
  };
  for (size_t member = 0; member < party.size(); ++member) {
    if (intents[member].mistake.empty()) continue;
    return Invalid(call_of(member), " wrongly: ", intents[member].mistake);
  }
  for (size_t member = 1; member < party.size(); ++member) {
    if ((is_pairwise || intents[member].name == intents[0].name) &&
        intents[member].terms == intents[0].terms) {
      continue;
    }
    return Invalid("the ranks disagree: ", call_of(0), ", but ", call_of(member));
  }
  const size_t shapes = intents[0].sends.empty() ? 0 : party.size();
  for (const proto::IntentT& intent : intents) {
    if (intent.sends.size() == shapes && intent.expects.size() == shapes) continue;
    return absl::DataLossError("a rank has sent the wrong number of shapes");
  }
  for (size_t from = 0; from < shapes; ++from) {
    for (size_t to = 0; to < shapes; ++to) {
      const std::string& expected = intents[to].expects[from];
      if (intents[from].sends[to] == expected) continue;
      return Invalid("the ranks disagree: in alltoall, rank ", party.members[from], " sends ",
                     intents[from].sends[to], " to rank ", party.members[to], ", which expects ",
                     expected);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Frames> Split(const Buffer& row, const std::vector<uint64_t>& sizes) {
  Frames parts;
  size_t done = 0;
  for (const uint64_t size : sizes) {
    if (size > row.size() - done) return absl::DataLossError("a rank's inputs are cut short");
    parts.push_back(row.Slice(std::exchange(done, done + size), size));
  }
  return parts;
}

}  // namespace

absl::StatusOr<Agreement> Agree(const Participants& party, const Operation& operation,
                                const std::string& what) {
  PS_ASSIGN_OR_RETURN(const Frames entries, Disseminate(party, OwnEntry(party, operation), what));
  const auto entry_of = [&](size_t member) {
    return &entries[kEntryFrames * ((party.self + party.size() - member) % party.size())];
  };
  std::vector<proto::IntentT> intents(party.size());
  for (size_t member = 0; member < party.size(); ++member) {
    PS_ASSIGN_OR_RETURN(intents[member], Unpack<proto::IntentT>(entry_of(member)[0], "an intent"));
  }
  Agreement agreement{Judge(party, intents, operation.is_pairwise())};
  if (!agreement.verdict.ok() || !std::ranges::all_of(intents, &proto::IntentT::has_inputs)) {
    return agreement;
  }
  agreement.inputs.emplace(party.size());
  for (size_t member = 0; member < party.size(); ++member) {
    PS_ASSIGN_OR_RETURN((*agreement.inputs)[member],
                        Split(entry_of(member)[1], intents[member].input_bytes));
  }
  return agreement;
}

}  // namespace parashard
