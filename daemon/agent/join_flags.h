#pragma once

#include <string>

#include "core/base/status.h"

namespace armada {

// What `armadad join` was told. It is kept, and holds over the configuration file.
struct JoinFlags {
  std::string address;
  std::string name;
  std::string token;
  std::string ca_sha256;
  std::string ca_file;
  bool no_tls = false;
  std::string config;
  std::string pool;

  std::string kubeconfig;
  std::string kube_context;
  bool in_cluster = false;
  // It joined for a cluster, and must not become a machine if its configuration goes missing.
  bool kubernetes = false;

  std::string cpus;
  std::string memory;
  std::string account;
  bool share_own_account = false;

  // No flags if there is no such file.
  static StatusOr<JoinFlags> Load(const std::string& path);
  // The file is private to the user, and survives a power cut.
  Status Save(const std::string& path) const;

  // So that they mean the same from any folder.
  void MakePathsAbsolute();

  bool operator==(const JoinFlags&) const = default;
};

}  // namespace armada
