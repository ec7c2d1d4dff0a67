#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/work_queue.h"
#include "communicator/transport/listener.h"
#include "server/lanes.h"
#include "server/recent_pulls.h"
#include "server/sessions.h"
#include "server/step_groups.h"
#include "server/table_set.h"

namespace parashard {

struct TableServiceOptions {
  // The threads that touch rows, beside the one that orders requests. May be 0.
  int lanes = 0;
  // Clients may save only under these.
  std::vector<std::string> allowed_folders;
  size_t max_sessions = 65536;
};

// Serves tables. One thread checks each request and puts it in the server's one order; the
// lanes then do its work on rows, and the last of them replies.
class TableService final : public Service {
 public:
  TableService(const Runtime& runtime, const Presence& presence, TableServiceOptions options);
  // Finishes the requests that it has been handed.
  ~TableService() override;

  void Handle(Request request) override { inbox_.Push(std::move(request)); }
  void Tick() override;

 private:
  void Run();
  // Answers the request, now or later, unless it fails.
  absl::Status Dispatch(Request& request);
  absl::Status OpenSession(const Request& request, const proto::OpenSessionT& open);
  absl::Status Pull(const Request& request, const proto::PullT& pull);
  absl::Status CheckFolder(const proto::CheckFolderT& check) const;

  // Applies the changes that the arrival of this one makes due.
  void Sequence(Request& request, proto::TableRequestT& header, ChangeWindow& changes);
  // Sets the change's outcome, now or later, unless it fails.
  absl::Status Apply(uint64_t client, const Change& change);
  absl::Status Push(uint64_t client, const proto::PushT& push, const Change& change);
  absl::Status Insert(const proto::InsertT& insert, const Change& change);
  absl::Status Save(const proto::SaveT& save, const Change& change);
  void SubmitStep(std::vector<Contribution> step);

  const Runtime& runtime_;
  const Presence& presence_;
  const TableServiceOptions options_;
  Seconds next_sweep_{0};  // The network's thread only.

  TableSet tables_;
  RecentPulls recent_pulls_;
  Sessions sessions_;
  StepGroups groups_;
  Lanes lanes_;
  // The clients' windows bound this. An empty item asks for a sweep of silent trainers.
  WorkQueue<std::optional<Request>> inbox_;
  std::jthread thread_;
};

}  // namespace parashard
