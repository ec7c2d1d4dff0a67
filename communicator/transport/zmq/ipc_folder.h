#pragma once

// The private folder that holds a user's ipc:// sockets.

#include <optional>
#include <string>

namespace parashard {

// Equal for processes that share a kernel and a network namespace.
std::string HostIdentity();

// A new socket path, or nothing if no private folder can be had. Also clears away the sockets
// of servers that were killed.
std::optional<std::string> NewIpcPath();

// Whether `path` is a socket in this user's private folder.
bool IsOwnIpcPath(const std::string& path);

}  // namespace parashard
