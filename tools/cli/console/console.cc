#include "tools/cli/console/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

#include "absl/strings/str_format.h"
#include "common/os/descriptor.h"
#include "common/os/environment.h"
#include "common/printable.h"
#include "common/text.h"

namespace parashard {
namespace {

std::string Describe(const Progress& progress) {
  std::string line = absl::StrFormat("epoch %d/%d", progress.epoch, progress.epochs);
  if (progress.fraction)
    absl::StrAppendFormat(&line, "  %3d%%", static_cast<int>(100 * *progress.fraction));
  absl::StrAppend(&line, "  ", WithCommas(std::llround(progress.samples_per_second)), " samples/s");
  if (progress.loss) absl::StrAppendFormat(&line, "  loss %.4f", *progress.loss);
  if (progress.auc) absl::StrAppendFormat(&line, "  AUC %.4f", *progress.auc);
  if (progress.time_left) absl::StrAppend(&line, "  ", FormatSeconds(*progress.time_left), " left");
  return line;
}

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Console::Console()
    : is_terminal_(isatty(STDERR_FILENO) == 1 && ProcessVariable("TERM") != "dumb"),
      writer_([this] {
        // One write each, as other processes of the job share the stream.
        while (const std::optional<std::string> text = queue_.Pop()) {
          WriteAll(STDERR_FILENO, *text, "the log").IgnoreError();
          if (--unwritten_ == 0) unwritten_.notify_all();
        }
      }) {}

Console::~Console() { queue_.Close(); }

void Console::Flush() {
  for (int count = unwritten_; count > 0; count = unwritten_) unwritten_.wait(count);
}

void Console::Log(std::string_view line) { Write(Printable(line, kLinesAndTabs) + "\n"); }

void Console::Show(const Progress& progress) {
  constexpr Seconds kBetweenLines(5);
  const std::lock_guard lock(mutex_);
  if (progress.ends_epoch || (!is_terminal_ && clock_.Now() - last_line_ >= kBetweenLines)) {
    last_line_ = clock_.Now();
    Log(Describe(progress));
  } else if (is_terminal_) {
    // A line that wraps could not be redrawn.
    Write(Describe(progress).substr(0, TerminalWidth() - 1));
  }
}

void Console::Write(std::string_view text) {
  constexpr int kMaxUnwritten = 1000;
  if (unwritten_ >= kMaxUnwritten) return;
  ++unwritten_;
  // Any process of the job may have left a progress line to erase.
  queue_.Push(absl::StrCat(is_terminal_ ? "\r\x1b[K" : "", text));
}

}  // namespace parashard
