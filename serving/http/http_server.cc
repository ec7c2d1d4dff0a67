#include "serving/http/http_server.h"

#include <sodium.h>

#include <atomic>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/text.h"
#include "communicator/transport/http_listener.h"
#include "httplib.h"
#include "prometheus/counter.h"
#include "prometheus/histogram.h"
#include "serving/http/inference_service.h"
#include "serving/http/limits.h"

namespace parashard::http {
namespace {

constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

// The library's pool would make a connection wait for another to close, which may take for ever.
// This one refuses it instead, and the library then closes it.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  // It keeps the number of open connections in `count`.
  explicit ConnectionThreads(std::atomic<size_t>& count) : count_(count) {}

  bool enqueue(std::function<void()> serve) override {
    const std::lock_guard lock(mutex_);
    if (count_ == kMaxConnections) return false;
    ++count_;
    try {
      std::thread([this, serve = std::move(serve)] {
        serve();
        const std::lock_guard ending(mutex_);
        if (--count_ == 0) none_left_.notify_all();
      }).detach();
    } catch (const std::system_error&) {
      --count_;
      return false;  // The system's limit on threads is the lower one.
    }
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    none_left_.wait(lock, [&] { return count_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable none_left_;
  std::atomic<size_t>& count_;  // Changed under the mutex.
};

int HttpStatusOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kInvalidArgument:
      return httplib::BadRequest_400;
    case absl::StatusCode::kUnauthenticated:
      return httplib::Unauthorized_401;
    case absl::StatusCode::kPermissionDenied:
      return httplib::Forbidden_403;
    case absl::StatusCode::kNotFound:
      return httplib::NotFound_404;
    case absl::StatusCode::kUnimplemented:
      return httplib::MethodNotAllowed_405;
    case absl::StatusCode::kOutOfRange:
      return httplib::PayloadTooLarge_413;
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kDataLoss:
      return httplib::InternalServerError_500;
    default:
      return httplib::ServiceUnavailable_503;
  }
}

void Send(absl::StatusOr<Reply> reply, httplib::Response& response) {
  if (!reply.ok()) {
    response.status = HttpStatusOf(reply.status());
    if (absl::IsUnauthenticated(reply.status())) response.set_header("WWW-Authenticate", "Bearer");
    return response.set_content(ErrorBody(reply.status().message()), "application/json");
  }
  response.status = httplib::OK_200;
  if (reply->json_bytes) response.set_header(kJsonLengthHeader, absl::StrCat(*reply->json_bytes));
  response.set_content(std::move(reply->body),
                       reply->json_bytes ? "application/octet-stream" : "application/json");
}

absl::Status BodyTooLarge() {
  return absl::OutOfRangeError("a request's body may have at most " + FormatBytes(kMaxBodyBytes));
}

absl::Status Overloaded(std::string_view what) {
  return absl::ResourceExhaustedError(
      absl::StrCat("it is overloaded: over ", what, " are waiting"));
}

absl::StatusOr<std::unique_ptr<httplib::Server>> NewLibraryServer(const HttpOptions& options) {
  if (options.certificate.empty()) return std::make_unique<httplib::Server>();
  for (const std::string& path : {options.certificate, options.key}) {
    if (!std::ifstream(path)) return SystemError("cannot read " + path);
  }
  // With a password, OpenSSL does not ask the terminal for one.
  auto server = std::make_unique<httplib::SSLServer>(options.certificate.c_str(),
                                                     options.key.c_str(), nullptr, nullptr, "none");
  if (server->is_valid()) return server;
  return Invalid(options.certificate, " and ", options.key,
                 " must be a certificate and its own key, in PEM and with no password");
}

class Server final : public HttpServer {
 public:
  Server(const Runtime& runtime, const HttpOptions& options, const CurrentModel& current)
      : runtime_(runtime),
        token_(options.token),
        service_(*runtime.metrics, current, options.cores),
        durations_(runtime.metrics->DurationHistogram(
            {"http_request_seconds", "From the headers of a request to /infer to its reply."})),
        successes_(RequestCounter(httplib::OK_200)) {}

  absl::Status Listen(const HttpOptions& options) {
    PS_ASSIGN_OR_RETURN(std::unique_ptr<httplib::Server> server, NewLibraryServer(options));
    server->new_task_queue = [this] { return new ConnectionThreads(connections_); };
    server->set_tcp_nodelay(true);
    server->set_payload_max_length(kMaxBodyBytes);
    server->set_keep_alive_max_count(SIZE_MAX);
    // Longer than the minute after which load balancers drop idle connections, so that they do not
    // send on one that is being closed.
    server->set_keep_alive_timeout(75);
    AddHandlers(*server);
    PS_ASSIGN_OR_RETURN(listener_,
                        HttpListener::Start(std::move(server), options.endpoint, "HTTP"));
    return absl::OkStatus();
  }

  const Endpoint& endpoint() const override { return listener_->endpoint(); }

 private:
  prometheus::Counter& RequestCounter(int status) const {
    return runtime_.metrics->Counter(
        {"http_requests_total", "Requests to /infer, by their reply's status."},
        {{"code", absl::StrCat(status)}});
  }

  void AddHandlers(httplib::Server& server) {
    using enum httplib::Server::HandlerResponse;
    server.set_expect_100_continue_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          const absl::Status admitted = Admit(request).status();
          if (admitted.ok()) return int{httplib::Continue_100};
          Send(admitted, response);
          return response.status;
        });
    server.set_pre_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          const absl::StatusOr<Route> route = Admit(request);
          if (route.ok() && route->kind == Route::Kind::kInfer) return Unhandled;
          Send(route.ok() ? service_.Get(*route) : route.status(), response);
          return Handled;
        });
    for (const char* path :
         {"/v2/models/:model/infer", "/v2/models/:model/versions/:version/infer"}) {
      server.Post(path, [this](const httplib::Request& request, httplib::Response& response,
                               const httplib::ContentReader& reader) {
        const Seconds start = runtime_.clock.Now();
        Send(Infer(request, reader), response);
        durations_.Observe((runtime_.clock.Now() - start).count());
      });
    }
    // For what the library refuses by itself.
    server.set_error_handler([](const httplib::Request&, httplib::Response& response) {
      if (!response.body.empty()) return;
      const bool is_large = response.status == httplib::PayloadTooLarge_413;
      response.set_content(
          ErrorBody(is_large ? BodyTooLarge().message() : httplib::status_message(response.status)),
          "application/json");
    });
    server.set_post_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          if (request.path.ends_with("/infer"))
            (response.status == httplib::OK_200 ? successes_ : RequestCounter(response.status))
                .Increment();
          // A busy connection would otherwise outlast the drain.
          const bool is_draining = runtime_.metrics->health() > Health::kReady;
          if ((is_draining || connections_ > kMaxKeptConnections) &&
              response.headers.erase("Keep-Alive") > 0)
            response.set_header("Connection", "close");
        });
  }

  absl::Status Authorize(const httplib::Request& request) const {
    if (token_.empty()) {
      // Any web page can make a browser send requests to loopback.
      if (!request.has_header("Origin")) return absl::OkStatus();
      return absl::PermissionDeniedError(
          "a request from a web page needs a server with PARASHARD_HTTP_TOKEN");
    }
    constexpr std::string_view kScheme = "Bearer ";
    const std::string header = request.get_header_value("Authorization");
    if (!absl::StartsWithIgnoreCase(header, kScheme))
      return absl::UnauthenticatedError(
          "the request needs the header \"Authorization: Bearer TOKEN\"");
    const std::string_view given =
        absl::StripAsciiWhitespace(std::string_view(header).substr(kScheme.size()));
    if (given.size() == token_.size() &&
        sodium_memcmp(given.data(), token_.data(), given.size()) == 0)
      return absl::OkStatus();
    return absl::UnauthenticatedError("the token is wrong");
  }

  // Checks all that can be checked before the body is read.
  absl::StatusOr<Route> Admit(const httplib::Request& request) const {
    absl::StatusOr<Route> route = Route::Of(request.path);
    if (!route.ok() || !route->is_health_check()) PS_RETURN_IF_ERROR(Authorize(request));
    PS_RETURN_IF_ERROR(route.status());
    const std::string_view method = route->kind == Route::Kind::kInfer ? "POST" : "GET";
    if ((request.method == "HEAD" ? "GET" : request.method) != method)
      return absl::UnimplementedError(absl::StrCat(Quoted(request.path), " takes only ", method));
    if (request.get_header_value_u64("Content-Length") > kMaxBodyBytes) return BodyTooLarge();
    if (request.is_multipart_form_data() ||
        request.get_header_value("Content-Encoding", "identity") != "identity")
      return Invalid(
          "the body must be the request itself: not compressed, and not a multipart form");
    return route;
  }

  absl::StatusOr<Reply> Infer(const httplib::Request& request,
                              const httplib::ContentReader& reader) {
    size_t counted_bytes = 0;
    const size_t requests = ++requests_;
    const absl::Cleanup leave = [&] {
      --requests_;
      body_bytes_ -= counted_bytes;
    };
    if (requests > kMaxRequests) return Overloaded(Counted(kMaxRequests, "request"));
    std::optional<size_t> json_bytes;
    if (request.has_header(kJsonLengthHeader) &&
        !absl::SimpleAtoi(request.get_header_value(kJsonLengthHeader), &json_bytes.emplace()))
      return Invalid(kJsonLengthHeader, " must be a number of bytes");

    std::string body;
    body.reserve(request.get_header_value_u64("Content-Length"));
    absl::Status refusal;
    const Seconds deadline = runtime_.clock.Now() + kMaxTimeForBody;
    const bool is_whole = reader([&](const char* bytes, size_t size) {
      counted_bytes += size;
      if (body_bytes_.fetch_add(size) + size > kMaxBodyBytesTogether)
        refusal = Overloaded(FormatBytes(kMaxBodyBytesTogether) + " of requests");
      if (runtime_.clock.Now() > deadline)
        refusal = Invalid("the body has taken over ", FormatSeconds(kMaxTimeForBody), " to arrive");
      body.append(bytes, size);
      return refusal.ok();
    });
    PS_RETURN_IF_ERROR(refusal);
    if (!is_whole) return Invalid("the body is cut short");
    PS_ASSIGN_OR_RETURN(const Route route, Route::Of(request.path));
    PS_ASSIGN_OR_RETURN(const InferenceRequest parsed,
                        InferenceRequest::Parse(std::move(body), json_bytes));
    return service_.Infer(route, parsed);
  }

  const Runtime& runtime_;
  const std::string token_;
  InferenceService service_;
  prometheus::Histogram& durations_;
  prometheus::Counter& successes_;
  std::atomic<size_t> connections_{0};
  std::atomic<size_t> requests_{0};
  std::atomic<size_t> body_bytes_{0};
  std::unique_ptr<HttpListener> listener_;  // It ends first.
};

}  // namespace

absl::Status HttpOptions::Check() const {
  if (!std::ranges::all_of(token, absl::ascii_isgraph))
    return Invalid("PARASHARD_HTTP_TOKEN must be ASCII, with no spaces in it");
  PS_ASSIGN_OR_RETURN(const std::vector<std::string> addresses,
                      At("--http", Resolve(endpoint.host)));
  if (!token.empty() || addresses[0].starts_with("127.") || addresses[0] == "::1")
    return absl::OkStatus();
  return Invalid(
      "--http ", endpoint.ToString(),
      " would let anyone on the network score with the model. Set "
      "PARASHARD_HTTP_TOKEN to a secret that requests must bring, or listen on 127.0.0.1.");
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Runtime& runtime,
                                                              const HttpOptions& options,
                                                              const CurrentModel& current) {
  PS_RETURN_IF_ERROR(options.Check());
  auto server = std::make_unique<Server>(runtime, options, current);
  PS_RETURN_IF_ERROR(server->Listen(options));
  return server;
}

}  // namespace parashard::http
