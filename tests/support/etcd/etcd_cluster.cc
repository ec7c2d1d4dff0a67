#include "tests/support/etcd/etcd_cluster.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <thread>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/clock.h"
#include "common/os/environment.h"
#include "common/random.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

constexpr char kRootUser[] = "root:root-password";

// etcdctl and openssl lie beside etcd.
std::string Program(const std::string& name) {
  const std::filesystem::path etcd =
      Must(Required(ProcessVariable, "PARASHARD_ETCD", "the path of etcd, and `./dev` sets it"));
  return etcd.parent_path() / name;
}

// Gives all that the program printed, which is also an error's message.
absl::StatusOr<std::string> OutputOf(const std::vector<std::string>& arguments,
                                     const std::string& input = "") {
  PS_ASSIGN_OR_RETURN(Pipe source, Pipe::Create());
  PS_RETURN_IF_ERROR(WriteAll(source.write_end.get(), input, "to a pipe"));
  source.write_end.Close();
  PS_ASSIGN_OR_RETURN(Pipe pipe, Pipe::Create());
  const int write_end = pipe.write_end.get();
  PS_ASSIGN_OR_RETURN(const auto process,
                      Subprocess::Start({.arguments = arguments,
                                         .descriptors = {{STDIN_FILENO, source.read_end.get()},
                                                         {STDOUT_FILENO, write_end},
                                                         {STDERR_FILENO, write_end}}}));
  pipe.write_end.Close();
  std::string output;
  char bytes[4096];
  for (ssize_t count = 0; (count = read(pipe.read_end.get(), bytes, sizeof(bytes))) > 0;) {
    output.append(bytes, count);
  }
  Eventually([&] { return process->Poll().has_value(); });
  if (process->Poll()->ok()) return output;
  return absl::UnknownError(absl::StrCat(absl::StrJoin(arguments, " "), ": ", output));
}

}  // namespace

void Eventually(const std::function<bool()>& condition, std::source_location caller) {
  const SteadyClock clock;
  const Seconds deadline = clock.Now() + Seconds(60);
  while (!condition()) {
    if (clock.Now() > deadline) {
      throw std::runtime_error(
          absl::StrCat(caller.file_name(), ":", caller.line(), ": the condition never held"));
    }
    std::this_thread::sleep_for(Seconds(0.005));
  }
}

EtcdCluster::EtcdCluster(Options options)
    : options_(std::move(options)), folder_(absl::StrCat(testing::TempDir(), "etcd-", UniqueId())) {
  std::filesystem::create_directories(folder_);
  if (options_.uses_tls) {
    MakeCertificate("ca", "/CN=ca");
    MakeCertificate("server", "/CN=server", "ca");
    MakeCertificate("client", "/O=client", "ca");
  }
  for (size_t i = 0; i < options_.members; ++i) {
    members_.push_back({Must(ReservedPort::Take()), Must(ReservedPort::Take())});
  }
  for (size_t i = 0; i < members_.size(); ++i) Start(i);
  Eventually([&] {
    for (size_t i = 0; i < members_.size(); ++i) {
      if (!members_[i].process->Poll()) continue;
      std::cerr << std::ifstream(Path(absl::StrCat(i, ".log"))).rdbuf();
      throw std::runtime_error("etcd has ended by itself");
    }
    return TryControl({"endpoint", "health"}).ok();
  });
}

EtcdCluster::~EtcdCluster() {
  members_.clear();
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Endpoint EtcdCluster::endpoint(size_t member) const {
  return {"127.0.0.1", members_[member].client_port.port};
}

std::string EtcdCluster::Url(const std::string& job) const {
  std::vector<Endpoint> endpoints(members_.size());
  for (size_t i = 0; i < members_.size(); ++i) endpoints[i] = endpoint(i);
  return absl::StrCat("etcd://", JoinEndpoints(endpoints), "/", job);
}

size_t EtcdCluster::Leader() const {
  size_t leader = 0;
  Eventually([&] {
    // Each line has a member's URL, its id, version and size, and then whether it leads.
    const std::string table = TryControl({"endpoint", "status"}).value_or("");
    for (const std::string_view line : absl::StrSplit(table, '\n')) {
      const std::vector<std::string_view> fields = absl::StrSplit(line, ", ");
      if (fields.size() < 5 || fields[4] != "true") continue;
      for (leader = 0; leader < members_.size(); ++leader) {
        if (fields[0] == ClientUrl(leader)) return true;
      }
    }
    return false;
  });
  return leader;
}

void EtcdCluster::Kill(size_t member) { members_[member].process.reset(); }

void EtcdCluster::Start(size_t member) {
  std::vector<std::string> peers(members_.size());
  for (size_t i = 0; i < members_.size(); ++i) peers[i] = absl::StrCat(i, "=", PeerUrl(i));
  std::vector<std::string> arguments = {Program("etcd"),
                                        absl::StrCat("--name=", member),
                                        "--data-dir=" + Path(absl::StrCat(member)),
                                        "--listen-client-urls=" + ClientUrl(member),
                                        "--advertise-client-urls=" + ClientUrl(member),
                                        "--listen-peer-urls=" + PeerUrl(member),
                                        "--initial-advertise-peer-urls=" + PeerUrl(member),
                                        "--initial-cluster=" + absl::StrJoin(peers, ","),
                                        "--bcrypt-cost=4"};
  if (options_.uses_tls) {
    arguments.insert(arguments.end(),
                     {"--cert-file=" + Path("server.crt"), "--key-file=" + Path("server.key"),
                      "--trusted-ca-file=" + Path("ca.crt"), "--client-cert-auth"});
  }
  arguments.insert(arguments.end(), options_.flags.begin(), options_.flags.end());
  const Descriptor log(open(Path(absl::StrCat(member, ".log")).c_str(),
                            O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  members_[member].process = Must(
      Subprocess::Start({.arguments = arguments,
                         .descriptors = {{STDOUT_FILENO, log.get()}, {STDERR_FILENO, log.get()}}}));
}

void EtcdCluster::Freeze(size_t member) {
  members_[member].process->Signal(SIGSTOP);
  Eventually([&] { return members_[member].process->IsStopped(); });
}

void EtcdCluster::Thaw(size_t member) { members_[member].process->Signal(SIGCONT); }

std::string EtcdCluster::Control(const std::vector<std::string>& arguments,
                                 const std::string& input) const {
  return Must(TryControl(arguments, input));
}

void EtcdCluster::RequireUser(const std::string& user, const std::string& password,
                              const std::string& prefix) {
  Control({"user", "add", kRootUser});
  Control({"user", "grant-role", "root", "root"});
  Control({"user", "add", absl::StrCat(user, ":", password)});
  Control({"role", "add", user});
  Control({"role", "grant-permission", user, "--prefix", "readwrite", prefix});
  Control({"user", "grant-role", user, user});
  Control({"auth", "enable"});
  requires_user_ = true;
  // A linearizable read on each member shows that it has applied the change.
  Control({"endpoint", "health"});
}

void EtcdCluster::MakeCertificate(const std::string& name, const std::string& subject,
                                  const std::string& issuer) const {
  std::vector<std::string> arguments = absl::StrSplit(
      "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -addext",
      ' ');
  arguments.insert(arguments.begin(), Program("openssl"));
  if (issuer.empty()) {
    arguments.emplace_back("basicConstraints=critical,CA:TRUE");
  } else {
    arguments.insert(arguments.end(), {"subjectAltName=IP:127.0.0.1", "-CA", Path(issuer + ".crt"),
                                       "-CAkey", Path(issuer + ".key")});
  }
  arguments.insert(arguments.end(),
                   {"-subj", subject, "-keyout", Path(name + ".key"), "-out", Path(name + ".crt")});
  Must(OutputOf(arguments));
}

std::string EtcdCluster::ClientUrl(size_t member) const {
  return (options_.uses_tls ? "https://" : "http://") + endpoint(member).ToString();
}

std::string EtcdCluster::PeerUrl(size_t member) const {
  return absl::StrCat("http://127.0.0.1:", members_[member].peer_port.port);
}

absl::StatusOr<std::string> EtcdCluster::TryControl(const std::vector<std::string>& arguments,
                                                    const std::string& input) const {
  std::vector<std::string> urls(members_.size());
  for (size_t i = 0; i < members_.size(); ++i) urls[i] = ClientUrl(i);
  std::vector<std::string> command = {Program("etcdctl"), "--endpoints=" + absl::StrJoin(urls, ","),
                                      "--dial-timeout=10s", "--command-timeout=10s"};
  if (options_.uses_tls) {
    command.insert(command.end(), {"--cacert=" + Path("ca.crt"), "--cert=" + Path("client.crt"),
                                   "--key=" + Path("client.key")});
  }
  if (requires_user_) command.push_back(absl::StrCat("--user=", kRootUser));
  command.insert(command.end(), arguments.begin(), arguments.end());
  return OutputOf(command, input);
}

}  // namespace parashard
