#include "tests/fuzz/lone_server.h"

#include "absl/log/absl_check.h"
#include "tests/fuzz/conversations.h"
#include "tests/fuzz/small_checkpoint.h"

namespace parashard {

// A task cannot run inside Post, whose caller may hold a lock.
class LoneServer::Queue final : public Executor {
 public:
  explicit Queue(LoneServer& owner) : owner_(owner) {}
  ~Queue() override { Queue::Stop(); }

  void Post(std::function<void()> task) override {
    if (!is_stopped_) owner_.tasks_.emplace_back(this, std::move(task));
  }
  void Stop() override {
    is_stopped_ = true;
    owner_.tasks_.remove_if([this](const auto& task) { return task.first == this; });
  }

 private:
  LoneServer& owner_;
  bool is_stopped_ = false;
};

LoneServer::LoneServer(uint8_t variant) {
  options_.allowed_folders = {kSavesFolder};
  options_.max_sessions = 4;
  options_.new_executor = [this] { return std::make_unique<Queue>(*this); };
  if ((variant & kHasLog) != 0) {
    options_.storage.dir = kFolder;
    if ((variant & kSyncs) != 0) options_.storage.durability = Durability::kFsync;
    if ((variant & kTight) != 0) options_.snapshot_after_bytes = 1000;
    options_.snapshot_after_sizes = 0;
  } else if ((variant & kTight) != 0) {
    options_.storage.memory = StorageSettings::kMinMemory;
  }
  WriteSmallCheckpoint(wire_.files, kSavesFolder);
}

absl::Status LoneServer::Start() {
  server_.reset();
  PS_ASSIGN_OR_RETURN(server_, Server::Start(wire_.runtime, {"server", 1}, options_));
  return absl::OkStatus();
}

void LoneServer::Work() {
  do {
    while (!tasks_.empty()) {
      const std::function<void()> task = std::move(tasks_.front().second);
      tasks_.pop_front();
      task();
    }
    callers_.Receive();
  } while (wire_.Wake());
}

absl::Status LoneServer::Play(const Script& script) {
  for (const Step& step : script) {
    if (ActionOf(step) == kWait) {
      wire_.Pass(TicksOf(step));
    } else if (ActionOf(step) != kRestart) {
      callers_.Send(step);
      if ((step.tag & kOtherWay) != 0) continue;
    } else if (options_.storage.has_log()) {
      ABSL_CHECK_OK(Start()) << "a server must recover whatever it has taken";
    }
    Work();
  }
  Work();
  PS_RETURN_IF_ERROR(server_->failure().status());
  return callers_.first_error();
}

}  // namespace parashard
