#include "communicator/transport/security/cipher.h"

#include <sodium.h>

#include <cstring>

#include "absl/log/absl_check.h"

namespace parashard {

static_assert(Cipher::kKeyBytes == crypto_aead_aegis256_KEYBYTES &&
              Cipher::kTagBytes == crypto_aead_aegis256_ABYTES &&
              crypto_aead_aegis256_NPUBBYTES == 32);

std::string RandomBytes(size_t count) {
  ABSL_CHECK_GE(sodium_init(), 0);
  std::string bytes(count, '\0');
  randombytes_buf(bytes.data(), count);
  return bytes;
}

Cipher::Cipher(std::string_view key) {
  // This also picks the code for the processor's AES instructions.
  ABSL_CHECK_GE(sodium_init(), 0);
  ABSL_CHECK_EQ(key.size(), key_.size());
  std::memcpy(key_.data(), key.data(), key_.size());
}

Cipher::Bytes32 Cipher::NextNonce() {
  Bytes32 nonce{};
  std::memcpy(nonce.data(), &count_, sizeof(count_));
  ++count_;
  return nonce;
}

void Cipher::Seal(std::string_view plain, char* out) {
  crypto_aead_aegis256_encrypt(reinterpret_cast<unsigned char*>(out), nullptr,
                               reinterpret_cast<const unsigned char*>(plain.data()), plain.size(),
                               nullptr, 0, nullptr, NextNonce().data(), key_.data());
}

bool Cipher::Open(std::span<char> sealed) {
  auto* bytes = reinterpret_cast<unsigned char*>(sealed.data());
  return crypto_aead_aegis256_decrypt(bytes, nullptr, nullptr, bytes, sealed.size(), nullptr, 0,
                                      NextNonce().data(), key_.data()) == 0;
}

}  // namespace parashard
