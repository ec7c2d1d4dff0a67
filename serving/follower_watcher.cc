#include "serving/follower_watcher.h"

#include <utility>

#include "checkpoint/versions.h"

namespace parashard {
namespace {

constexpr Seconds kRetryInterval(1);

struct Connection {
  Connection(const Runtime& runtime, const std::vector<Endpoint>& followers)
      : client(runtime, followers, cancellation) {}

  Cancellation cancellation;
  TableClient client;
};

}  // namespace

FollowerWatcher::FollowerWatcher(const Runtime& runtime, std::vector<Endpoint> followers,
                                 LoadModule load_module, CurrentModel& current)
    : runtime_(runtime),
      followers_(std::move(followers)),
      load_module_(std::move(load_module)),
      current_(current),
      thread_([this](const std::stop_token& stop) { Watch(stop); }) {}

absl::Status FollowerWatcher::Load(const std::shared_ptr<TableClient>& client,
                                   const PublishedVersion& version, const Interrupt& interrupt) {
  PS_ASSIGN_OR_RETURN(Predictor predictor,
                      Predictor::OnFollowers(*client, version.id, interrupt, load_module_));
  current_.Set(
      std::make_shared<ServedModel>(runtime_, std::move(predictor), version.number, client));
  runtime_.log("serving " + VersionName(version.number));
  return absl::OkStatus();
}

absl::Status FollowerWatcher::WatchConnection(const std::stop_token& stop) {
  constexpr Seconds kPollInterval(0.05);
  constexpr Seconds kMaxSilence(5);
  const auto connection = std::make_shared<Connection>(runtime_, followers_);
  const std::shared_ptr<TableClient> client(connection, &connection->client);
  // Only this ends the wait for a follower that is not up yet.
  const std::stop_callback on_stop(
      stop, [&] { connection->cancellation.Cancel(absl::CancelledError("it is stopping")); });
  const Interrupt interrupt = [&] { return connection->cancellation.status(); };
  PS_RETURN_IF_ERROR(client->Connect());
  for (uint64_t served_id = 0;;) {
    const Interrupt deadline =
        WithDeadline(interrupt, runtime_.clock, kMaxSilence,
                     "a follower does not answer, or they have no version in common");
    PS_ASSIGN_OR_RETURN(const PublishedVersion newest,
                        PublishedVersion::Take(client->servers(), deadline));
    const absl::Status loaded =
        newest.id == served_id ? absl::OkStatus() : Load(client, newest, deadline);
    // With an older version in service, a new one that cannot be served is only logged.
    if (served_id == 0) PS_RETURN_IF_ERROR(loaded);
    if (loaded.ok()) served_id = newest.id;
    LogChange(loaded);
    PS_RETURN_IF_ERROR(
        Sleep(runtime_.clock, loaded.ok() ? kPollInterval : kRetryInterval, interrupt));
  }
}

void FollowerWatcher::Watch(const std::stop_token& stop) {
  const Interrupt interrupt = [&] {
    return stop.stop_requested() ? absl::CancelledError() : absl::OkStatus();
  };
  while (!stop.stop_requested()) {
    const absl::Status lost = WatchConnection(stop);
    if (stop.stop_requested()) return;
    current_.Withdraw(lost);
    LogChange(lost);
    Sleep(runtime_.clock, kRetryInterval, interrupt).IgnoreError();
  }
}

void FollowerWatcher::LogChange(const absl::Status& status) {
  if (std::exchange(last_status_, status) == status || status.ok()) return;
  runtime_.log(absl::StrCat("cannot read the followers' newest version, and will try again: ",
                            status.message()));
}

}  // namespace parashard
