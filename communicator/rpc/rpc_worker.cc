#include "communicator/rpc/rpc_worker.h"

#include <utility>

#include "common/concurrency/spinner.h"
#include "common/flat.h"
#include "common/text.h"
#include "communicator/rpc/replies.h"
#include "proto/rpc_generated.h"

namespace parashard {
namespace {

// How many calls led to the function that this thread runs, and may be waiting for it.
thread_local uint32_t callers_above = 0;

template <typename Map>
std::string Suggestion(std::string_view word, const Map& known) {
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const auto& [name, value] : known) names.push_back(name);
  return DidYouMean(word, names);
}

absl::Status ShutDown() { return Refused("RPC has been shut down in this process"); }

}  // namespace

RpcWorker::RpcWorker(const Runtime& runtime, Functions functions)
    : functions_(std::make_shared<const Functions>(std::move(functions))),
      mesh_(runtime.Encrypted(), "worker") {}

absl::StatusOr<std::unique_ptr<RpcWorker>> RpcWorker::Start(const Runtime& runtime,
                                                            const std::string& name,
                                                            const PeerSettings& settings,
                                                            Functions functions,
                                                            const Interrupt& interrupt) {
  if (name.empty()) return Invalid("a worker's name must not be empty");
  std::unique_ptr<RpcWorker> worker(new RpcWorker(runtime, std::move(functions)));
  PS_RETURN_IF_ERROR(worker->mesh_.Join(settings, name, proto::Service::Rpc, *worker, interrupt));
  for (const Peer& peer : worker->workers()) {
    worker->ranks_[peer.name] = peer.rank;
    worker->windows_.emplace_back(kCallWindowBytes);
  }
  worker->pool_->Open();
  return worker;
}

RpcWorker::~RpcWorker() {
  mesh_.Abort(ShutDown());
  if (!workers().empty()) {
    mesh_.rendezvous().Leave("has exited without shutting down");
  }
  // Running functions may still use the mesh, whose listener feeds the pool.
  mesh_.StopListening();
  pool_.reset();
}

void RpcWorker::Abandon() {
  pool_->Abandon();
  mesh_.Abort(ShutDown());
}

absl::StatusOr<Peer> RpcWorker::Find(std::string_view name) const {
  if (const auto found = ranks_.find(name); found != ranks_.end()) return workers()[found->second];
  std::vector<std::string> names;
  for (const Peer& peer : workers()) names.push_back(Quoted(peer.name));
  return absl::NotFoundError(absl::StrCat("no worker is named ", Quoted(name), "; there ",
                                          names.size() == 1 ? "is " : "are ", Listed(names), ".",
                                          Suggestion(name, ranks_)));
}

absl::StatusOr<RpcWorker::Sent> RpcWorker::Send(std::string_view to, std::string_view function,
                                                Frames arguments, const CallOptions& options) {
  PS_ASSIGN_OR_RETURN(const Peer peer, Find(to));
  Channel& channel = mesh_.To(peer.rank);
  const proto::RpcCallT header{.function = std::string(function), .depth = callers_above};
  Future<Result> result;
  PS_ASSIGN_OR_RETURN(
      const uint64_t call,
      CallInWindow(windows_[peer.rank], mesh_.runtime().clock, channel, proto::Service::Rpc,
                   {Pack(header), std::move(arguments)}, options, callers_above,
                   [result, &channel](absl::StatusOr<Message> reply) {
                     result.Set(ResultOf(std::move(reply), channel));
                   }));
  return Sent{&channel, call, result};
}

RpcWorker::Result RpcWorker::Call(std::string_view to, std::string_view function, Frames arguments,
                                  const CallOptions& options) {
  PS_ASSIGN_OR_RETURN(const Sent sent, Send(to, function, std::move(arguments), options));
  SpinUntil([&] { return sent.result.is_ready(); });
  Result result = sent.result.Wait(options.interrupt);
  if (!result.ok()) sent.channel->Cancel(sent.call, result.status());
  return result;
}

absl::StatusOr<Future<RpcWorker::Result>> RpcWorker::CallAsync(std::string_view to,
                                                               std::string_view function,
                                                               Frames arguments,
                                                               const CallOptions& options) {
  PS_ASSIGN_OR_RETURN(const Sent sent, Send(to, function, std::move(arguments), options));
  return sent.result;
}

void RpcWorker::Handle(Request request) {
  const auto call = Unpack<proto::RpcCallT>(request.message.header, "a call");
  if (!call.ok()) return request.responder.Reply(call.status());
  const auto found = functions_->find(call->function);
  if (found == functions_->end()) {
    return request.responder.Reply(
        absl::NotFoundError(absl::StrCat("no function is registered as ", Quoted(call->function),
                                         ".", Suggestion(call->function, *functions_))));
  }
  // An abandoned task outlives the worker, and so shares its functions.
  const std::shared_ptr<const Function> function(functions_, &found->second);
  const Responder responder = request.responder;
  auto run = [this, function, depth = call->depth, request = std::move(request)]() mutable {
    if (request.responder.is_caller_done()) return;  // It timed out in the queue.
    callers_above = depth + 1;
    request.responder.Reply(
        ReplyOf([&] { return (*function)(*this, std::move(request.message.arrays)); }));
  };
  if (pool_->Post(std::move(run), call->depth)) return;
  responder.Reply(absl::ResourceExhaustedError(
      absl::StrCat("remote calls are nested more than ", HandlerPool::kMostDepths, " deep")));
}

absl::Status RpcWorker::Shutdown(const Interrupt& interrupt) {
  if (callers_above > 0) return Refused("a remote call cannot shut down the worker that runs it");
  if (is_shutting_down_.exchange(true)) return ShutDown();
  mesh_.BeginClosing();
  const absl::Status quiet = AwaitQuiescence(interrupt);
  mesh_.Abort(ShutDown());
  // A worker whose last reply was lost asks again, so the host must stay as long as that can take.
  const Seconds linger = quiet.ok() ? mesh_.runtime().timeouts.peer : Seconds(0);
  mesh_.rendezvous().Leave("gave up on shutting down", linger);
  return quiet;
}

// Termination detection by counting in waves. A worker with no call in flight may yet be asked to
// make one. But if no worker has made a call between two barriers, there was a moment when no call
// was in flight anywhere.
absl::Status RpcWorker::AwaitQuiescence(const Interrupt& interrupt) {
  std::string before;
  while (true) {
    uint64_t calls = 0;
    for (SendWindow& window : windows_) {
      PS_ASSIGN_OR_RETURN(const uint64_t made, window.AwaitEmpty(interrupt));
      calls += made;
    }
    const auto barrier = mesh_.rendezvous().client().Call(
        proto::ArriveT{.label = "shut down"}, {Buffer::CopyOf(absl::StrCat(calls, " "))});
    PS_ASSIGN_OR_RETURN(const Message all, barrier.Wait(interrupt));
    const std::string counts(Buffer::Join(all.arrays).view());
    if (std::exchange(before, counts) == counts) return absl::OkStatus();
  }
}

}  // namespace parashard
