#include "common/io/s3/s3_client.h"

#include <aws/core/Aws.h>
#include <aws/core/utils/HashingUtils.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/os/environment.h"

namespace parashard {
namespace {

namespace model = Aws::S3::Model;
using Aws::Http::HttpResponseCode;

constexpr char kWriterField[] = "parashard-writer";

// The SDK is never shut down, as other threads may still use it while the process exits.
void InitializeSdk() {
  Aws::SDKOptions options;
  // Only some ways to get credentials need this. The default has a thread for each core, and waits
  // for them at exit, which would hang a forked child.
  options.ioOptions.clientBootstrap_create_fn = [] {
    namespace io = Aws::Crt::Io;
    static auto* const loops = new io::EventLoopGroup(/*threadCount=*/1);
    static auto* const names = new io::DefaultHostResolver(*loops, /*maxHosts=*/8, /*maxTTL=*/30);
    static auto* const bootstrap = new io::ClientBootstrap(*loops, *names);
    return std::shared_ptr<io::ClientBootstrap>(bootstrap, [](io::ClientBootstrap*) {});
  };
  Aws::InitAPI(options);
}

std::string FirstSet(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (std::string value = ProcessVariable(name); !value.empty()) return value;
  }
  return "";
}

// The bundled libcurl knows only the certificates of the machine that built it.
std::string CertificatesFile() {
  if (std::string named = FirstSet({"AWS_CA_BUNDLE", "SSL_CERT_FILE"}); !named.empty())
    return named;
  // Those of Debian, Red Hat and SUSE.
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

std::unique_ptr<Aws::S3::S3Client> NewSdkClient() {
  static std::once_flag is_initialized;
  std::call_once(is_initialized, InitializeSdk);
  Aws::S3::S3ClientConfiguration config;
  if (std::string store = FirstSet({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}); !store.empty())
    config.endpointOverride = std::move(store);
  // Other stores seldom have a host name for each bucket.
  config.useVirtualAddressing = config.endpointOverride.empty();
  config.caFile = CertificatesFile();
  config.allowSystemProxy = true;
  config.connectTimeoutMs = 5'000;
  config.requestTimeoutMs = 30'000;  // With no progress.
  config.disableExpectHeader = true;
  // Many stores refuse the SDK's trailing checksums, so uploads have Content-MD5 instead.
  config.checksumConfig = {Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED,
                           Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED};
  return std::make_unique<Aws::S3::S3Client>(config);
}

absl::Status ToStatus(const Aws::S3::S3Error& error, std::string_view verb, const S3Url& url) {
  const std::string what = absl::StrCat("cannot ", verb, " ", url.ToString(), ": ");
  if (error.GetErrorType() == Aws::S3::S3Errors::NO_SUCH_BUCKET)
    return Refused(what, "there is no bucket ", url.bucket);
  const std::string_view cause = absl::StripSuffix(error.GetMessage(), ".");
  switch (error.GetResponseCode()) {
    case HttpResponseCode::NOT_FOUND:
      return absl::NotFoundError(what + "there is no such object");
    case HttpResponseCode::FORBIDDEN:
      return absl::PermissionDeniedError(absl::StrCat(
          what, cause,
          ". Check the AWS credentials of every server and trainer, and the bucket's policy."));
    case HttpResponseCode::MOVED_PERMANENTLY:
      return Refused(what, "the bucket is in another region. Set AWS_REGION.");
    case HttpResponseCode::PRECONDITION_FAILED:
      return absl::UnknownError(what + "it was replaced meanwhile");
    case HttpResponseCode::REQUEST_NOT_MADE:
      return absl::UnknownError(
          absl::StrCat(what, "no connection to the store (", cause,
                       "). For a store other than Amazon's, check AWS_ENDPOINT_URL."));
    default:
      return absl::UnknownError(absl::StrCat(what, cause));
  }
}

template <typename Outcome>
absl::Status Check(const Outcome& outcome, std::string_view verb, const S3Url& url) {
  return outcome.IsSuccess() ? absl::OkStatus() : ToStatus(outcome.GetError(), verb, url);
}

template <typename Outcome>
bool FailedWith(const Outcome& outcome, HttpResponseCode code) {
  return !outcome.IsSuccess() && outcome.GetError().GetResponseCode() == code;
}

template <typename Request>
Request RequestFor(const S3Url& url) {
  Request request;
  request.SetBucket(url.bucket);
  request.SetKey(url.key);
  return request;
}

// A request that sends `bytes` with no copy. They must outlive it.
template <typename Request>
struct Upload {
  Upload(const S3Url& url, std::string_view bytes)
      : buffer(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())), bytes.size()),
        request(RequestFor<Request>(url)) {
    request.SetBody(std::make_shared<Aws::IOStream>(&buffer));
    request.SetContentLength(bytes.size());
    using Aws::Utils::HashingUtils;
    request.SetContentMD5(
        HashingUtils::Base64Encode(HashingUtils::CalculateMD5(*request.GetBody())));
    request.SetContentType(url.key.ends_with(".html") ? "text/html" : "application/octet-stream");
  }

  Aws::Utils::Stream::PreallocatedStreamBuf buffer;
  Request request;
};

template <typename Result>
S3Client::ObjectInfo InfoOf(const Result& result) {
  const auto writer = result.GetMetadata().find(kWriterField);
  return {static_cast<uint64_t>(result.GetContentLength()), result.GetETag(),
          writer != result.GetMetadata().end() ? writer->second : ""};
}

}  // namespace

S3Client::S3Client() : sdk_(NewSdkClient()) {}

S3Client::~S3Client() = default;

absl::StatusOr<S3Client::ObjectInfo> S3Client::Head(const S3Url& url) const {
  const auto outcome = sdk_->HeadObject(RequestFor<model::HeadObjectRequest>(url));
  PS_RETURN_IF_ERROR(Check(outcome, "read", url));
  return InfoOf(outcome.GetResult());
}

absl::StatusOr<S3Client::Range> S3Client::Get(const S3Url& url, uint64_t offset, uint64_t count,
                                              const std::string& etag) const {
  auto request = RequestFor<model::GetObjectRequest>(url);
  request.SetRange(absl::StrCat("bytes=", offset, "-", offset + count - 1));
  if (!etag.empty()) request.SetIfMatch(etag);
  const auto outcome = sdk_->GetObject(request);
  // An empty object has no first byte.
  if (offset == 0 && FailedWith(outcome, HttpResponseCode::REQUESTED_RANGE_NOT_SATISFIABLE))
    return Range();
  PS_RETURN_IF_ERROR(Check(outcome, "read", url));
  const model::GetObjectResult& result = outcome.GetResult();
  Range range{.object = InfoOf(result)};
  range.bytes.resize(std::min(range.object.size, count));
  const auto length = std::ssize(range.bytes);
  // As in "bytes 0-99/1000". A store may leave it out if it sends the whole object.
  const std::string_view span = result.GetContentRange();
  const bool is_placed =
      span.empty() ? offset == 0
                   : absl::SimpleAtoi(span.substr(span.rfind('/') + 1), &range.object.size);
  if (is_placed && result.GetBody().rdbuf()->sgetn(range.bytes.data(), length) == length)
    return range;
  return absl::UnknownError(
      absl::StrCat("cannot read ", url.ToString(), ": the store did not send the range asked for"));
}

absl::Status S3Client::Put(const S3Url& url, std::string_view bytes) const {
  return Check(sdk_->PutObject(Upload<model::PutObjectRequest>(url, bytes).request), "write", url);
}

absl::StatusOr<bool> S3Client::PutIf(const S3Url& url, std::string_view bytes,
                                     const std::string& etag, const std::string& writer) const {
  Upload<model::PutObjectRequest> upload(url, bytes);
  upload.request.AddMetadata(kWriterField, writer);
  etag.empty() ? upload.request.SetIfNoneMatch("*") : upload.request.SetIfMatch(etag);
  auto outcome = sdk_->PutObject(upload.request);
  // Another put of the object, perhaps an earlier try of this one, is still under way.
  for (int tries = 0; tries < 6 && FailedWith(outcome, HttpResponseCode::CONFLICT); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100 << tries));
    upload.request.GetBody()->clear();
    upload.request.GetBody()->seekg(0);
    outcome = sdk_->PutObject(upload.request);
  }
  if (!FailedWith(outcome, HttpResponseCode::PRECONDITION_FAILED)) {
    PS_RETURN_IF_ERROR(Check(outcome, "write", url));
    return true;
  }
  const absl::StatusOr<ObjectInfo> found = Head(url);
  if (absl::IsNotFound(found.status())) return false;
  PS_RETURN_IF_ERROR(found.status());
  return found->writer == writer;
}

absl::StatusOr<std::string> S3Client::BeginUpload(const S3Url& url) const {
  const auto outcome =
      sdk_->CreateMultipartUpload(RequestFor<model::CreateMultipartUploadRequest>(url));
  PS_RETURN_IF_ERROR(Check(outcome, "write", url));
  return outcome.GetResult().GetUploadId();
}

absl::StatusOr<std::string> S3Client::UploadPart(const S3Url& url, const std::string& id,
                                                 int number, std::string_view bytes) const {
  Upload<model::UploadPartRequest> upload(url, bytes);
  const auto outcome = sdk_->UploadPart(upload.request.WithUploadId(id).WithPartNumber(number));
  PS_RETURN_IF_ERROR(Check(outcome, "write", url));
  return outcome.GetResult().GetETag();
}

absl::Status S3Client::CompleteUpload(const S3Url& url, const std::string& id,
                                      std::span<const std::string> etags) const {
  model::CompletedMultipartUpload parts;
  for (int i = 0; i < std::ssize(etags); ++i)
    parts.AddParts(model::CompletedPart().WithPartNumber(i + 1).WithETag(etags[i]));
  auto request = RequestFor<model::CompleteMultipartUploadRequest>(url);
  request.WithUploadId(id).SetMultipartUpload(std::move(parts));
  return Check(sdk_->CompleteMultipartUpload(request), "write", url);
}

void S3Client::AbortUpload(const S3Url& url, const std::string& id) const {
  sdk_->AbortMultipartUpload(RequestFor<model::AbortMultipartUploadRequest>(url).WithUploadId(id));
}

absl::StatusOr<std::vector<std::string>> S3Client::List(const S3Url& folder, Depth depth) const {
  model::ListObjectsV2Request request;
  request.WithBucket(folder.bucket).SetPrefix(folder.prefix());
  if (depth == Depth::kOneLevel) request.SetDelimiter("/");
  std::vector<std::string> keys;
  while (true) {
    const auto outcome = sdk_->ListObjectsV2(request);
    // Only something that is no store answers so. It must not pass for an empty folder.
    if (absl::IsNotFound(Check(outcome, "list", folder)))
      return Refused("cannot list ", folder.ToString(), ": not found. Check AWS_ENDPOINT_URL.");
    PS_RETURN_IF_ERROR(Check(outcome, "list", folder));
    const model::ListObjectsV2Result& page = outcome.GetResult();
    for (const model::Object& object : page.GetContents()) keys.push_back(object.GetKey());
    for (const model::CommonPrefix& sub : page.GetCommonPrefixes()) keys.push_back(sub.GetPrefix());
    if (!page.GetIsTruncated()) break;
    request.SetContinuationToken(page.GetNextContinuationToken());
  }
  std::erase_if(keys, [&](const std::string& key) { return !key.starts_with(folder.prefix()); });
  return keys;
}

absl::Status S3Client::Delete(const S3Url& url) const {
  const absl::Status deleted =
      Check(sdk_->DeleteObject(RequestFor<model::DeleteObjectRequest>(url)), "remove", url);
  return absl::IsNotFound(deleted) ? absl::OkStatus() : deleted;
}

}  // namespace parashard
