#pragma once

#include <pwd.h>
#include <unistd.h>

#include <string>

#include "common/os/environment.h"

namespace parashard {

// HOME, or else the folder of this user's account. Empty if there is neither.
inline std::string HomeFolder(const Variables& variables) {
  const std::string home = variables("HOME");
  const passwd* user = home.empty() ? getpwuid(geteuid()) : nullptr;
  return user != nullptr ? user->pw_dir : home;
}

}  // namespace parashard
