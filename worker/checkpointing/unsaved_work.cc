#include "worker/checkpointing/unsaved_work.h"

#include <csignal>
#include <deque>
#include <latch>

#include "common/concurrency/completion.h"
#include "common/flat.h"
#include "common/os/signals.h"
#include "proto/store_generated.h"

namespace parashard {
namespace {

// Does not wait long for servers that may be gone.
void TellSaving(const Runtime& runtime, std::deque<Channel>& servers, bool is_over) {
  proto::StoreRequestT request;
  request.operation.Set(proto::SavingT{.is_over = is_over});
  const auto told = std::make_shared<Completion>(servers.size());
  for (Channel& server : servers) {
    server.Call(proto::Service::Store, {Pack(request)},
                [told](const absl::StatusOr<Message>&) { told->FinishPart(absl::OkStatus()); });
  }
  told->Wait(WithDeadline(nullptr, runtime.clock, runtime.timeouts.farewell())).IgnoreError();
}

}  // namespace

UnsavedWork::UnsavedWork(TrainerContext& team)
    : delay_(team.termination), announcer_([&team](const std::stop_token& stop) {
        if (!team.termination.AwaitRequest(stop) || stop.stop_requested()) return;
        team.runtime.log(
            absl::StrCat(team.role().name(), " has got SIGTERM, and saves before it stops"));
        std::deque<Channel> servers;
        for (const Endpoint& server : team.role().servers)
          servers.emplace_back(team.runtime, MemberName(true, servers.size()), server);
        TellSaving(team.runtime, servers, /*is_over=*/false);
        std::latch saved(1);
        const std::stop_callback wake(stop, [&] { saved.count_down(); });
        saved.wait();
        TellSaving(team.runtime, servers, /*is_over=*/true);
      }) {}

bool IsAgreedStop(const absl::Status& status, const TrainerContext& team) {
  return status == StoppedBy(SIGTERM) && team.cancellation.status().ok();
}

}  // namespace parashard
