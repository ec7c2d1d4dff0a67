#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace parashard {

// Unpredictable bytes, for keys and tickets.
std::string RandomBytes(size_t count);

// Authenticated encryption for one direction of a stream, by libsodium's AEGIS-256. The nonce
// counts the pieces, so a piece that was changed, replayed, reordered or left out does not open. A
// key must serve only one stream. Not thread-safe.
class Cipher {
 public:
  static constexpr size_t kKeyBytes = 32;
  static constexpr size_t kTagBytes = 32;

  // `key` must have kKeyBytes.
  explicit Cipher(std::string_view key);

  // Writes `plain` encrypted to `out`, and its tag after that.
  void Seal(std::string_view plain, char* out);
  // Decrypts what Seal wrote, with its tag, in place. After a failure, the stream is unusable.
  [[nodiscard]] bool Open(std::span<char> sealed);

 private:
  using Bytes32 = std::array<unsigned char, 32>;

  Bytes32 NextNonce();

  Bytes32 key_{};
  uint64_t count_ = 0;
};

}  // namespace parashard
