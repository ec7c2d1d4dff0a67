#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <thread>

#include "common/clock.h"
#include "common/os/subprocess.h"
#include "communicator/transport/reserved_port.h"
#include "tests/support/matchers.h"

namespace parashard {

inline constexpr char kSecret[] = "the secret of a test";

// A sanitizer's own memory would hide the server's.
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
inline constexpr bool kMeasuresMemory = false;
#else
inline constexpr bool kMeasuresMemory = true;
#endif

template <typename Condition>
void WaitUntil(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(Seconds(0.001));
}

// `parashard serve`, from the test's data.
class ServerProcess {
 public:
  ServerProcess(const std::string& allowed, const std::vector<std::string>& flags,
                const std::map<std::string, std::string>& variables = {})
      : command_{{"tools/cli/parashard", "serve", "--listen", endpoint().ToString(), "--allow-dir",
                  allowed},
                 {{"PARASHARD_SECRET", kSecret}}} {
    command_.arguments.insert(command_.arguments.end(), flags.begin(), flags.end());
    // On its fixed port it would otherwise keep a log, in the user's home folder.
    if (std::ranges::count(flags, "--dir") == 0)
      command_.arguments.emplace_back("--durability=none");
    command_.environment.insert(variables.begin(), variables.end());
    Restart();
  }

  void Restart() {
    if (process_ != nullptr) {
      EXPECT_FALSE(process_->Poll()) << "the server has ended by itself";
    }
    process_.reset();
    output_ = Must(Pipe::Create());
    command_.descriptors[STDOUT_FILENO] = output_.write_end.get();
    process_ = Must(Subprocess::Start(command_));
    output_.write_end.Close();
    fcntl(output_.read_end.get(), F_SETFL, O_NONBLOCK);
    has_recovered_ = false;
  }

  bool has_recovered() {
    char first = 0;
    return has_recovered_ = has_recovered_ || read(output_.read_end.get(), &first, 1) >= 0;
  }

  uint64_t PeakBytes() const {
    std::ifstream status(absl::StrCat("/proc/", process_->pid(), "/status"));
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    uint64_t kibibytes = 0;
    status >> kibibytes;
    return kibibytes << 10;
  }

  Endpoint endpoint() const { return {"127.0.0.1", port_.port}; }

 private:
  const ReservedPort port_ = Must(ReservedPort::Take());
  Command command_;
  Pipe output_;
  bool has_recovered_ = false;
  std::unique_ptr<Subprocess> process_;
};

}  // namespace parashard
