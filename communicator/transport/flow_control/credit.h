#pragma once

#include <cstddef>
#include <string_view>

namespace parashard {

// A request's room in its server's memory, which is free again when this is destroyed.
// Thread-safe.
class Credit {
 public:
  virtual ~Credit() = default;

  // What the request is counted as in metrics. `operation` must live for ever.
  virtual void Name(std::string_view operation) = 0;
  // Frees the room now.
  virtual void Free() = 0;
  // The room is from now on that of the reply, until that has been sent.
  virtual void Answer(bool is_success, size_t reply_bytes) = 0;

  // The bytes of arrays that the request has announced for its reply.
  virtual size_t reply_room() const = 0;
};

}  // namespace parashard
