// `serve --follow` and `serve --http`.

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/io/url.h"
#include "common/os/allocator.h"
#include "common/os/cores.h"
#include "common/os/out_of_memory.h"
#include "common/os/temporary_files.h"
#include "common/text.h"
#include "server/follower/follower.h"
#include "serving/follower_watcher.h"
#include "serving/http/http_server.h"
#include "tools/cli/commands/python_host.h"
#include "tools/cli/commands/server_process.h"

namespace parashard {
namespace {

absl::StatusOr<FollowerOptions> ChooseFollowerOptions(const ServeFlags& flags) {
  FollowerOptions options{.folder = *flags.follow,
                          .card_attachment = ModelCard::kAttachment,
                          .threads = std::min(UsableCores(), 8),
                          .placement = {FollowerOptions::kDefaultHeapBytes, TemporaryFolders()}};
  if (flags.memory) {
    PS_ASSIGN_OR_RETURN(options.placement.max_heap_bytes,
                        At("--memory", ParseBytes(*flags.memory)));
  }
  if (options.folder.empty()) return Invalid("--follow needs a folder");
  if (IsUrl(options.folder))
    PS_RETURN_IF_ERROR(At("--follow", S3Url::Parse(options.folder)).status());
  if (flags.shard.empty()) return options;
  const std::pair<std::string, std::string> pieces =
      absl::StrSplit(flags.shard, absl::MaxSplits('/', 1));
  uint32_t index = 0;
  uint32_t count = 0;
  if (!absl::SimpleAtoi(pieces.first, &index) || !absl::SimpleAtoi(pieces.second, &count) ||
      index >= count || count > kShardCount) {
    return Invalid("--shard must be I/N, with I from 0 to N - 1 and N up to ", kShardCount,
                   ", not ", Quoted(flags.shard));
  }
  options.shards = ShardMap{count}.ShardsOf(index);
  return options;
}

absl::StatusOr<http::HttpOptions> ChooseHttpOptions(const ServeFlags& flags) {
  // A secret that has come from a file often ends with a line break.
  http::HttpOptions options{
      .token = std::string(absl::StripAsciiWhitespace(ProcessVariable("PARASHARD_HTTP_TOKEN"))),
      .certificate = flags.tls_certificate.value_or(""),
      .key = flags.tls_key.value_or(""),
      .cores = UsableCores()};
  if (flags.tls_certificate && (options.certificate.empty() || options.key.empty()))
    return Invalid("--tls-cert and --tls-key each need a file");
  PS_ASSIGN_OR_RETURN(options.endpoint, At("--http", Endpoint::Parse(*flags.http)));
  PS_RETURN_IF_ERROR(options.Check());
  return options;
}

// The flags, checked.
struct ModelService {
  static absl::StatusOr<ModelService> Of(const Process& process, const ServeFlags& flags);

  std::optional<FollowerOptions> follow;
  std::optional<Endpoint> listen;
  std::optional<http::HttpOptions> http;
  std::vector<Endpoint> followers;
  LoadModule load_module;
};

absl::StatusOr<ModelService> ModelService::Of(const Process& process, const ServeFlags& flags) {
  ModelService service;
  if (flags.follow) {
    PS_ASSIGN_OR_RETURN(service.follow, ChooseFollowerOptions(flags));
  } else if (flags.followers.empty()) {
    return Invalid(
        "--http needs a model: --follow DIR to hold it, or --followers to read its rows from "
        "those");
  } else {
    PS_ASSIGN_OR_RETURN(service.followers, ParseEndpoints("--followers", flags.followers));
  }
  if (!flags.http || !flags.listen.empty()) {
    PS_ASSIGN_OR_RETURN(service.listen, ChooseEndpoint(flags));
  }
  if (flags.http) {
    PS_ASSIGN_OR_RETURN(service.http, ChooseHttpOptions(flags));
  }
  if (!flags.module.empty())
    service.load_module = process.python()->module_loader(flags.module, ".");
  return service;
}

absl::Status RunModelService(Process& process, const Runtime& runtime, ModelService service) {
  LimitAllocatorCaching();
  if (service.follow) SetMemoryAdvice(kFollowerMemoryAdvice);
  CurrentModel current(runtime);
  // The first model that could be read, but not served. Waiting would not mend that.
  Cancellation unfit;
  if (service.follow && service.http) {
    service.follow->on_version = [&](const Weights::Ptr& weights, const Buffer& card) {
      absl::StatusOr<Predictor> predictor = Predictor::Of(weights, card, service.load_module);
      if (!unfit.Check(At(service.follow->folder, predictor.status()))) return predictor.status();
      current.Set(std::make_shared<ServedModel>(runtime, *std::move(predictor), weights->number()));
      return absl::OkStatus();
    };
  }

  std::string addresses;
  std::unique_ptr<Follower> follower;
  // With no clients of tables, an older version is of no use.
  VersionCache newest(runtime.clock, Seconds(0), /*max_recent=*/1);
  std::optional<VersionWatcher> folder_watcher;
  std::optional<FollowerWatcher> follower_watcher;
  if (service.listen) {
    PS_ASSIGN_OR_RETURN(follower, Follower::Start(runtime, *service.listen, *service.follow,
                                                  process.cancellation()));
    addresses = ListeningLine(follower->endpoint());
  } else if (service.follow) {
    PS_RETURN_IF_ERROR(
        folder_watcher.emplace(runtime, *service.follow, newest).Start(process.cancellation()));
  } else {
    follower_watcher.emplace(runtime, service.followers, service.load_module, current);
  }
  if (!current.Get().ok()) PS_RETURN_IF_ERROR(unfit.status());

  std::unique_ptr<http::HttpServer> server;
  if (service.http) {
    PS_ASSIGN_OR_RETURN(server, http::HttpServer::Start(runtime, *service.http, current));
    absl::StrAppend(&addresses, "http on ", server->endpoint().ToString(), "\n");
  }
  absl::Status status = AwaitSignal(process, addresses, Cancellation());
  runtime.metrics->AdvanceHealth(Health::kDraining);
  server.reset();
  if (follower != nullptr) follower->Drain();
  return status;
}

}  // namespace

Exit ServeModel(Process& process, const ServeFlags& flags) {
  const absl::StatusOr<ModelService> service = ModelService::Of(process, flags);
  if (!service.ok()) return process.Fail(service.status(), Exit::kUsageError);
  return WithRuntime(process, flags, [&](const Runtime& runtime) {
    return process.Finish(RunModelService(process, runtime, *service));
  });
}

}  // namespace parashard
