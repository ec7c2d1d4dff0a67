#include "worker/checkpointing/unsaved_work.h"

#include <csignal>
#include <deque>
#include <latch>

#include "common/flat.h"
#include "common/os/signals.h"
#include "proto/store_generated.h"

namespace parashard {
namespace {

Message SavingRequest(bool is_over) {
  proto::StoreRequestT request;
  request.operation.Set(proto::SavingT{.is_over = is_over});
  return {Pack(request)};
}

}  // namespace

UnsavedWork::UnsavedWork(TrainerContext& team)
    : delay_(team.termination), announcer_([&team](const std::stop_token& stop) {
        if (!team.termination.AwaitRequest(stop) || stop.stop_requested()) return;
        team.runtime.log(
            absl::StrCat(team.role().name(), " has got SIGTERM, and saves before it stops"));
        std::deque<Channel> servers;
        std::vector<Channel*> channels;
        for (const Endpoint& server : team.role().servers)
          channels.push_back(
              &servers.emplace_back(team.runtime, MemberName(true, servers.size()), server));
        NotifyAll(team.runtime, channels, proto::Service::Store, SavingRequest(/*is_over=*/false));
        std::latch saved(1);
        const std::stop_callback wake(stop, [&] { saved.count_down(); });
        saved.wait();
        NotifyAll(team.runtime, channels, proto::Service::Store, SavingRequest(/*is_over=*/true));
      }) {}

bool IsAgreedStop(const absl::Status& status, const TrainerContext& team) {
  return status == StoppedBy(SIGTERM) && team.cancellation.status().ok();
}

}  // namespace parashard
