#pragma once

// Where a cluster is and who we are there, as a kubeconfig or a pod's service account says.

#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/http/urls.h"

namespace armada {

// Given in place, or by a file that may change. Both are empty if it is not given.
struct KubeSecret {
  std::string text;
  std::string file;

  bool given() const { return !text.empty() || !file.empty(); }
};

// A program that prints an ExecCredential.
struct KubePlugin {
  std::string api_version;
  std::vector<std::string> argv;
  NamedValues environment;
  std::string install_hint;
  bool wants_cluster = false;
};

struct KubeAccess {
  std::string context;  // The one that was used, if it is from a kubeconfig.
  std::string server;   // A URL, with no slash at its end.
  std::string tls_server_name;
  std::string proxy_url;
  bool insecure = false;
  KubeSecret authority;  // If none is given, the system's are trusted.

  KubeSecret token;
  KubeSecret certificate;
  KubeSecret key;
  std::optional<KubePlugin> plugin;
  NamedValues headers;  // For impersonation and passwords.
};

// `files` are parted by ':', and the first to set a value or to define a name wins. Those that do
// not exist are skipped, unless none does. If it is empty: $KUBECONFIG, or else ~/.kube/config.
// `context` is empty for the current one. No error quotes a secret.
StatusOr<KubeAccess> ReadKubeconfig(std::string files, const std::string& context);

StatusOr<KubeAccess> InClusterAccess();

}  // namespace armada
