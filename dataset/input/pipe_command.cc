#include "dataset/input/pipe_command.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/os/subprocess.h"
#include "common/text.h"

namespace parashard {
namespace {

// A command may stop reading early. That must not raise SIGPIPE in whatever program we are in.
ssize_t WriteWithoutSignal(int fd, std::string_view bytes) {
  sigset_t pipe_signal;
  sigset_t before;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
  const ssize_t written = write(fd, bytes.data(), bytes.size());
  const int error = errno;
  const timespec no_wait{};
  sigtimedwait(&pipe_signal, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return written;
}

// Serves the command's three pipes from the thread that reads, so none can fill up and stall it.
class PipeSource final : public Source {
 public:
  // `description` is what errors call the command.
  PipeSource(std::string description, std::unique_ptr<Source> input,
             const Cancellation& cancellation)
      : description_(std::move(description)),
        input_(std::move(input)),
        cancellation_(cancellation) {}

  // `arguments` become the script's $1 and so on, so they are never read as code.
  absl::Status Start(const std::string& script, const std::vector<std::string>& arguments,
                     const std::string& folder) {
    PS_ASSIGN_OR_RETURN(Pipe in, Pipe::Create());
    PS_ASSIGN_OR_RETURN(Pipe out, Pipe::Create());
    PS_ASSIGN_OR_RETURN(Pipe err, Pipe::Create());
    Command command{
        .arguments = {"/bin/sh", "-c", R"(cd -- "$1" && shift && exec bash -o pipefail -c "$@")",
                      "sh", folder, script, "bash"},
        .environment = {{"CDPATH", ""}},
        .descriptors = {{STDIN_FILENO, in.read_end.get()},
                        {STDOUT_FILENO, out.write_end.get()},
                        {STDERR_FILENO, err.write_end.get()}}};
    command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
    PS_ASSIGN_OR_RETURN(process_, Subprocess::Start(command));
    if (input_ != nullptr) stdin_ = std::move(in.write_end);
    stdout_ = std::move(out.read_end);
    stderr_ = std::move(err.read_end);
    for (const Descriptor* fd : {&stdin_, &stdout_, &stderr_})
      fcntl(fd->get(), F_SETFL, O_NONBLOCK);
    // Large pipes let the command work while its last output is being parsed.
    for (const Descriptor* fd : {&stdin_, &stdout_}) fcntl(fd->get(), F_SETPIPE_SZ, 1 << 20);
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Read(std::span<char> bytes) override {
    while (true) {
      PS_RETURN_IF_ERROR(cancellation_.status());
      if (!stdout_.is_open()) {
        if (const std::optional<ExitStatus> exit = process_->Poll()) return CheckExit(*exit);
      }
      std::array<pollfd, 3> pipes = {
          {{stdin_.get(), POLLOUT}, {stdout_.get(), POLLIN}, {stderr_.get(), POLLIN}}};
      if (poll(pipes.data(), pipes.size(), stdout_.is_open() ? 50 : 1) <= 0) continue;
      if (pipes[0].revents != 0) PS_RETURN_IF_ERROR(Feed());
      if (pipes[2].revents != 0) CollectErrors();
      if (pipes[1].revents == 0) continue;
      const ssize_t count = read(stdout_.get(), bytes.data(), bytes.size());
      if (count > 0) return count;
      if (count == 0) stdout_.Close();
    }
  }

 private:
  absl::Status Feed() {
    if (unsent_.empty()) {
      PS_ASSIGN_OR_RETURN(const size_t count, input_->Read(feed_));
      unsent_ = {feed_.data(), count};
    }
    const ssize_t written = unsent_.empty() ? 0 : WriteWithoutSignal(stdin_.get(), unsent_);
    if (written > 0) {
      unsent_.remove_prefix(written);
    } else if (written == 0 || errno == EPIPE) {
      stdin_.Close();
    }
    return absl::OkStatus();
  }

  void CollectErrors() {
    constexpr size_t kKept = 2000;
    std::array<char, 65536> bytes;
    const ssize_t count = read(stderr_.get(), bytes.data(), bytes.size());
    if (count == 0) stderr_.Close();
    if (count <= 0) return;
    errors_.append(bytes.data(), count);
    if (errors_.size() > kKept) errors_.replace(0, errors_.size() - kKept, "...");
  }

  absl::StatusOr<size_t> CheckExit(const ExitStatus& exit) {
    if (exit.ok()) return 0;
    CollectErrors();
    absl::StripTrailingAsciiWhitespace(&errors_);
    return Refused(description_, " ", exit.Describe(),
                   errors_.empty() ? ", with nothing on its standard error."
                                   : ". Its standard error:\n" + errors_,
                   errors_.find("not in gzip format") != std::string::npos
                       ? "\nGzipped files are unpacked before the command gets them."
                       : "");
  }

  const std::string description_;
  const std::unique_ptr<Source> input_;  // May be null.
  const Cancellation& cancellation_;
  std::string feed_ = std::string(256 << 10, '\0');
  std::string_view unsent_;
  std::string errors_;
  Descriptor stdin_, stdout_, stderr_;
  std::unique_ptr<Subprocess> process_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> PipeThrough(const std::string& command,
                                                    const std::string& folder,
                                                    std::unique_ptr<Source> input,
                                                    const Cancellation& cancellation) {
  auto source = std::make_unique<PipeSource>("the pipe command " + Quoted(command),
                                             std::move(input), cancellation);
  PS_RETURN_IF_ERROR(source->Start(command, {}, folder));
  return source;
}

absl::StatusOr<std::unique_ptr<Source>> Download(const std::string& command,
                                                 const std::string& folder, const std::string& path,
                                                 const Cancellation& cancellation) {
  if (command.empty()) return Invalid("a path with a scheme needs a download_cmd that prints it");
  auto source = std::make_unique<PipeSource>("the download command " + Quoted(command), nullptr,
                                             cancellation);
  const bool has_placeholder =
      absl::StrContains(command, "$1") || absl::StrContains(command, "${1");
  PS_RETURN_IF_ERROR(source->Start(
      absl::StrCat(absl::StripTrailingAsciiWhitespace(command), has_placeholder ? "" : " \"$1\""),
      {path}, folder));
  return source;
}

}  // namespace parashard
