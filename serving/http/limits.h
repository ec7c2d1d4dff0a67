#pragma once

// What bounds the memory and the time that requests can take. docs/reference/http.md states these.

#include <cstddef>

#include "common/clock.h"

namespace parashard::http {

inline constexpr size_t kMaxBodyBytes = 16 << 20;
inline constexpr size_t kMaxRows = 65536;
inline constexpr size_t kMaxValues = 1 << 20;  // Of all of a request's inputs.
inline constexpr size_t kMaxJsonDepth = 16;
inline constexpr Seconds kMaxTimeForBody(20);

// Of all requests that have begun and are not yet answered.
inline constexpr size_t kMaxRequests = 256;
inline constexpr size_t kMaxBodyBytesTogether = 128 << 20;
inline constexpr size_t kMaxConnections = 1024;
// Above this, replies tell clients to close, so that their pools leave room for health checks.
inline constexpr size_t kMaxKeptConnections = 896;

}  // namespace parashard::http
