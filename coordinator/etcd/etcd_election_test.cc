#include "coordinator/etcd/etcd_election.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/random.h"
#include "tests/support/etcd/etcd_cluster.h"
#include "tests/support/etcd/etcd_proxy.h"
#include "tests/support/matchers.h"

namespace parashard {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using enum EtcdProxy::Action;

// By the name that follows "PARASHARD_ETCD_".
using Settings = std::map<std::string, std::string>;

// The candidates' names. Nothing connects to them.
const Endpoint kFirst{"127.0.0.1", 1};
const Endpoint kSecond{"::1", 2};

absl::StatusOr<std::shared_ptr<Election>> Connect(const std::string& url,
                                                  const Settings& settings = {},
                                                  Logger log = nullptr) {
  const auto variables = [&](const std::string& name) {
    for (const auto& [suffix, value] : settings) {
      if (name == "PARASHARD_ETCD_" + suffix) return value;
    }
    return std::string();
  };
  return ConnectToEtcd(url, variables, std::move(log));
}

std::shared_ptr<Election> Candidate(const std::string& url, const Endpoint& own,
                                    const Settings& settings = {}) {
  const auto election = Must(Connect(url, settings));
  election->Campaign(own);
  return election;
}

std::shared_ptr<CoordinatorStore> AwaitTerm(Election& election) {
  std::shared_ptr<CoordinatorStore> term;
  Eventually([&] {
    Must(election.leader());
    return (term = election.term()) != nullptr;
  });
  return term;
}

void AwaitLeader(Election& election, const Endpoint& leader) {
  Eventually([&] { return Must(election.leader()) == leader; });
}

absl::Status FinalError(const std::string& url, const Settings& settings) {
  const auto election = Must(Connect(url, settings));
  Eventually([&] { return !election->leader().ok(); });
  return election->leader().status();
}

// These try again while etcd is away, as on a busy machine it may be at any time.
absl::Status Write(CoordinatorStore& store, const std::string& key, const std::string& value) {
  absl::Status status;
  Eventually(
      [&] { return !absl::IsUnavailable(status = store.Write(key, Buffer::CopyOf(value))); });
  return status;
}

std::string Read(CoordinatorStore& store, const std::string& key) {
  absl::StatusOr<Buffer> value;
  Eventually([&] { return !absl::IsUnavailable((value = store.Read(key)).status()); });
  return std::string(Must(value).view());
}

std::string RandomBytes(size_t size) {
  Random random(size);
  std::string bytes(size + sizeof(uint64_t), '\0');
  for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
    const uint64_t word = random.Next();
    std::memcpy(&bytes[i], &word, sizeof(word));
  }
  bytes.resize(size);
  return bytes;
}

bool IsWrite(const EtcdProxy::Request& request) {
  return absl::StrContains(request.body, "request_put");
}

// A write's last request, which replaces the head and deletes the old pieces.
bool IsSwitch(const EtcdProxy::Request& request) {
  return absl::StrContains(request.body, "request_delete_range");
}

TEST(EtcdUrlTest, RefusesBadOnes) {
  EXPECT_TRUE(FailsWith(Connect("etcd://127.0.0.1:1"), "names no job"));
  EXPECT_TRUE(FailsWith(Connect("etcd://127.0.0.1:1/"), "names no job"));
  EXPECT_TRUE(FailsWith(Connect("etcd:///job"), "names no member"));
  EXPECT_TRUE(FailsWith(Connect("etcd://127.0.0.1/job"), "is not HOST:PORT"));
  EXPECT_TRUE(FailsWith(Connect("etcd://127.0.0.1:1,127.0.0.1/job"), "is not HOST:PORT"));
  EXPECT_TRUE(FailsWith(Connect("etcd://127.0.0.1:0/job"), "has port 0"));
  EXPECT_TRUE(FailsWith(Connect("etcd://127.0.0.1:1,127.0.0.1:1/job"), "twice"));
  EXPECT_TRUE(FailsWith(Connect("http://127.0.0.1:1/job"), "is not etcd://"));
  for (const std::string job : {"a/b", "a/", "a b", "a\n", "é"}) {
    EXPECT_TRUE(FailsWith(Connect("etcd://127.0.0.1:1/" + job), "only letters, digits"));
  }
}

TEST(EtcdUrlTest, DoesNotRepeatAPassword) {
  for (const char* url :
       {"etcd://me:hunter2@127.0.0.1:1/job", "etcd://me:a/hunter2@127.0.0.1:1",
        "ectd://me:hunter2@127.0.0.1:1/job", "etcd://127.0.0.1:1/job?p=hunter2"}) {
    const absl::Status status = Connect(url).status();
    EXPECT_TRUE(FailsWith(status, "PARASHARD_ETCD_PASSWORD"));
    EXPECT_THAT(status.message(), Not(HasSubstr("hunter2")));
  }
}

TEST(EtcdUrlTest, RefusesIncompleteCredentials) {
  const std::string url = "etcd://127.0.0.1:1/job";
  EXPECT_TRUE(FailsWith(Connect(url, {{"USER", "me"}}), "PARASHARD_ETCD_PASSWORD is not"));
  EXPECT_TRUE(FailsWith(Connect(url, {{"PASSWORD", "x"}}), "PARASHARD_ETCD_USER is not"));
  EXPECT_TRUE(FailsWith(Connect(url, {{"CERT", "x"}}), "PARASHARD_ETCD_KEY is not"));
  EXPECT_TRUE(FailsWith(Connect(url, {{"CACERT", testing::TempDir() + "none"}}),
                        "PARASHARD_ETCD_CACERT", "No such file"));
  EXPECT_TRUE(FailsWith(Connect(url, {{"CACERT", "/dev/null"}}), "PARASHARD_ETCD_CACERT",
                        "no PEM certificate"));
}

TEST(EtcdUrlTest, AnUnreachableEtcdIsAnOutage) {
  const ReservedPort closed = Must(ReservedPort::Take());
  const std::string url = absl::StrCat("etcd://127.0.0.1:", closed.port, "/job-1.a_b");
  const auto election = Candidate(url, kFirst, {{"USER", "me"}, {"PASSWORD", "hunter2"}});
  EXPECT_EQ(election->url(), url);
  Eventually([&] { return !election->outage().empty(); });
  EXPECT_THAT(election->outage(), HasSubstr(absl::StrCat(closed.port, ": cannot connect")));
  EXPECT_EQ(Must(election->leader()), std::nullopt);
  EXPECT_EQ(election->term(), nullptr);
}

// These tests leave etcd unharmed, so they share one, each with a job of its own.
class EtcdTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { etcd = std::make_unique<EtcdCluster>(EtcdCluster::Options{}); }
  static void TearDownTestSuite() { etcd.reset(); }

  std::vector<std::string> Keys(const std::string& folder) const {
    return absl::StrSplit(etcd->Control({"get", "--prefix", "--keys-only", prefix_ + folder}), '\n',
                          absl::SkipEmpty());
  }

  static inline std::unique_ptr<EtcdCluster> etcd;
  const std::string job_ = absl::StrCat(UniqueId());
  const std::string prefix_ = absl::StrCat("/parashard/", job_, "/");
  const std::string url_ = etcd->Url(job_);
  EtcdProxy proxy_{etcd->endpoint(0)};
};

TEST_F(EtcdTest, ElectsOneOfManyCandidates) {
  std::vector<std::shared_ptr<Election>> candidates;
  for (uint16_t port = 1; port <= 6; ++port) {
    candidates.push_back(Candidate(url_, {"127.0.0.1", port}));
  }
  const auto watcher = Must(Connect(url_));
  Eventually([&] { return Must(watcher->leader()).has_value(); });
  const Endpoint leader = *Must(watcher->leader());
  for (size_t i = 0; i < candidates.size(); ++i) {
    AwaitLeader(*candidates[i], leader);
    EXPECT_EQ(candidates[i]->term() != nullptr, i + 1 == leader.port);
  }
  EXPECT_EQ(watcher->term(), nullptr);
  EXPECT_THAT(Keys(""), ElementsAre(prefix_ + "leader"));

  // A job whose name begins with this one's has an election of its own.
  const auto other = Candidate(url_ + "x", kSecond);
  AwaitTerm(*other);
  EXPECT_EQ(Must(other->leader()), kSecond);
}

TEST_F(EtcdTest, ADestroyedLeaderHandsOverItsState) {
  auto first = Candidate(proxy_.Url(job_), kFirst);
  const auto old_term = AwaitTerm(*first);
  EXPECT_EQ(Read(*old_term, "map"), "");
  Must(Write(*old_term, "map", "one"));
  const auto second = Candidate(url_, kSecond);
  const auto watcher = Must(Connect(url_));
  AwaitLeader(*second, kFirst);
  AwaitLeader(*watcher, kFirst);

  std::atomic<bool> is_revoked = false;
  proxy_.SetRule([&](const EtcdProxy::Request& request) {
    if (request.path == "/v3/lease/revoke") is_revoked = true;
    return kForward;
  });
  first.reset();
  const auto term = AwaitTerm(*second);
  proxy_.SetRule(nullptr);
  EXPECT_TRUE(is_revoked);
  AwaitLeader(*watcher, kSecond);
  EXPECT_TRUE(absl::IsAborted(Write(*old_term, "map", "late")));
  EXPECT_EQ(Read(*term, "map"), "one");
}

TEST_F(EtcdTest, ADeposedLeaderCannotWriteAndCampaignsAgain) {
  const auto first = Candidate(proxy_.Url(job_), kFirst);
  const auto old_term = AwaitTerm(*first);
  Must(Write(*old_term, "map", "one"));
  auto second = Candidate(url_, kSecond);

  // Like a frozen leader, it renews nothing and learns nothing.
  proxy_.SetRule(
      [](const EtcdProxy::Request& request) { return IsWrite(request) ? kForward : kLoseRequest; });
  const auto term = AwaitTerm(*second);
  EXPECT_EQ(first->term(), old_term);
  EXPECT_TRUE(absl::IsAborted(Write(*old_term, "map", "late")));
  EXPECT_EQ(first->term(), nullptr);
  EXPECT_EQ(Read(*term, "map"), "one");
  Must(Write(*term, "map", "two"));

  proxy_.SetRule(nullptr);
  AwaitLeader(*first, kSecond);
  second.reset();
  const auto new_term = AwaitTerm(*first);
  EXPECT_NE(new_term, old_term);
  EXPECT_TRUE(absl::IsAborted(old_term->Read("map").status()));
  EXPECT_EQ(Read(*new_term, "map"), "two");
}

TEST_F(EtcdTest, DeletingTheLeaderKeyEndsTheTerm) {
  const auto election = Candidate(url_, kFirst);
  const auto old_term = AwaitTerm(*election);
  Must(Write(*old_term, "map", "one"));
  etcd->Control({"del", prefix_ + "leader"});
  Eventually([&] { return election->term() != old_term; });
  // The new term writes without having read, so it must first learn the key's revision.
  const auto term = AwaitTerm(*election);
  Must(Write(*term, "map", "two"));
  EXPECT_TRUE(absl::IsAborted(Write(*old_term, "map", "late")));
  EXPECT_EQ(Read(*term, "map"), "two");
}

TEST_F(EtcdTest, ACandidateFindsThatItWonThoughTheReplyWasLost) {
  int bids = 0;
  proxy_.SetRule([&](const EtcdProxy::Request& request) {
    bids += IsWrite(request);
    return IsWrite(request) ? kLoseReply : kForward;
  });
  const auto election = Candidate(proxy_.Url(job_), kFirst);
  AwaitTerm(*election);
  proxy_.SetRule(nullptr);
  EXPECT_EQ(bids, 1);
}

TEST_F(EtcdTest, ADelayedWriteNeverLandsAfterALaterOne) {
  const auto election = Candidate(proxy_.Url(job_), kFirst);
  const auto term = AwaitTerm(*election);
  Must(Write(*term, "map", "one"));
  EtcdProxy::Request delayed;
  proxy_.SetRule([&](const EtcdProxy::Request& request) {
    if (!IsWrite(request)) return kForward;
    delayed = request;
    return kLoseRequest;
  });
  EXPECT_TRUE(absl::IsUnavailable(term->Write("map", Buffer::CopyOf("delayed"))));
  proxy_.SetRule(nullptr);

  // The later write has the bytes that the key holds already.
  Must(Write(*term, "map", "one"));
  proxy_.Deliver(delayed);
  EXPECT_EQ(Read(*term, "map"), "one");
}

TEST_F(EtcdTest, AWriteSurvivesADelayedOneThatLandsAmongItsPieces) {
  const auto election = Candidate(proxy_.Url(job_), kFirst);
  const auto term = AwaitTerm(*election);
  EtcdProxy::Request delayed;
  proxy_.SetRule([&](const EtcdProxy::Request& request) {
    if (!IsSwitch(request)) return kForward;
    delayed = request;
    return kLoseRequest;
  });
  EXPECT_TRUE(absl::IsUnavailable(term->Write("map", Buffer::CopyOf(RandomBytes(600'000)))));

  int writes = 0;
  proxy_.SetRule([&](const EtcdProxy::Request& request) {
    if (IsWrite(request) && ++writes == 2) proxy_.Deliver(delayed);
    return kForward;
  });
  const std::string value = RandomBytes(1'100'000);
  Must(Write(*term, "map", value));
  proxy_.SetRule(nullptr);
  EXPECT_TRUE(Read(*term, "map") == value);
  EXPECT_THAT(Keys("pieces/"), SizeIs(3));
}

TEST_F(EtcdTest, AWriteWhoseReplyIsLostTakesEffectOnce) {
  const auto election = Candidate(proxy_.Url(job_), kFirst);
  const auto term = AwaitTerm(*election);
  int switches = 0;
  proxy_.SetRule([&](const EtcdProxy::Request& request) {
    return IsSwitch(request) && ++switches == 1 ? kLoseReply : kForward;
  });
  Must(Write(*term, "map", "one"));
  proxy_.SetRule(nullptr);
  EXPECT_THAT(etcd->Control({"get", "--write-out=fields", prefix_ + "state/map"}),
              HasSubstr("\"Version\" : 1\n"));
  EXPECT_EQ(Read(*term, "map"), "one");
}

TEST_F(EtcdTest, KeepsLargeValuesInPieces) {
  const auto election = Candidate(url_, kFirst);
  const auto term = AwaitTerm(*election);
  const std::string neighbour = RandomBytes(600'000);
  Must(Write(*term, "map/1", neighbour));
  const std::pair<size_t, size_t> sizes_and_pieces[] = {
      {512 << 10, 0}, {16 << 20, 32}, {(512 << 10) + 1, 2}, {0, 0}};
  for (const auto& [size, pieces] : sizes_and_pieces) {
    const std::string value = RandomBytes(size);
    Must(Write(*term, "map", value));
    EXPECT_TRUE(Read(*term, "map") == value) << size;
    EXPECT_THAT(Keys("pieces/3:map/"), SizeIs(pieces));
  }
  EXPECT_TRUE(Read(*term, "map/1") == neighbour);
  EXPECT_TRUE(FailsWith(term->Write("map", Buffer::Allocate((16 << 20) + 1)), "at most 16 MiB"));
}

TEST_F(EtcdTest, ReportsDamagedState) {
  const auto election = Candidate(url_, kFirst);
  const auto term = AwaitTerm(*election);
  Must(Write(*term, "map", RandomBytes(600'000)));
  const std::string piece = Keys("pieces/").at(1);
  etcd->Control({"del", piece});
  EXPECT_TRUE(FailsWith(term->Read("map"), piece, "missing or damaged"));
  etcd->Control({"put", prefix_ + "state/map", "by hand"});
  EXPECT_TRUE(FailsWith(term->Read("map"), "state/map is missing or damaged"));
}

TEST_F(EtcdTest, NeedsNoPasswordWhereAuthenticationIsOff) {
  const auto election = Candidate(url_, kFirst, {{"USER", "me"}, {"PASSWORD", "hunter2"}});
  EXPECT_EQ(Write(*AwaitTerm(*election), "map", "one"), absl::OkStatus());
}

TEST_F(EtcdTest, SaysThatItDoesNotSpeakTls) {
  etcd->MakeCertificate("ca", "/CN=ca");
  EXPECT_TRUE(FailsWith(FinalError(url_, {{"CACERT", etcd->Path("ca.crt")}}), "does not speak TLS",
                        "PARASHARD_ETCD_CACERT"));
}

TEST(EtcdFaultTest, TheTermOutlastsAFrozenMemberAndAKilledLeader) {
  EtcdCluster etcd({});
  const auto election = Candidate(etcd.Url("job"), kFirst);
  const auto term = AwaitTerm(*election);
  const auto rival = Candidate(etcd.Url("job"), kSecond);

  const size_t leader = etcd.Leader();
  for (const size_t follower : {(leader + 1) % 3, (leader + 2) % 3}) {
    etcd.Freeze(follower);
    Must(Write(*term, "map", absl::StrCat(follower)));
    etcd.Thaw(follower);
  }
  etcd.Kill(etcd.Leader());
  Must(Write(*term, "map", "last"));
  EXPECT_EQ(Read(*term, "map"), "last");
  AwaitLeader(*Must(Connect(etcd.Url("job"))), kFirst);
  EXPECT_EQ(election->term(), term);
  EXPECT_EQ(rival->term(), nullptr);
}

TEST(EtcdFaultTest, TheTermOutlastsAnOutage) {
  EtcdCluster etcd({});
  std::mutex mutex;
  std::vector<std::string> lines;
  auto election = Must(Connect(etcd.Url("job"), {}, [&](std::string_view line) {
    const std::lock_guard lock(mutex);
    lines.emplace_back(line);
  }));
  election->Campaign(kFirst);
  const auto term = AwaitTerm(*election);
  Must(Write(*term, "map", "one"));
  const auto watcher = Must(Connect(etcd.Url("job")));
  AwaitLeader(*watcher, kFirst);

  for (size_t member = 0; member < 3; ++member) etcd.Kill(member);
  Eventually([&] { return !election->outage().empty() && !watcher->outage().empty(); });
  EXPECT_THAT(watcher->outage(), HasSubstr(etcd.endpoint(2).ToString()));
  EXPECT_TRUE(absl::IsUnavailable(term->Write("map", Buffer::CopyOf("lost"))));
  EXPECT_EQ(election->term(), term);
  EXPECT_EQ(Must(watcher->leader()), kFirst);

  for (size_t member = 0; member < 3; ++member) etcd.Start(member);
  Eventually([&] { return election->outage().empty() && watcher->outage().empty(); });
  EXPECT_EQ(Read(*term, "map"), "one");
  Must(Write(*term, "map", "two"));
  EXPECT_EQ(election->term(), term);

  // Its destruction must end, though nothing answers.
  for (size_t member = 0; member < 3; ++member) etcd.Freeze(member);
  election.reset();
  EXPECT_TRUE(absl::IsAborted(term->Write("map", Buffer::CopyOf("late"))));
  ASSERT_THAT(lines, Not(IsEmpty()));
  EXPECT_THAT(lines[0], HasSubstr("etcd is away"));
  EXPECT_THAT(lines, testing::Contains("etcd is back"));
}

TEST(EtcdFaultTest, AFullDatabaseIsUnavailableUntilItIsCompacted) {
  const EtcdCluster etcd({.members = 1, .flags = {"--quota-backend-bytes=1000000"}});
  const auto election = Candidate(etcd.Url("job"), kFirst);
  const auto term = AwaitTerm(*election);
  const Buffer value = Buffer::CopyOf(RandomBytes(100'000));
  absl::Status status;
  Eventually([&] {
    return absl::StrContains((status = term->Write("map", value)).message(), "space exceeded");
  });
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_TRUE(FailsWith(status, "--auto-compaction-retention"));
  const auto other = Candidate(etcd.Url("other"), kSecond);
  Eventually([&] { return absl::StrContains(other->outage(), "--auto-compaction-retention"); });

  const std::string fields = etcd.Control({"get", "--write-out=fields", "none"});
  const std::vector<std::string> parts = absl::StrSplit(fields, "\"Revision\" : ");
  etcd.Control({"compact", "--physical", absl::StrCat(std::stoll(parts.at(1)))});
  etcd.Control({"defrag"});
  etcd.Control({"alarm", "disarm"});
  Must(Write(*term, "map", "small"));
  AwaitTerm(*other);
}

TEST(EtcdSecurityTest, UsesCertificatesAndPasswords) {
  EtcdCluster etcd({.uses_tls = true});
  etcd.MakeCertificate("other-ca", "/CN=other-ca");
  etcd.MakeCertificate("stranger", "/O=stranger", "other-ca");
  etcd.MakeCertificate("named", "/CN=me", "ca");
  const std::string url = etcd.Url("job");
  const auto with = [&](const std::string& certificate, Settings settings = {}) {
    settings.insert({{"CACERT", etcd.Path("ca.crt")},
                     {"CERT", etcd.Path(certificate + ".crt")},
                     {"KEY", etcd.Path(certificate + ".key")}});
    return settings;
  };

  const std::string value = RandomBytes(600'000);
  Must(Write(*AwaitTerm(*Candidate(url, kFirst, with("named"))), "map", value));
  EXPECT_TRUE(FailsWith(FinalError(url, {}), "expects TLS", "PARASHARD_ETCD_CACERT"));
  EXPECT_TRUE(FailsWith(FinalError(url, {{"CACERT", etcd.Path("ca.crt")}}),
                        "asks for a client's certificate", "PARASHARD_ETCD_CERT"));
  EXPECT_TRUE(FailsWith(FinalError(url, with("stranger")), "rejects", "PARASHARD_ETCD_CERT"));
  for (const std::string& ca : {etcd.Path("other-ca.crt"), std::string()}) {
    EXPECT_TRUE(FailsWith(FinalError(url, with("client", {{"CACERT", ca}})), "not trusted",
                          "PARASHARD_ETCD_CACERT"));
  }
  EXPECT_TRUE(FailsWith(
      FinalError(absl::StrCat("etcd://localhost:", etcd.endpoint(0).port, "/job"), with("client")),
      "is not for \"localhost\""));
  EXPECT_TRUE(FailsWith(Connect(url, with("client", {{"KEY", etcd.Path("named.key")}})),
                        "PARASHARD_ETCD_KEY", "its unencrypted key"));

  etcd.RequireUser("me", "hunter2", "/parashard/job/");
  const Settings user = {{"USER", "me"}, {"PASSWORD", "hunter2"}};
  EXPECT_TRUE(Read(*AwaitTerm(*Candidate(url, kFirst, with("client", user))), "map") == value);
  EXPECT_TRUE(
      FailsWith(FinalError(url, with("named", user)), "common name", "PARASHARD_ETCD_CERT"));
  EXPECT_TRUE(FailsWith(FinalError(url, with("client")), "requires a user", "PARASHARD_ETCD_USER"));
}

TEST(EtcdSecurityTest, ChecksThePasswordAndRenewsItsToken) {
  EtcdCluster etcd({});
  const std::string url = etcd.Url("job");
  const Settings user = {{"USER", "me"}, {"PASSWORD", "hunter2"}};
  const auto election = Candidate(url, kFirst, user);
  const auto term = AwaitTerm(*election);
  etcd.RequireUser("me", "hunter2", "/parashard/job/");
  Must(Write(*term, "map", "one"));

  const absl::Status wrong = FinalError(url, {{"USER", "me"}, {"PASSWORD", "hunter3"}});
  EXPECT_TRUE(FailsWith(wrong, "wrong user or password", "PARASHARD_ETCD_PASSWORD"));
  EXPECT_THAT(wrong.message(), Not(HasSubstr("hunter")));
  EXPECT_TRUE(FailsWith(FinalError(url, {}), "requires a user", "PARASHARD_ETCD_USER"));
  EXPECT_TRUE(FailsWith(FinalError(etcd.Url("other"), user), "permission denied",
                        "PARASHARD_ETCD_USER", "/parashard/other/"));

  // Setting a user's password makes etcd forget that user's tokens, as it does when they expire.
  etcd.Control({"user", "passwd", "me", "--interactive=false"}, "hunter2\n");
  Must(Write(*term, "map", "two"));
  EXPECT_EQ(Read(*term, "map"), "two");
  EXPECT_EQ(election->term(), term);
}

}  // namespace
}  // namespace parashard
