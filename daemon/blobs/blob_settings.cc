#include "daemon/blobs/blob_settings.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include <absl/strings/ascii.h>

#include "core/base/files.h"
#include "core/base/text.h"
#include "core/config/section.h"
#include "core/http/urls.h"
#include "core/spec/ages_and_sizes.h"

namespace armada {
namespace {

std::string ReadBlobPath(const Setting& setting, const std::filesystem::path& folder) {
  if (!setting.present()) return "";
  const std::string path = setting.Text();
  if (path.empty() || path.starts_with('~') || path.find("://") != std::string::npos) {
    setting.Refuse("this is not a path; write one such as /mnt/armada");
  }
  return (folder / path).lexically_normal();
}

std::string ReadKeyPrefix(const Setting& setting) {
  const std::string text = setting.Text();
  const auto fits = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  std::string prefix;
  for (const std::string_view step : Split(text, '/')) {
    if (step == "." || step == ".." || !std::ranges::all_of(step, fits)) {
      setting.Refuse("write folders' names of letters, digits and -_. as in armada/production");
    }
    if (!step.empty()) prefix.append(step).push_back('/');
  }
  constexpr std::size_t kLongestPrefix = 512;
  if (prefix.size() > kLongestPrefix) setting.Refuse("this is over 512 bytes; shorten it");
  return prefix;
}

std::string ReadS3Secret(const Section& fields, const std::string& folder) {
  const Setting file = fields["secretAccessKeyFile"];
  if (!file.present()) return fields["secretAccessKey"].Text();
  if (fields["secretAccessKey"].present()) file.Refuse("secretAccessKey is set too; keep one");
  const StatusOr<std::string> text = ReadFile(ReadBlobPath(file, folder));
  if (!text.ok()) file.Refuse(Message(text.status()));
  std::string secret(text.ok() ? Trim(*text) : "");
  if (secret.empty()) file.Refuse("the file is empty; write the secret access key in it");
  return secret;
}

// These may have come from the environment.
void CheckS3Access(const Setting& setting, const Section& fields, const S3Access& access) {
  const auto check = [&](const char* key, const Status& status) {
    if (status.ok()) return;
    fields[key].Refuse(fields[key].present()
                           ? std::string(Message(status))
                           : fmt::format("from the AWS_* variables: {}", Message(status)));
  };
  check("region", CheckS3Region(access.region));
  if (!access.endpoint.empty()) check("endpoint", CheckS3Endpoint(access.endpoint));
  if (!access.endpoint.empty() && !fields["allowHttp"].Bool()) {
    if (const Status secure = CheckSecureUrl(access.endpoint); !secure.ok()) {
      check("endpoint", InvalidArgument("{}, or set allowHttp", Message(secure)));
    }
  }
  if (!access.ca_file.empty()) check("caPath", ReadFile(access.ca_file, 16U << 20U).status());
  if (access.key_id.empty() || access.secret.empty()) {
    setting.Refuse(
        "there is no whole access key; set accessKeyId and secretAccessKeyFile, or else "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  if (!std::ranges::all_of(access.key_id + access.session_token, absl::ascii_isgraph)) {
    setting.Refuse("the access key's id or token has a space or a strange character; correct it");
  }
}

S3StoreOptions ReadS3Options(const Setting& setting, const std::string& folder) {
  const Section fields =
      setting.Map({"bucket", "prefix", "endpoint", "region", "pathStyle", "allowHttp", "caPath",
                   "accessKeyId", "secretAccessKey", "secretAccessKeyFile", "cacheSize"});
  S3StoreOptions options{.access = {.bucket = fields.Required("bucket").Text(),
                                    .endpoint = fields["endpoint"].Text(),
                                    .region = fields["region"].Text(),
                                    .ca_file = ReadBlobPath(fields["caPath"], folder),
                                    .key_id = fields["accessKeyId"].Text(),
                                    .secret = ReadS3Secret(fields, folder)},
                         .prefix = ReadKeyPrefix(fields["prefix"])};
  if (const Status name = CheckBucketName(options.access.bucket); !name.ok()) {
    fields["bucket"].Refuse(Message(name));
  }
  if (fields["pathStyle"].present()) options.access.path_style = fields["pathStyle"].Bool();
  if (const Setting size = fields["cacheSize"]; size.present()) {
    const StatusOr<std::int64_t> bytes = ParseDiskSize(size.Text());
    if (!bytes.ok()) size.Refuse(Message(bytes.status()));
    options.cache_bytes = bytes.value_or(0);
  }
  FillFromEnvironment(options.access);
  CheckS3Access(setting, fields, options.access);
  return options;
}

}  // namespace

BlobSettings ReadBlobSettings(const Setting& setting, const std::string& folder) {
  const Section fields = setting.Map({"folder", "s3"});
  BlobSettings settings{.folder = ReadBlobPath(fields["folder"], folder)};
  if (!fields["s3"].present()) return settings;
  if (fields["folder"].present()) fields["folder"].Refuse("blobs.s3 is set too; keep one");
  settings.s3 = ReadS3Options(fields["s3"], folder);
  return settings;
}

void RefuseS3WithOwnNode(const Setting& setting, const BlobSettings& settings, bool node_enabled) {
  if (!settings.s3 || !node_enabled) return;
  setting.Refuse(
      "the daemon's own jobs cannot write their logs to S3; set node.enabled to false, and to run "
      "jobs on this machine, add it with `armadad join`");
}

StatusOr<std::unique_ptr<BlobStore>> OpenBlobStore(const BlobSettings& settings,
                                                   const std::string& own_folder) {
  if (settings.s3) return OpenS3BlobStore(*settings.s3, own_folder);
  if (settings.folder.empty()) return MakeFolderBlobStore(own_folder);
  // It is not made here: if it were only not mounted, the blobs would be on this machine alone.
  if (access((settings.folder + "/.").c_str(), R_OK | W_OK | X_OK) != 0) {
    const Status cause = SystemError(errno, Printable(settings.folder));
    return FailedPrecondition("blobs.folder: {}; create or mount it, and let this user write to it",
                              Message(cause));
  }
  return MakeSharedFolderBlobStore(settings.folder);
}

}  // namespace armada
