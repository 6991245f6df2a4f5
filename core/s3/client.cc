#include "core/s3/client.h"

#include <algorithm>
#include <ctime>
#include <thread>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/s3/signature.h"
#include "core/s3/xml.h"

namespace armada {
namespace {

constexpr int kS3Tries = 3;
constexpr Duration kFirstS3BackOff = std::chrono::milliseconds(50);
constexpr std::size_t kMaxKeysPerRemoval = 1000;
constexpr std::size_t kMaxErrorBytes = std::size_t{64} << 10U;

// The server's own text is left out where it may repeat what was signed.
Status ExplainRefusal(const S3Access& access, const S3Request& request, const S3Reply& reply) {
  const std::string code = Excerpt(XmlText(reply.body, "Code"));
  const std::string origin = access.Origin();
  if (code == "NoSuchKey" || code == "NoSuchUpload") {
    return NotFound("bucket {} has no {}{}", access.bucket,
                    code == "NoSuchKey" ? "" : "such upload of ", Excerpt(request.key, 200));
  }
  if (code == "NoSuchBucket") {
    return FailedPrecondition("{} has no bucket {}; create it, or correct its name", origin,
                              access.bucket);
  }
  if (code == "InvalidAccessKeyId") {
    return FailedPrecondition("{} does not know the access key's id; correct it", origin);
  }
  if (code == "SignatureDoesNotMatch") {
    return FailedPrecondition("{} says that the secret access key is wrong; correct it", origin);
  }
  if (code == "ExpiredToken" || code == "InvalidToken") {
    return FailedPrecondition("{} refuses the session token ({}); get a new one", origin, code);
  }
  if (code == "RequestTimeTooSkewed") {
    return FailedPrecondition("the clocks of {} and of this machine differ; set them", origin);
  }
  if (code == "AuthorizationHeaderMalformed" || code == "InvalidRegion" || reply.status == 301) {
    const std::string region = XmlText(reply.body, "Region");
    return FailedPrecondition("bucket {} is not in region {}; set the region to {}", access.bucket,
                              access.region, region.empty() ? "its own" : Excerpt(region));
  }
  if (code == "AccessDenied") {
    return FailedPrecondition(
        "the access key may not {} /{} in bucket {}; allow it s3:ListBucket, s3:GetObject, "
        "s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload",
        request.method, Excerpt(request.key, 200), access.bucket);
  }
  if (reply.status >= 500 || reply.status == 429 || reply.status == 408 ||
      code == "RequestTimeout" || code == "InternalError" || code == "SlowDown") {
    return Unavailable("{} answered {} {}", origin, reply.status, code);
  }
  if (code.empty()) {
    return FailedPrecondition("{} answered {}, and not as S3 would; check the endpoint", origin,
                              reply.status);
  }
  return FailedPrecondition("{} answered {} {}: {}", origin, reply.status, code,
                            Excerpt(XmlText(reply.body, "Message"), 200));
}

Status AsOutage(const Status& status) {
  return absl::IsDeadlineExceeded(status) ? Unavailable("{}", Message(status)) : status;
}

Status RequireElement(const S3Access& access, const S3Reply& reply, std::string_view name) {
  if (reply.body.find(fmt::format("</{}>", name)) != std::string::npos) return OkStatus();
  return FailedPrecondition("{} does not answer as S3 would; check the endpoint", access.Origin());
}

// Of 2024-01-31T23:59:59.000Z, to the second.
std::int64_t ParseS3Time(const std::string& text) {
  std::tm parts{};
  if (strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return 0;
  return Duration(std::chrono::seconds(timegm(&parts))).count();
}

S3Request ListRequest(const std::string& prefix) {
  return {.query = {{"list-type", "2"}, {"delimiter", "/"}, {"prefix", prefix}}};
}

}  // namespace

StatusOr<S3Reply> S3Client::Try(const S3Request& request) {
  ASSIGN_OR_RETURN(S3Reply reply, transport_.Send(request));
  // A POST says 200 at once, and may fail afterwards.
  const bool failed_late =
      std::string_view(request.method) == "POST" && reply.body.find("<Error>") != std::string::npos;
  if (reply.status / 100 == 2 && !failed_late) return reply;
  if (reply.status == 416) return S3Reply();  // The range begins at the end, or after it.
  return ExplainRefusal(transport_.access(), request, reply);
}

// Every request of ours can be repeated. One that has timed out has used up its caller's time.
StatusOr<S3Reply> S3Client::Call(const S3Request& request) {
  StatusOr<S3Reply> reply = Try(request);
  Duration back_off = kFirstS3BackOff;
  for (int tries = 1; tries < kS3Tries && absl::IsUnavailable(reply.status()); ++tries) {
    std::this_thread::sleep_for(back_off + Duration(RandomSeed() % back_off.count()));
    back_off *= 2;
    reply = Try(request);
  }
  if (!reply.ok()) return AsOutage(reply.status());
  return reply;
}

Status S3Client::Check(const std::string& key) {
  const auto attempt = [&](S3Request request) {
    request.patience = std::chrono::seconds(2);
    return Try(request);
  };
  const StatusOr<S3Reply> listed = attempt(ListRequest(key));
  RETURN_IF_ERROR(AsOutage(listed.status()));
  RETURN_IF_ERROR(RequireElement(transport_.access(), *listed, "ListBucketResult"));
  for (const char* method : {"PUT", "GET", "DELETE"}) {
    // Another process may be checking too.
    const Status status = attempt({.method = method, .key = key}).status();
    if (!absl::IsNotFound(status)) RETURN_IF_ERROR(AsOutage(status));
  }
  return OkStatus();
}

StatusOr<S3Listing> S3Client::List(const std::string& prefix) {
  S3Listing listing;
  std::string token;
  do {
    S3Request request = ListRequest(prefix);
    if (!token.empty()) request.query.emplace_back("continuation-token", token);
    ASSIGN_OR_RETURN(const S3Reply reply, Call(request));
    RETURN_IF_ERROR(RequireElement(transport_.access(), reply, "ListBucketResult"));
    for (const std::string_view entry : XmlElements(reply.body, "Contents")) {
      listing.objects.push_back(
          {XmlText(entry, "Key"), XmlText(entry, "ETag"),
           static_cast<std::uint64_t>(ParseInt(XmlText(entry, "Size")).value_or(0)),
           ParseS3Time(XmlText(entry, "LastModified"))});
    }
    for (const std::string_view entry : XmlElements(reply.body, "CommonPrefixes")) {
      listing.folders.push_back(XmlText(entry, "Prefix"));
    }
    const bool more = XmlText(reply.body, "IsTruncated") == "true";
    const std::string last =
        std::exchange(token, more ? XmlText(reply.body, "NextContinuationToken") : "");
    if (more && (token.empty() || token == last)) {
      return FailedPrecondition("{} cannot list page by page; use a server that has ListObjectsV2",
                                transport_.access().Origin());
    }
  } while (!token.empty());
  return listing;
}

StatusOr<std::string> S3Client::Get(const std::string& key, std::uint64_t offset,
                                    std::size_t size) {
  ASSIGN_OR_RETURN(
      S3Reply reply,
      Call({.key = key,
            .headers = {{"range", fmt::format("bytes={}-{}", offset, offset + size - 1)}},
            .max_reply_bytes = std::max(size, kMaxErrorBytes)}));
  // With 200 it has sent the whole object.
  if (reply.status == 200) return reply.body.substr(std::min(offset, reply.body.size()), size);
  return std::move(reply.body);
}

StatusOr<std::string> S3Client::Put(const std::string& key, std::string_view content) {
  ASSIGN_OR_RETURN(S3Reply reply, Call({.method = "PUT", .key = key, .body = content}));
  return std::move(reply.etag);
}

Status S3Client::Remove(std::span<const std::string> keys) {
  if (keys.size() == 1) {
    const Status status = Call({.method = "DELETE", .key = keys.front()}).status();
    return absl::IsNotFound(status) ? OkStatus() : status;
  }
  while (!keys.empty()) {
    const std::size_t count = std::min(keys.size(), kMaxKeysPerRemoval);
    std::string body = "<Delete><Quiet>true</Quiet>";
    for (const std::string& key : keys.first(count)) {
      body += fmt::format("<Object>{}</Object>", XmlElement("Key", key));
    }
    body += "</Delete>";
    RETURN_IF_ERROR(Call({.method = "POST",
                          .query = {{"delete", ""}},
                          .headers = {{"content-md5", ContentMd5(body)}},
                          .body = body,
                          .patience = std::chrono::seconds(60)})
                        .status());
    keys = keys.subspan(count);
  }
  return OkStatus();
}

StatusOr<S3Upload> S3Client::BeginUpload(const std::string& key) {
  ASSIGN_OR_RETURN(const S3Reply reply,
                   Call({.method = "POST", .key = key, .query = {{"uploads", ""}}}));
  RETURN_IF_ERROR(RequireElement(transport_.access(), reply, "UploadId"));
  return S3Upload{key, XmlText(reply.body, "UploadId")};
}

Status S3Client::AddPart(S3Upload& upload, std::string_view content) {
  const std::string number = std::to_string(upload.etags.size() + 1);
  ASSIGN_OR_RETURN(S3Reply reply, Call({.method = "PUT",
                                        .key = upload.key,
                                        .query = {{"partNumber", number}, {"uploadId", upload.id}},
                                        .body = content}));
  upload.etags.push_back(std::move(reply.etag));
  return OkStatus();
}

Status S3Client::CompleteUpload(const S3Upload& upload) {
  std::string body = "<CompleteMultipartUpload>";
  for (std::size_t i = 0; i < upload.etags.size(); ++i) {
    body += fmt::format("<Part><PartNumber>{}</PartNumber>{}</Part>", i + 1,
                        XmlElement("ETag", upload.etags[i]));
  }
  body += "</CompleteMultipartUpload>";
  ASSIGN_OR_RETURN(const S3Reply reply, Call({.method = "POST",
                                              .key = upload.key,
                                              .query = {{"uploadId", upload.id}},
                                              .body = body,
                                              .patience = std::chrono::seconds(30)}));
  return RequireElement(transport_.access(), reply, "CompleteMultipartUploadResult");
}

Status S3Client::AbortUpload(const S3Upload& upload) {
  return Call({.method = "DELETE", .key = upload.key, .query = {{"uploadId", upload.id}}}).status();
}

}  // namespace armada
