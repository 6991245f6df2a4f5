#include "daemon/agent/join_flags.h"

#include <fcntl.h>

#include <array>
#include <filesystem>
#include <utility>

#include "core/api/codec/emit.h"
#include "core/api/codec/yaml.h"
#include "core/base/folders.h"
#include "core/base/text.h"

namespace armada {
namespace {

template <typename Value>
using Field = std::pair<std::string_view, Value JoinFlags::*>;

constexpr auto kTexts = std::to_array<Field<std::string>>({
    {"address", &JoinFlags::address},
    {"name", &JoinFlags::name},
    {"token", &JoinFlags::token},
    {"caSha256", &JoinFlags::ca_sha256},
    {"caPath", &JoinFlags::ca_file},
    {"config", &JoinFlags::config},
    {"pool", &JoinFlags::pool},
    {"kubeconfig", &JoinFlags::kubeconfig},
    {"kubeContext", &JoinFlags::kube_context},
    {"cpus", &JoinFlags::cpus},
    {"memory", &JoinFlags::memory},
    {"account", &JoinFlags::account},
});

constexpr auto kSwitches = std::to_array<Field<bool>>({
    {"noTls", &JoinFlags::no_tls},
    {"kubernetes", &JoinFlags::kubernetes},
    {"inCluster", &JoinFlags::in_cluster},
    {"shareOwnAccount", &JoinFlags::share_own_account},
});

}  // namespace

StatusOr<JoinFlags> JoinFlags::Load(const std::string& path) {
  const StatusOr<std::string> text = ReadFile(path);
  if (absl::IsNotFound(text.status())) return JoinFlags();
  RETURN_IF_ERROR(text.status());
  // The parser's error is not passed on, as it might quote the token.
  const StatusOr<YamlNode::Ptr> root = ParseYaml(*text, path);
  if (!root.ok() || (*root)->Find("name") == nullptr) {
    return InvalidArgument("{} is damaged; run `armadad join` again", Printable(path));
  }
  JoinFlags flags;
  for (const auto& [key, member] : kTexts) {
    if (const YamlNode* value = (*root)->Find(key)) flags.*member = value->text;
  }
  for (const auto& [key, member] : kSwitches) {
    if (const YamlNode* value = (*root)->Find(key)) flags.*member = value->text == "true";
  }
  return flags;
}

Status JoinFlags::Save(const std::string& path) const {
  std::string text = "# Written by `armadad join`. To change it, join again.\n";
  for (const auto& [key, member] : kTexts) {
    const std::string& value = this->*member;
    if (!IsUtf8(value)) return InvalidArgument("the {} is not UTF-8; give one that is", key);
    if (!value.empty()) text += fmt::format("{}: {}\n", key, JsonString(value));
  }
  for (const auto& [key, member] : kSwitches) {
    if (this->*member) text += fmt::format("{}: true\n", key);
  }
  const std::string draft = path + ".new";
  ASSIGN_OR_RETURN(const Fd file, OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC));
  RETURN_IF_ERROR(WithContext(WriteAll(file.get(), text), Printable(draft)));
  return Publish(file.get(), draft, path);
}

void JoinFlags::MakePathsAbsolute() {
  std::error_code ignored;
  for (std::string* path : {&ca_file, &config, &kubeconfig}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path, ignored);
  }
}

}  // namespace armada
