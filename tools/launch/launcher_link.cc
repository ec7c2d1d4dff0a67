#include "tools/launch/launcher_link.h"

#include <fcntl.h>

#include <csignal>
#include <cstdlib>

#include "common/os/descriptor.h"

namespace parashard {

LauncherLink LauncherLink::Adopt() {
  LauncherLink link;
  if (std::getenv(kVariable) != nullptr && fcntl(kDescriptor, F_SETFD, FD_CLOEXEC) == 0) {
    link.fd_ = kDescriptor;
    // The launcher's children are not in the terminal's foreground, but share its output.
    std::signal(SIGTTOU, SIG_IGN);
  }
  unsetenv(kVariable);
  return link;
}

bool LauncherLink::ReportFailure(std::string_view message) const {
  return exists() && WriteAll(fd_, message.substr(0, kLongestReport), "the report").ok();
}

}  // namespace parashard
