#include "coordinator/rendezvous_host.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/flat.h"
#include "common/text.h"

namespace parashard {

RendezvousHost::RendezvousHost(const Timeouts& timeouts, const Liveness& presence,
                               proto::EnterT own)
    : timeouts_(timeouts),
      presence_(presence),
      own_(std::move(own)),
      next_notice_(timeouts.peer / 3) {}

void RendezvousHost::Handle(Request request) {
  const auto header = Unpack<proto::RendezvousRequestT>(request.message.header, "a request");
  if (!header.ok()) return request.responder.Reply(header.status());
  if (const proto::QuitT* quit = header->operation.AsQuit()) {
    request.responder.Reply(Message());
    if (const auto member = members_.find(request.client); member != members_.end()) {
      Lose(request.client,
           absl::UnavailableError(absl::StrCat(Name(member->second.entered), " ", quit->reason)));
    }
    return;
  }
  if (request.message.arrays.size() != 1) return request.responder.Reply(Invalid("no value came"));
  if (const proto::EnterT* enter = header->operation.AsEnter()) {
    return Enter(*enter, std::move(request));
  }
  const proto::GatherT* gather = header->operation.AsGather();
  if (gather == nullptr || !is_complete_ || !members_.contains(request.client)) {
    return request.responder.Reply(Refused("only a member of a full rendezvous can meet"));
  }
  const Member& member = members_.at(request.client);
  Gather(member, *gather, std::move(request));
}

void RendezvousHost::Enter(const proto::EnterT& enter, Request request) {
  const Responder& responder = request.responder;
  if (enter.job != own_.job || enter.noun != own_.noun) {
    return responder.Reply(Refused("this address gathers the ", own_.noun, "s of job ",
                                   Quoted(own_.job), ", not the ", enter.noun, "s of job ",
                                   Quoted(enter.job), ". Use another master address or job id."));
  }
  if (is_complete_) {
    return responder.Reply(
        Refused("the job at this master address already has its ", Counted(own_.size, own_.noun)));
  }
  // There is no telling which of two that disagree is right, so all are told.
  if (const absl::Status fits = CheckFits(enter); !fits.ok()) Fail(fits);
  if (!failure_.ok()) return responder.Reply(failure_);
  members_.emplace(request.client, Member{enter, request.message.arrays[0], responder});
  arrivals_.insert(enter.is_host ? arrivals_.begin() : arrivals_.end(), request.client);
  if (members_.size() == own_.size) Seat();
}

absl::Status RendezvousHost::CheckFits(const proto::EnterT& enter) const {
  if (enter.size != own_.size || enter.rank >= static_cast<int64_t>(own_.size)) {
    return Invalid(Name(enter), " expects ", Counted(enter.size, own_.noun), ", but ", Name(own_),
                   " expects ", own_.size);
  }
  if ((enter.rank < 0) != (own_.rank < 0)) {
    return Invalid("some ", own_.noun,
                   "s are given a rank and some are not. Give all or none one.");
  }
  if (enter.rank < 0 && !enter.is_host && members_.size() + 1 == own_.size &&
      (arrivals_.empty() || !members_.at(arrivals_[0]).entered.is_host)) {
    return Invalid("more than ", Counted(own_.size, own_.noun), " came");
  }
  for (const auto& [client, member] : members_) {
    if (enter.rank >= 0 && enter.rank == member.entered.rank) {
      return Invalid("two processes have rank ", enter.rank);
    }
    if (!enter.name.empty() && enter.name == member.entered.name) {
      return Invalid("ranks ", member.entered.rank, " and ", enter.rank, " are both named ",
                     Quoted(enter.name), ". Names must be unique.");
    }
  }
  return absl::OkStatus();
}

void RendezvousHost::Seat() {
  is_complete_ = true;
  Frames values(own_.size);
  for (size_t place = 0; place < arrivals_.size(); ++place) {
    Member& member = members_.at(arrivals_[place]);
    if (member.entered.rank < 0) member.entered.rank = static_cast<int32_t>(place);
    values[member.entered.rank] = member.value;
  }
  for (const auto& [client, member] : members_) {
    const proto::SeatT seat{.rank = static_cast<uint32_t>(member.entered.rank)};
    member.responder.Reply(Message{Pack(seat), values});
  }
}

void RendezvousHost::Gather(const Member& member, const proto::GatherT& gather, Request request) {
  // A failed round does not wait for all, so a member may be two behind the first.
  std::erase_if(rounds_, [&](const auto& entry) { return entry.first + 2 < gather.round; });
  Round& round = rounds_[gather.round];
  if (round.outcome) return request.responder.Reply(*round.outcome);
  if (!failure_.ok()) return request.responder.Reply(failure_);
  if (!gather.only_watches && round.values.empty()) {
    round.label = gather.label;
    waiting_since_ = presence_.now();
    next_notice_ = timeouts_.peer / 3;
  }
  round.waiting.push_back(request.responder);
  if (!gather.failure.empty()) return End(round, absl::AbortedError(gather.failure));
  if (!gather.only_watches) round.values[member.entered.rank] = request.message.arrays[0];
  if (round.values.size() < own_.size) return;
  Message all;
  for (const auto& [rank, value] : round.values) all.arrays.push_back(value);
  End(round, all);
}

void RendezvousHost::End(Round& round, absl::StatusOr<Message> outcome) {
  for (const Responder& responder : std::exchange(round.waiting, {})) responder.Reply(outcome);
  round.outcome = std::move(outcome);
}

void RendezvousHost::Lose(uint64_t client, const absl::Status& reason) {
  Member& member = members_.at(client);
  member.is_gone = true;
  if (is_complete_ || member.entered.is_host) {
    Fail(reason);
  } else {
    // It may be started again in time.
    member.responder.Reply(reason);
    members_.erase(client);
    std::erase(arrivals_, client);
  }
  const auto is_gone = [](const auto& entry) { return entry.second.is_gone; };
  if (!failure_.ok() && std::ranges::all_of(members_, is_gone)) deserted_.Set(absl::OkStatus());
}

void RendezvousHost::Fail(const absl::Status& reason) {
  failure_.Update(reason);
  for (const auto& [client, member] : members_) member.responder.Reply(failure_);
  for (auto& [number, round] : rounds_) {
    if (!round.outcome) End(round, failure_);
  }
}

void RendezvousHost::Tick() {
  for (const uint64_t client : std::vector(arrivals_)) {
    const Member& member = members_.at(client);
    if (member.is_gone || presence_.IsAlive(client)) continue;
    Lose(client, absl::UnavailableError(
                     absl::StrCat(Name(member.entered), " ", SilenceComplaint(timeouts_))));
  }
  if (!failure_.ok()) return;
  if (!is_complete_ && presence_.now() >= timeouts_.start) {
    return Fail(absl::UnavailableError(Latecomers() + " " + AbsenceComplaint(timeouts_)));
  }
  if (presence_.now() - waiting_since_ < next_notice_) return;
  next_notice_ *= 2;
  SayWaiting();
}

void RendezvousHost::SayWaiting() {
  if (!is_complete_) {
    const std::string text = absl::StrCat("waiting for ", Latecomers(), " to start");
    for (const auto& [client, member] : members_) member.responder.SayWaiting(text);
  }
  for (const auto& [number, round] : rounds_) {
    if (round.outcome || round.values.empty()) continue;
    std::vector<std::string> absent;
    for (const auto& [client, member] : members_) {
      if (!round.values.contains(member.entered.rank)) absent.push_back(Name(member.entered));
    }
    std::ranges::sort(absent);
    const std::string text = absl::StrCat("waiting for ", Listed(absent), " to ", round.label);
    for (const Responder& responder : round.waiting) responder.SayWaiting(text);
  }
}

std::string RendezvousHost::Name(const proto::EnterT& entered) const {
  if (!entered.name.empty()) return absl::StrCat(own_.noun, " ", Quoted(entered.name));
  if (entered.rank >= 0) return absl::StrCat(own_.noun, " ", entered.rank);
  return absl::StrCat(entered.is_host ? "the master's " : "a ", own_.noun);
}

std::string RendezvousHost::Latecomers() const {
  if (own_.rank < 0) return Counted(own_.size - members_.size(), "more " + own_.noun);
  std::set<int32_t> present;
  for (const auto& [client, member] : members_) present.insert(member.entered.rank);
  std::vector<uint32_t> missing;
  for (uint32_t rank = 0; rank < own_.size; ++rank) {
    if (!present.contains(rank)) missing.push_back(rank);
  }
  return Listed(own_.name.empty() ? own_.noun : "rank", missing);
}

}  // namespace parashard
