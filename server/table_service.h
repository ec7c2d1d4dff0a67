#pragma once

#include <memory>

#include "communicator/transport/calls/listener.h"
#include "server/inbox.h"
#include "server/partition/state_machine.h"
#include "server/storage.h"

namespace parashard {

// Serves tables. One thread, the sequencer, checks each request and puts it in the server's one
// order; the lanes then do its work on rows, and the last of them replies.
//
// Once `failure` is cancelled, it answers nothing more.
class TableService final : public Service {
 public:
  // `folder` may be null.
  TableService(const Runtime& runtime, Liveness& presence, ServerOptions options,
               ServerFolder* folder, Cancellation& failure);

  // Must succeed before the first request.
  absl::Status Recover();

  void Handle(Request request) override;
  void Tick() override;

 private:
  // The tables' owner is then the version's folder.
  absl::Status LoadAtStart(const Preload& preload);
  void Serve(Request request);
  void Sweep();
  void MeasureFolder();
  // Answers the request, now or later, unless it fails.
  absl::Status Dispatch(Request& request);
  absl::Status OpenSession(const Request& request, const proto::OpenSessionT& open);
  absl::Status Pull(const Request& request, const proto::PullT& pull);
  absl::Status ListKeys(const Request& request, const proto::ListKeysT& list);
  absl::Status Fetch(const Request& request, const proto::FetchT& fetch);
  // Applies the changes that the arrival of this one makes due.
  absl::Status Sequence(Request& request, proto::TableRequestT header, ChangeWindow& changes);

  const Runtime& runtime_;
  Liveness& presence_;
  const ServerOptions options_;
  const ServerFolder* const folder_;
  Cancellation& failure_;
  Seconds next_sweep_{0};  // The network's thread only.
  std::atomic<bool> is_sweep_posted_{false};
  std::optional<ServerFolder::Usage> usage_;
  Seconds next_measuring_{0};
  SpillOpener spill_;
  StateMachine ledger_;
  Storage storage_;
  Inbox inbox_;
  const std::unique_ptr<Executor> sequencer_;
};

}  // namespace parashard
