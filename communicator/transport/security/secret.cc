#include "communicator/transport/security/secret.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/cleanup/cleanup.h"
#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/os/descriptor.h"
#include "common/os/home_folder.h"
#include "communicator/transport/security/cipher.h"

namespace parashard {
namespace {

using Bytes32 = std::array<unsigned char, 32>;

std::string ToString(const Bytes32& bytes) { return {bytes.begin(), bytes.end()}; }

absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return SystemError("cannot read the secret in " + path);
  std::string secret(4096, '\0');
  file.read(secret.data(), static_cast<std::streamsize>(secret.size()));
  secret.resize(file.gcount());
  absl::StripAsciiWhitespace(&secret);
  if (secret.empty()) return Invalid("the secret file ", path, " is empty");
  return secret;
}

// Of processes that race to create the file, one wins, and none sees it half written.
absl::Status CreateSecretFile(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::string draft = path + ".XXXXXX";
  const Descriptor fd(mkostemp(draft.data(), O_CLOEXEC));  // Readable by this user alone.
  if (!fd.is_open()) return SystemError("cannot create " + path);
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  PS_RETURN_IF_ERROR(WriteAll(fd.get(), RandomSecret() + "\n", draft));
  if (fsync(fd.get()) != 0 || (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST)) {
    return SystemError("cannot create " + path);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> DefaultSecretPath(const Variables& variables) {
  if (const std::string folder = variables("XDG_CONFIG_HOME"); !folder.empty()) {
    return folder + "/parashard/secret";
  }
  const std::string home = HomeFolder(variables);
  if (home.empty()) return Refused("there is no home folder to keep a secret in");
  return home + "/.config/parashard/secret";
}

absl::StatusOr<std::string> LoadDefaultSecret(const Variables& variables) {
  PS_ASSIGN_OR_RETURN(const std::string path, DefaultSecretPath(variables));
  if (access(path.c_str(), F_OK) != 0) PS_RETURN_IF_ERROR(CreateSecretFile(path));
  return ReadSecretFile(path);
}

}  // namespace

absl::StatusOr<std::string> LoadSecret(const Variables& variables) {
  // Trimmed as a file's contents are, so that the two ways agree.
  std::string secret = variables("PARASHARD_SECRET");
  absl::StripAsciiWhitespace(&secret);
  if (!secret.empty()) return secret;
  if (const std::string path = variables("PARASHARD_SECRET_FILE"); !path.empty()) {
    return At("PARASHARD_SECRET_FILE", ReadSecretFile(path));
  }
  absl::StatusOr<std::string> stored = LoadDefaultSecret(variables);
  if (stored.ok()) return stored;
  return Refused(stored.status().message(), ". Set PARASHARD_SECRET or PARASHARD_SECRET_FILE.");
}

std::string RandomSecret() { return absl::BytesToHexString(RandomBytes(sizeof(Bytes32))); }

Credentials Credentials::Derive(const std::string& secret) {
  ABSL_CHECK_GE(sodium_init(), 0);
  Bytes32 master;
  crypto_generichash(master.data(), master.size(),
                     reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), nullptr,
                     0);
  const auto subkey = [&](uint64_t id) {
    Bytes32 key;
    crypto_kdf_derive_from_key(key.data(), key.size(), id, "parashrd", master.data());
    return key;
  };
  const auto derive_pair = [&](uint64_t id, std::string& public_key, std::string& private_key) {
    Bytes32 public_bytes;
    Bytes32 private_bytes;
    crypto_box_seed_keypair(public_bytes.data(), private_bytes.data(), subkey(id).data());
    public_key = ToString(public_bytes);
    private_key = ToString(private_bytes);
  };
  Credentials credentials;
  derive_pair(1, credentials.server_public, credentials.server_private);
  derive_pair(2, credentials.client_public, credentials.client_private);
  credentials.token = absl::BytesToHexString(ToString(subkey(3)));
  return credentials;
}

bool SecretsEqual(std::string_view a, std::string_view b) {
  return a.size() == b.size() && sodium_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace parashard
