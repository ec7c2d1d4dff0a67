#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "communicator/client/published_version.h"
#include "serving/served_model.h"

namespace parashard {

// Keeps the current model at the newest version that some followers all hold, until it is
// destroyed. The model reads its rows from them. While one of them is lost, there is no model.
class FollowerWatcher {
 public:
  FollowerWatcher(const Runtime& runtime, std::vector<Endpoint> followers, LoadModule load_module,
                  CurrentModel& current);

 private:
  absl::Status Load(const std::shared_ptr<TableClient>& client, const PublishedVersion& version,
                    const Interrupt& interrupt);
  // Returns why the connection has ended.
  absl::Status WatchConnection(const std::stop_token& stop);
  void Watch(const std::stop_token& stop);
  void LogChange(const absl::Status& status);

  const Runtime& runtime_;
  const std::vector<Endpoint> followers_;
  const LoadModule load_module_;
  CurrentModel& current_;
  absl::Status last_status_;
  std::jthread thread_;
};

}  // namespace parashard
