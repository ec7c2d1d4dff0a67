#include "coordinator/etcd/member_connection.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <utility>

#include "common/os/descriptor.h"
#include "common/text.h"
#include "httplib.h"

namespace parashard {
namespace {

// Keeps a write to a closed socket from raising SIGPIPE, in whatever program this thread is.
class PipeSignalBlocker {
 public:
  PipeSignalBlocker() {
    sigemptyset(&pipe_signal_);
    sigaddset(&pipe_signal_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal_, &before_);
  }
  ~PipeSignalBlocker() {
    const timespec no_wait{};
    sigtimedwait(&pipe_signal_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }
  PipeSignalBlocker(const PipeSignalBlocker&) = delete;

 private:
  sigset_t pipe_signal_;
  sigset_t before_;
};

// The bundled OpenSSL knows only the certificates of the machine that built it. These are the files
// of Debian, Red Hat and SUSE.
const char* SystemCertificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

absl::Status CheckReadable(const char* variable, const std::string& path) {
  if (path.empty() || access(path.c_str(), R_OK) == 0) return absl::OkStatus();
  return Invalid(SystemError(absl::StrCat(variable, ": cannot read ", path)).message());
}

bool RejectsCertificate(int alert) {
  return alert == SSL_AD_HANDSHAKE_FAILURE || alert == SSL_AD_BAD_CERTIFICATE ||
         alert == SSL_AD_UNSUPPORTED_CERTIFICATE || alert == SSL_AD_CERTIFICATE_REVOKED ||
         alert == SSL_AD_CERTIFICATE_EXPIRED || alert == SSL_AD_CERTIFICATE_UNKNOWN ||
         alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_CERTIFICATE_REQUIRED;
}

class HttpConnection final : public MemberConnection {
 public:
  HttpConnection(Endpoint member, EtcdTlsFiles tls)
      : member_(std::move(member)), tls_(std::move(tls)) {}

  void UsePlainText() { http_ = std::make_unique<httplib::ClientImpl>(member_.host, member_.port); }

  absl::Status UseTls() {
    PS_RETURN_IF_ERROR(CheckReadable(kEtcdCaVariable, tls_.ca));
    PS_RETURN_IF_ERROR(CheckReadable(kEtcdCertificateVariable, tls_.certificate));
    PS_RETURN_IF_ERROR(CheckReadable(kEtcdKeyVariable, tls_.key));
    // Without a passphrase, OpenSSL would ask the terminal for that of an encrypted key.
    auto client = std::make_unique<httplib::SSLClient>(member_.host, member_.port, tls_.certificate,
                                                       tls_.key, "none");
    auto* context = static_cast<SSL_CTX*>(client->tls_context());
    if (!client->is_valid() || (!tls_.key.empty() && SSL_CTX_check_private_key(context) != 1)) {
      ERR_clear_error();
      return Invalid(kEtcdCertificateVariable, " and ", kEtcdKeyVariable,
                     " must name a PEM certificate and its unencrypted key, which ",
                     tls_.certificate, " and ", tls_.key, " are not");
    }
    if (!tls_.ca.empty() && SSL_CTX_load_verify_file(context, tls_.ca.c_str()) != 1) {
      ERR_clear_error();
      return Invalid(kEtcdCaVariable, ": ", tls_.ca, " holds no PEM certificate");
    }
    client->set_ca_cert_path(tls_.ca.empty() ? SystemCertificates() : tls_.ca);
    // An orderly shutdown would wait for a frozen member's answer.
    SSL_CTX_set_quiet_shutdown(context, 1);
    // In TLS 1.3 a certificate is rejected after the handshake, where httplib reports no cause.
    SSL_CTX_set_app_data(context, this);
    SSL_CTX_set_info_callback(context, [](const SSL* ssl, int event, int alert) {
      if (event != SSL_CB_READ_ALERT) return;
      static_cast<HttpConnection*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)))->alert_ =
          alert & 0xff;
    });
    http_ = std::move(client);
    return absl::OkStatus();
  }

  absl::StatusOr<HttpReply> Post(const std::string& path, const std::string& json,
                                 const std::string& token, Seconds timeout,
                                 const std::stop_token& stop) override {
    httplib::Request request;
    request.method = "POST";
    request.path = path;
    request.body = json;
    request.set_header("Content-Type", "application/json");
    // A member that has no leader then fails at once, instead of waiting for one.
    request.set_header("Grpc-Metadata-Hasleader", "true");
    if (!token.empty()) request.set_header("Authorization", token);

    const Seconds start = SteadyClock().Now();
    httplib::Result result = Send(std::move(request), timeout, stop);
    if (result) {
      has_replied_ = true;
      return HttpReply{result->status, std::move(result->body)};
    }
    PS_RETURN_IF_ERROR(TlsMismatch(result));
    if (result.error() == httplib::Error::Connection) {
      return absl::UnavailableError("cannot connect");
    }
    if (SteadyClock().Now() - start >= 0.9 * timeout) {
      return absl::UnavailableError("no answer in " + FormatSeconds(timeout));
    }
    // A member that expects the other protocol may only hang up, as one that is killed does.
    if (!has_replied_ && !stop.stop_requested() && SpeaksOtherProtocol(timeout, stop)) {
      if (tls_.is_enabled()) {
        return Refused("it does not speak TLS. Unset ", kEtcdCaVariable, " and ",
                       kEtcdCertificateVariable, ", or name its TLS port.");
      }
      return Refused("it expects TLS. Set ", kEtcdCaVariable, ", and if it asks for a client's ",
                     "certificate also ", kEtcdCertificateVariable, " and ", kEtcdKeyVariable, ".");
    }
    return absl::UnavailableError("the connection was closed");
  }

 private:
  httplib::Result Send(httplib::Request request, Seconds timeout, const std::stop_token& stop) {
    const auto limit = std::chrono::duration_cast<std::chrono::milliseconds>(timeout);
    http_->set_keep_alive(true);
    http_->set_tcp_nodelay(true);
    http_->set_connection_timeout(limit);
    http_->set_write_timeout(limit);
    http_->set_read_timeout(limit);
    http_->set_max_timeout(limit);
    request.start_time_ = std::chrono::steady_clock::now();
    alert_ = 0;
    const PipeSignalBlocker blocker;
    const std::stop_callback interrupt(stop, [this] { http_->stop(); });
    httplib::Result result = http_->send(request);
    // OpenSSL would blame the thread's next connection for what is left here.
    ERR_clear_error();
    return result;
  }

  // OK unless the failure `result` comes from one side's TLS settings.
  absl::Status TlsMismatch(const httplib::Result& result) const {
    if (RejectsCertificate(alert_)) {
      if (tls_.certificate.empty()) {
        return Refused("it asks for a client's certificate. Set ", kEtcdCertificateVariable,
                       " and ", kEtcdKeyVariable, ".");
      }
      return Refused("it rejects the certificate of ", kEtcdCertificateVariable, " (",
                     SSL_alert_desc_string_long(alert_), ")");
    }
    if (result.error() == httplib::Error::SSLServerVerification) {
      return Refused("its certificate is not trusted (",
                     X509_verify_cert_error_string(static_cast<int>(result.ssl_backend_error())),
                     "). Set ", kEtcdCaVariable, " to the authority that signed it.");
    }
    if (result.error() == httplib::Error::SSLServerHostnameVerification) {
      return Refused("its certificate is not for ", Quoted(member_.host),
                     ". Name the member as its certificate does, or check ", kEtcdCaVariable, ".");
    }
    return absl::OkStatus();
  }

  // Asks for the version in plain text if this connection uses TLS, and the other way round. It
  // sends no credentials.
  bool SpeaksOtherProtocol(Seconds timeout, const std::stop_token& stop) const {
    HttpConnection probe(member_, {});
    if (tls_.is_enabled()) {
      probe.UsePlainText();
    } else if (!probe.UseTls().ok()) {
      return false;
    }
    httplib::Request request;
    request.method = "GET";
    request.path = "/version";
    const httplib::Result result = probe.Send(std::move(request), timeout, stop);
    return result ? result->status == httplib::OK_200 : !probe.TlsMismatch(result).ok();
  }

  const Endpoint member_;
  const EtcdTlsFiles tls_;
  int alert_ = 0;  // The last TLS alert that the member sent during this request.
  bool has_replied_ = false;
  std::unique_ptr<httplib::ClientImpl> http_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MemberConnection>> MemberConnection::Create(
    const Endpoint& member, const EtcdTlsFiles& tls) {
  auto connection = std::make_unique<HttpConnection>(member, tls);
  if (tls.is_enabled()) {
    PS_RETURN_IF_ERROR(connection->UseTls());
  } else {
    connection->UsePlainText();
  }
  return connection;
}

}  // namespace parashard
