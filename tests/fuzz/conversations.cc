#include "tests/fuzz/conversations.h"

#include <map>
#include <utility>

#include "communicator/client/protocol.h"
#include "communicator/transport/message.h"
#include "proto/coordinator_generated.h"
#include "proto/table_service_generated.h"
#include "table/spec_codec.h"
#include "table/whole_row.h"
#include "tests/fuzz/small_checkpoint.h"

namespace parashard {
namespace {

using Arrays = std::vector<std::string>;

const TableSpec kAdam{"a", 2, Optimizer::Default(OptimizerKind::kAdam),
                      Initializer::Normal(0, 1, 7)};
const TableSpec kPicky{.name = "p", .dim = 1, .admission = {.count = 2}};

class Conversation {
 public:
  void Add(proto::EnvelopeT envelope, std::string header = "", Arrays arrays = {},
           uint8_t tag = kInSession) {
    envelope.version = kProtocolVersion;
    arrays.insert(arrays.begin(), {PackAllFields(envelope), std::move(header)});
    script.push_back({tag, std::move(arrays)});
  }

  template <typename Request, typename Operation>
  void Call(proto::Service service, uint64_t client, Request request, Operation operation,
            Arrays arrays) {
    request.operation.Set(std::move(operation));
    Add({.client = client,
         .call = ++calls_[client],
         .service = service,
         .ordered = is_ordered,
         .reply_bytes = 1024},
        PackAllFields(request), std::move(arrays));
  }

  template <typename Operation>
  void Tables(uint64_t client, Operation operation, Arrays arrays = {}) {
    proto::TableRequestT request;
    request.sequences.resize(kMaxPartitions);
    Call(proto::Service::Tables, client, std::move(request), std::move(operation),
         std::move(arrays));
  }

  void Open(uint64_t client) {
    Tables(client, proto::OpenSessionT{.map_version = ShardMap::kVersion, .server_count = 1});
  }

  // `Operation` is CreateTable or TuneTable.
  template <typename Operation = proto::CreateTableT>
  void Declare(const TableSpec& spec) {
    Operation operation;
    operation.spec = EncodeSpec(spec);
    Tables(1, std::move(operation));
  }

  void Push(uint64_t client, const TableSpec& spec, uint64_t group = 0) {
    const std::vector<Key> keys = spec.is_dense() ? std::vector<Key>{0} : SmallKeys();
    proto::PushT push;
    push.samples = 4;
    push.group = push.steps = group;
    push.parts.push_back(std::make_unique<proto::PushPartT>(
        proto::PushPartT{.name = spec.name, .averaged = group != 0}));
    Tables(client, std::move(push),
           {FrameOf(keys), FrameOf(std::vector<float>(keys.size() * spec.dim, 0.5)),
            FrameOf<IndexedCounts>({{0, {2, 1}}})});
  }

  template <typename Operation>
  void Coordinator(uint64_t client, Operation operation, Arrays arrays = {}) {
    Call(proto::Service::Coordinator, client, proto::CoordinatorRequestT(), std::move(operation),
         std::move(arrays));
  }

  bool is_ordered = false;
  Script script;

 private:
  std::map<uint64_t, uint64_t> calls_;
};

Conversation Begun(const TableSpec& spec) {
  Conversation talk;
  talk.Open(1);
  talk.Declare(spec);
  talk.Push(1, spec);
  return talk;
}

Script Rows() {
  Conversation talk = Begun(kPicky);
  const std::string keys = FrameOf(SmallKeys());
  talk.Add({.kind = proto::Kind::Ping, .client = 1, .wants_status = true});
  talk.Tables(1, proto::SetDateT{.day = 19000});
  talk.Tables(1, proto::PullT{.parts = {kPicky.name}}, {keys});
  talk.Push(1, kPicky);
  talk.Declare<proto::TuneTableT>({.name = kPicky.name, .dim = 1, .optimizer = {.lr = 2}});
  talk.Tables(1, proto::InsertT{.parts = {kPicky.name}}, {keys, FrameOf<float>({1, 2, 3, 4})});
  talk.Tables(1, proto::ShrinkT{.name = kPicky.name, .decay = 0.5, .min_score = 1});
  talk.Tables(1, proto::DescribeT{});
  talk.script.push_back({kRestart});
  talk.Tables(1, proto::ResumeSessionT{});
  talk.Tables(1, proto::CloseSessionT{});
  return talk.script;
}

Script Steps(bool sync) {
  Conversation talk = Begun(kAdam);
  talk.Open(2);
  for (const uint32_t rank : {0, 1})
    talk.Tables(rank + 1,
                proto::BeginStepsT{.group = 1, .rank = rank, .trainer_count = 2, .sync = sync});
  talk.Push(1, kAdam, /*group=*/1);
  talk.Tables(1, proto::PullT{.parts = {kAdam.name}, .group = 1, .min_steps = 1},
              {FrameOf(SmallKeys())});
  talk.script.push_back({kWait + 8});
  talk.Push(2, kAdam, /*group=*/1);
  for (const uint64_t client : {1, 2}) talk.Tables(client, proto::EndStepsT{.group = 1});
  return talk.script;
}

Script Pass() {
  Conversation talk = Begun(kPicky);
  const std::string keys = FrameOf(SmallKeys());
  proto::LeaseT lease;
  lease.pass_id = 1;
  lease.tables.push_back(EncodeSpec(kPicky));
  talk.Tables(1, std::move(lease));
  talk.Tables(1, proto::DescribeLeaseT{.pass_id = 1});
  talk.Tables(1, proto::FetchT{.pass_id = 1, .name = kPicky.name}, {keys});
  talk.Tables(1, proto::BeginWriteBackT{.pass_id = 1});
  const std::vector<float> rows(SmallKeys().size() * WholeRowSize(kPicky.row_size()), 1);
  talk.Tables(1, proto::WriteBackT{.pass_id = 1, .name = kPicky.name}, {keys, FrameOf(rows)});
  talk.Tables(1, proto::EndLeaseT{.pass_id = 1});
  talk.Tables(1, proto::GiveUpLeaseT{.pass_id = 1});
  return talk.script;
}

Script Saves() {
  Conversation talk;
  talk.Open(1);
  const std::string version = absl::StrCat(kSavesFolder, "/version-000002");
  talk.Tables(1, proto::CheckFolderT{.folder = version, .probe = "manifest"});
  talk.Tables(1, proto::CheckLoadT{.version = version, .id = 2});
  talk.Tables(1, proto::LoadT{.version = version, .id = 2, .epoch = 5});
  talk.Tables(1, proto::SetOwnerT{.owner = "job"});
  talk.Push(1, {"saved", 1});
  talk.Tables(1, proto::BeginSaveT{
                     .folder = kSavesFolder, .id = 3, .parent_id = 2, .parent_tables = {"saved"}});
  talk.Tables(1, proto::AwaitSaveT{.id = 3});
  return talk.script;
}

}  // namespace

std::vector<Script> TableConversations() {
  const TableSpec dense = TableSpec::Dense("d", 3, Optimizer::Default(OptimizerKind::kFtrl));
  return {Rows(), Steps(true), Steps(false), Pass(), Saves(), Begun(dense).script};
}

Script VisitorsConversation() {
  constexpr uint64_t kVisitor = 9;
  Conversation talk;
  talk.Open(kVisitor);
  talk.Tables(kVisitor, proto::DescribeT{});
  for (const TableSpec& spec : {kAdam, kPicky, TableSpec{"saved", 1}}) {
    talk.Tables(kVisitor, proto::PullT{.parts = {spec.name}}, {FrameOf(SmallKeys())});
    talk.Push(kVisitor, spec);
  }
  talk.Tables(kVisitor, proto::ShrinkT{.name = kPicky.name, .decay = 1, .min_score = 1});
  talk.Tables(kVisitor,
              proto::BeginSaveT{
                  .folder = kSavesFolder, .id = 4, .parent_id = 2, .parent_tables = {"saved"}});
  const Script job = JobConversation();
  talk.script.insert(talk.script.end(), job.begin(), job.end());
  talk.script.push_back({kWait + 12 * 8});
  talk.script.push_back({kRestart});
  return talk.script;
}

Script JobConversation() {
  Conversation talk;
  const std::string value = FrameOf<double>({1, 2});
  proto::JoinT join{.job = "job", .size = 2, .server_count = 1, .is_server = true};
  talk.Coordinator(3, join);
  join.is_server = false;
  for (; join.rank < 2; ++join.rank) talk.Coordinator(join.rank + 1, join);
  talk.Coordinator(3, proto::WatchT{});
  for (const uint64_t client : {1, 2})
    talk.Coordinator(client, proto::ArriveT{.number = 0, .label = "sum", .sum = true}, {value});
  talk.Coordinator(1, proto::ReportT{.round = 1}, {value});
  for (const uint64_t client : {1, 2, 3})
    talk.Coordinator(client, proto::LeaveT{.waits_for_others = client == 3});
  return talk.script;
}

Script RendezvousConversation() {
  Conversation talk;
  talk.is_ordered = true;
  for (const uint32_t rank : {0, 1}) {
    const proto::JoinT join{.size = 2, .rank = rank, .noun = "worker", .is_host = rank == 0};
    talk.Coordinator(rank + 1, join, {"address"});
  }
  talk.Add({.kind = proto::Kind::Ping, .client = 1, .call = 2, .ordered = true, .open = {1}});
  for (const uint64_t client : {1, 2})
    talk.Coordinator(client, proto::ArriveT{.number = 1, .label = "finish"}, {"value"});
  talk.script.push_back({kWait + 8});
  talk.Coordinator(1, proto::LeaveT{.failure = "done"});
  proto::CoordinatorRequestT leave;
  leave.operation.Set(proto::LeaveT{.failure = "done"});
  talk.Add({.client = 2,
            .call = 3,
            .service = proto::Service::Coordinator,
            .ordered = true,
            .answered = {1, 2},
            .continuations = {2},
            .accepts_references = true,
            .references = {{8, 64, 0}}},
           PackAllFields(leave), {"", "one ", "array"});
  return talk.script;
}

Script ServersAnswers() {
  using enum proto::Kind;
  Conversation talk;
  talk.Add({.kind = Pong, .instance = 1, .lineage = 1, .recovering = true});
  talk.Add({.kind = Pong, .instance = 1, .lineage = 1, .initial_credit = 4096});
  talk.Add({.kind = Waiting, .call = 1, .text = "waiting"}, "", {}, kOtherWay);
  talk.Add({.kind = Resend, .call = 2, .accepts_references = true}, "", {}, kOtherWay);
  talk.Add({.kind = Reply, .call = 1, .continuations = {1}}, "", {"one ", "array"}, kOtherWay);
  talk.script.push_back({kWait + 3 * 8});
  talk.Add({.kind = Pong, .instance = 3, .lineage = 1}, "", {}, kOtherWay);
  talk.Add({.kind = Pong, .instance = 2, .lineage = 1});
  talk.Add({.kind = Reply, .call = 2, .references = {{8, 64, 0}}}, "", {""}, kOtherWay);
  talk.Add({.kind = Reply, .call = 3}, "", {}, kOtherWay);
  return talk.script;
}

}  // namespace parashard
