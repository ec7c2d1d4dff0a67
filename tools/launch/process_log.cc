#include "tools/launch/process_log.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "absl/strings/ascii.h"
#include "common/io/file_system.h"

namespace parashard {

absl::StatusOr<ProcessLog> ProcessLog::Open(const std::string& folder, const std::string& name) {
  PS_RETURN_IF_ERROR(PosixFileSystem().CreateFolder(folder).status());
  ProcessLog log;
  log.path_ = folder + "/" + name;
  log.file_ = Descriptor(open(log.path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!log.file_.is_open()) return SystemError("cannot write " + log.path_);
  log.start_ = log.echoed_ = log.Size();
  return log;
}

off_t ProcessLog::Size() const {
  struct stat info{};
  return fstat(fd(), &info) == 0 ? info.st_size : 0;
}

std::string ProcessLog::Read(off_t first, off_t end) const {
  std::string text(std::max<off_t>(end - first, 0), '\0');
  text.resize(std::max<ssize_t>(pread(fd(), text.data(), text.size(), first), 0));
  return text;
}

std::string ProcessLog::Tail() const {
  constexpr off_t kMostBytes = 8 << 10;
  constexpr int kMostLines = 40;
  const off_t end = Size();
  std::string text = Read(std::max(start_, end - kMostBytes), end);
  absl::StripTrailingAsciiWhitespace(&text);
  if (text.empty()) return "";
  size_t first = text.size();
  for (int lines = 0; first > 0 && (text[first - 1] != '\n' || ++lines < kMostLines);) --first;
  return absl::StrCat("the end of ", path_, ":\n", text.substr(first));
}

void ProcessLog::Echo(bool waits_for_reader) {
  constexpr off_t kMostAtOnce = 1 << 20;
  const off_t size = Size();
  if (size < echoed_) start_ = echoed_ = 0;  // It was rotated.
  const off_t end = waits_for_reader ? size : std::min(size, echoed_ + kMostAtOnce);
  while (echoed_ < end) {
    pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT};
    if (!waits_for_reader && poll(&output, 1, 0) != 1) return;
    const std::string text = Read(echoed_, std::min<off_t>(end, echoed_ + PIPE_BUF));
    const bool is_shown = !text.empty() && WriteAll(STDOUT_FILENO, text, "the log").ok();
    echoed_ = is_shown ? echoed_ + std::ssize(text) : end;
  }
}

}  // namespace parashard
