#include "communicator/collective/algorithms/agreement.h"

#include <algorithm>
#include <utility>

#include "common/flat.h"
#include "communicator/collective/messaging/deadlock_detector.h"

namespace parashard {
namespace {

// A member's entry is its intent, and its inputs concatenated.
constexpr size_t kEntryFrames = 2;

Frames OwnEntry(const Participants& participants, const Operation& operation) {
  proto::IntentT intent{.name = std::string(operation.name()),
                        .error = std::string(operation.mistake.message())};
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
  intent.has_inputs = total * (participants.size() - 1) <= participants.tuning.eager_bytes;
  return {Pack(intent), intent.has_inputs ? Buffer::Join(inputs) : Buffer()};
}

// Entry i of the result is that of the member i places before this one.
absl::StatusOr<Frames> BruckAllGather(const Participants& participants, Frames entries,
                                      const std::string& what) {
  const size_t size = participants.size();
  std::vector<Mailboxes::AckPtr> acks;
  for (size_t known = 1; known < size; known *= 2) {
    const auto count = static_cast<ptrdiff_t>(kEntryFrames * std::min(known, size - known));
    acks.push_back(participants.mailboxes.Send(
        participants.operation_id.stream, participants.members[(participants.self + known) % size],
        Frames(entries.begin(), entries.begin() + count),
        /*ack_on_take=*/false));
    const proto::StallT stall{
        .stream = participants.operation_id.stream.ToProto(),
        .operation = participants.operation_id.operation,
        .members = participants.members,
        .awaited = participants.members[(participants.self + size - known) % size],
        .what = what};
    DeadlockDetector detector(participants.mailboxes, stall);
    PS_ASSIGN_OR_RETURN(const Frames more,
                        participants.mailboxes.Take(participants.operation_id, stall.awaited, [&] {
                          detector.Poll();
                          return absl::OkStatus();
                        }));
    if (std::ssize(more) != count) {
      return absl::DataLossError(absl::StrCat("rank ", stall.awaited, " is out of step"));
    }
    entries.insert(entries.end(), more.begin(), more.end());
  }
  PS_RETURN_IF_ERROR(participants.mailboxes.AwaitAcks(participants.operation_id, acks));
  return entries;
}

absl::Status CompareIntents(const Participants& participants,
                            const std::vector<proto::IntentT>& intents, bool is_pairwise) {
  const auto call_of = [&](size_t member) {
    const proto::IntentT& intent = intents[member];
    return absl::StrCat("rank ", participants.members[member], " calls ", intent.name,
                        intent.terms.empty() ? "" : " ", intent.terms);
  };
  for (size_t member = 0; member < participants.size(); ++member) {
    if (intents[member].error.empty()) continue;
    return Invalid(call_of(member), " wrongly: ", intents[member].error);
  }
  for (size_t member = 1; member < participants.size(); ++member) {
    if ((is_pairwise || intents[member].name == intents[0].name) &&
        intents[member].terms == intents[0].terms) {
      continue;
    }
    return Invalid("the ranks disagree: ", call_of(0), ", but ", call_of(member));
  }
  const size_t shapes = intents[0].sends.empty() ? 0 : participants.size();
  for (const proto::IntentT& intent : intents) {
    if (intent.sends.size() == shapes && intent.expects.size() == shapes) continue;
    return absl::DataLossError("a rank has sent the wrong number of shapes");
  }
  for (size_t from = 0; from < shapes; ++from) {
    for (size_t to = 0; to < shapes; ++to) {
      const std::string& expected = intents[to].expects[from];
      if (intents[from].sends[to] == expected) continue;
      return Invalid("the ranks disagree: in alltoall, rank ", participants.members[from],
                     " sends ", intents[from].sends[to], " to rank ", participants.members[to],
                     ", which expects ", expected);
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

absl::StatusOr<Agreement> Agree(const Participants& participants, const Operation& operation,
                                const std::string& what) {
  PS_ASSIGN_OR_RETURN(const Frames entries,
                      BruckAllGather(participants, OwnEntry(participants, operation), what));
  const auto entry_of = [&](size_t member) {
    return &entries[kEntryFrames *
                    ((participants.self + participants.size() - member) % participants.size())];
  };
  std::vector<proto::IntentT> intents(participants.size());
  for (size_t member = 0; member < participants.size(); ++member) {
    PS_ASSIGN_OR_RETURN(intents[member], Unpack<proto::IntentT>(entry_of(member)[0], "an intent"));
  }
  Agreement agreement{CompareIntents(participants, intents, operation.is_pairwise())};
  if (!agreement.status.ok() || !std::ranges::all_of(intents, &proto::IntentT::has_inputs)) {
    return agreement;
  }
  agreement.inputs.emplace(participants.size());
  for (size_t member = 0; member < participants.size(); ++member) {
    PS_ASSIGN_OR_RETURN((*agreement.inputs)[member],
                        Split(entry_of(member)[1], intents[member].input_bytes));
  }
  return agreement;
}

}  // namespace parashard
