#pragma once

// Armada's client configuration: the user's file, over the defaults beside the program.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/codec/yaml.h"
#include "core/base/status.h"
#include "core/login/remote_settings.h"

namespace armada {

// This machine's daemon, with no entry in any file.
inline constexpr std::string_view kLocalContext = kLocalName;

// Errors are kInvalidArgument.
class ConfigFiles {
 public:
  // `path` is the user's file, or empty for the one in their home, which need not exist.
  static StatusOr<ConfigFiles> Load(const std::string& path);

  // The file's own choice, or empty.
  std::string CurrentContext() const;
  // Sorted.
  std::vector<std::string> Contexts() const;
  // `name`, in any case, as the files spell it.
  std::optional<std::string> FindContext(std::string_view name) const;
  // "use one of: a, b, local".
  std::string Choices() const;
  // The address outside any context, or empty.
  std::string TopUrl() const;

  // Of a context, or for "" of the keys outside any. Other contexts are not checked.
  StatusOr<RemoteSettings> Settings(std::string_view context,
                                    std::vector<std::string>& warnings) const;

  // A context whose Settings are sound, as one map that means the same in any folder. Of its
  // logins, only `login_key` is kept.
  YamlNode CopyContext(std::string_view context, std::string_view login_key) const;

  // Makes `name` the current context, in the user's file.
  Status UseContext(const std::string& name) const;

 private:
  struct File {
    std::string path;
    YamlNode::Ptr root;
  };

  std::string TopText(std::string_view key) const;

  std::string user_path_;
  std::vector<File> files_;  // The later wins.
};

}  // namespace armada
