#include "coordinator/rendezvous.h"

#include <utility>

#include "common/flat.h"

namespace parashard {
namespace {

proto::EnterT AsHost(proto::EnterT member, bool is_host) {
  member.is_host = is_host;
  return member;
}

}  // namespace

Rendezvous::Rendezvous(const Runtime& runtime, std::string_view master_name, const Endpoint& master,
                       proto::EnterT member, Listener* listener)
    : runtime_(runtime),
      member_(AsHost(std::move(member), listener != nullptr)),
      host_(listener == nullptr ? nullptr
                                : std::make_unique<RendezvousHost>(runtime.timeouts,
                                                                   listener->presence(), member_)),
      channel_(runtime, master_name, listener == nullptr ? master : listener->endpoint(),
               {.is_ordered = true}) {}

template <typename Operation>
Rendezvous::Reply Rendezvous::Call(Operation operation, std::string_view value,
                                   std::optional<Seconds> deadline) {
  proto::RendezvousRequestT request;
  request.operation.Set(std::move(operation));
  return channel_.Start(proto::Service::Rendezvous, {Pack(request), {Buffer::CopyOf(value)}},
                        deadline);
}

absl::StatusOr<Rendezvous::Seating> Rendezvous::Enter(std::string_view value,
                                                      const Interrupt& interrupt) {
  const absl::StatusOr<Message> reply = Call(member_, value).Wait(interrupt);
  if (absl::IsUnimplemented(reply.status())) {
    return Refused(channel_.peer(), " is the address of something else. Use another.");
  }
  if (!reply.ok()) return reply.status();
  PS_ASSIGN_OR_RETURN(const auto seat, Unpack<proto::SeatT>(reply->header, "the master's reply"));
  if (reply->arrays.size() != member_.size || seat.rank >= member_.size) {
    return absl::DataLossError("the master sent the wrong number of members");
  }
  Seating seating{seat.rank};
  for (const Buffer& array : reply->arrays) seating.values.emplace_back(array.view());
  return seating;
}

Rendezvous::Reply Rendezvous::Gather(uint64_t round, const std::string& label,
                                     std::string_view value) {
  return Call(proto::GatherT{.round = round, .label = label}, value);
}

Rendezvous::Reply Rendezvous::Watch(uint64_t round) {
  return Call(proto::GatherT{.round = round, .only_watches = true}, "");
}

Rendezvous::Reply Rendezvous::FailRound(uint64_t round, const std::string& failure) {
  return Call(proto::GatherT{.round = round, .failure = failure}, "");
}

void Rendezvous::Quit(const std::string& reason, bool stays_for_others) {
  if (std::exchange(has_quit_, true)) return;
  const Seconds patience = runtime_.timeouts.farewell();
  Call(proto::QuitT{.reason = reason}, "", patience).Wait().IgnoreError();
  if (host_ != nullptr && stays_for_others) {
    host_->deserted().Wait(WithDeadline(nullptr, runtime_.clock, patience)).IgnoreError();
  }
}

}  // namespace parashard
