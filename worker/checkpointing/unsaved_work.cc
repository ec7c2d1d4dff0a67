#include "worker/checkpointing/unsaved_work.h"

#include <deque>
#include <latch>

#include "common/flat.h"
#include "communicator/client/servers.h"
#include "proto/coordinator_generated.h"

namespace parashard {
namespace {

Message SavingRequest(bool is_over) {
  proto::CoordinatorRequestT request;
  request.operation.Set(proto::SavingT{.is_over = is_over});
  return {Pack(request)};
}

}  // namespace

UnsavedWork::UnsavedWork(TrainerContext& context)
    : delay_(context.termination), announcer_([&context](const std::stop_token& stop) {
        if (!context.termination.AwaitRequest(stop) || stop.stop_requested()) return;
        context.runtime.log(
            absl::StrCat(context.membership.name(), " has got SIGTERM, and saves before it stops"));
        std::deque<Channel> servers;
        std::vector<Channel*> channels;
        for (const Endpoint& server : context.client.servers().endpoints())
          channels.push_back(
              &servers.emplace_back(context.runtime, MemberName(true, servers.size()), server));
        NotifyAll(context.runtime, channels, proto::Service::Coordinator,
                  SavingRequest(/*is_over=*/false));
        std::latch saved(1);
        const std::stop_callback wake(stop, [&] { saved.count_down(); });
        saved.wait();
        NotifyAll(context.runtime, channels, proto::Service::Coordinator,
                  SavingRequest(/*is_over=*/true));
      }) {}

}  // namespace parashard
