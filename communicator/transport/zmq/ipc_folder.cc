#include "communicator/transport/zmq/ipc_folder.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/os/descriptor.h"
#include "common/random.h"

namespace parashard {
namespace {

// Not under TMPDIR: a socket's path ends at 107 bytes.
std::string Folder() { return absl::StrCat("/tmp/parashard-", geteuid()); }

bool IsPrivateFolder(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & 077) == 0;
}

bool IsAbandoned(const std::string& path) {
  // A young socket may be bound but not yet listening.
  constexpr time_t kYoung = 60;
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || time(nullptr) - info.st_mtime < kYoung) return false;
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 &&
         errno == ECONNREFUSED;
}

}  // namespace

std::string HostIdentity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  return boot + std::filesystem::read_symlink("/proc/self/ns/net", ignored).string();
}

std::optional<std::string> NewIpcPath() {
  const std::string folder = Folder();
  mkdir(folder.c_str(), 0700);
  if (!IsPrivateFolder(folder)) return std::nullopt;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (IsAbandoned(entry->path())) unlink(entry->path().c_str());
  }
  return absl::StrCat(folder, "/", absl::Hex(UniqueId()));
}

bool IsOwnIpcPath(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::path(path).parent_path() == Folder() && IsPrivateFolder(Folder()) &&
         std::filesystem::is_socket(path, ignored);
}

}  // namespace parashard
