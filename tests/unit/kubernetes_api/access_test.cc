#include <sys/stat.h>

#include <cstdlib>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "../daemon/temp_folder.h"
#include "core/base/files.h"
#include "daemon/kubernetes/api/credentials.h"
#include "daemon/kubernetes/api/frames.h"
#include "daemon/kubernetes/api/kubeconfig.h"
#include "daemon/kubernetes/api/requests.h"

namespace armada {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

constexpr std::string_view kServer = "server: 'https://k8s.example'";
constexpr std::string_view kPlugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command:";

class Kubeconfig : public testing::Test {
 protected:
  std::string Write(const std::string& name, std::string_view text) {
    EXPECT_TRUE(ReplaceFile(folder_ / name, text).ok());
    chmod((folder_ / name).c_str(), 0700);
    return folder_ / name;
  }

  StatusOr<KubeAccess> Read(std::string_view cluster, std::string_view user) {
    return ReadKubeconfig(Write("config", fmt::format("current-context: c\n"
                                                      "contexts: [{{name: c, context: "
                                                      "{{cluster: k, user: u}}}}]\n"
                                                      "clusters: [{{name: k, cluster: {{{}}}}}]\n"
                                                      "users: [{{name: u, user: {{{}}}}}]\n",
                                                      cluster, user)),
                          "");
  }

  // It prints `status`, in which $n is the number of its run.
  KubeAccess WithPlugin(std::string_view status) {
    Write("plugin", fmt::format(R"(#!/bin/sh
echo >>"$0.runs"; n=$(wc -l <"$0.runs")
cat <<END
{{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {}}}
END
)",
                                status));
    return Read(kServer, fmt::format("{} ./plugin}}", kPlugin)).value();
  }

  TempFolder folder_;
};

TEST_F(Kubeconfig, PathsStartFromItsFolderAndDataWins) {
  const KubeAccess access =
      Read("server: 'k8s.example:6443/k8s/c-1/', certificate-authority: ca.crt",
           "tokenFile: /run/token, token: old, client-certificate: unused, client-key: key.pem, "
           "client-certificate-data: LS0tLS1CRUdJTg==")
          .value();
  EXPECT_EQ(access.server, "https://k8s.example:6443/k8s/c-1");
  EXPECT_EQ(access.authority.file, folder_ / "ca.crt");
  EXPECT_EQ(access.token.file, "/run/token");
  EXPECT_EQ(access.token.text, "");
  EXPECT_EQ(access.certificate.text, "-----BEGIN");
  EXPECT_EQ(access.certificate.file, "");
  EXPECT_EQ(access.key.file, folder_ / "key.pem");
}

TEST_F(Kubeconfig, ImpersonationBecomesHeaders) {
  EXPECT_THAT(Read(kServer, "as: ann, as-groups: [a, b], as-user-extra: {x/y: [z]}")->headers,
              ElementsAre(Pair("Impersonate-User", "ann"), Pair("Impersonate-Group", "a"),
                          Pair("Impersonate-Group", "b"), Pair("Impersonate-Extra-x%2Fy", "z")));
}

TEST_F(Kubeconfig, TheFirstFileToDefineANameWins) {
  const std::string files =
      Write("a", "clusters: [{name: k, cluster: {server: 'https://first'}}]\nusers: null") +
      "::" + (folder_ / "missing") + ":" + Write("empty", "") + ":" +
      Write("b",
            "current-context: c\n"
            "contexts: [{name: c, context: {cluster: k}}, {name: d, context: {cluster: l}}]\n"
            "clusters: [{name: k, cluster: {server: 'https://second'}},\n"
            "           {name: l, cluster: {server: 'https://other'}}]");
  EXPECT_EQ(ReadKubeconfig(files, "").value().server, "https://first");
  EXPECT_EQ(ReadKubeconfig(files, "d").value().server, "https://other");
  EXPECT_THAT(Message(ReadKubeconfig(files, "e").status()),
              HasSubstr("no context 'e'; it has c, d"));
  setenv("KUBECONFIG", files.c_str(), 1);
  EXPECT_EQ(ReadKubeconfig("", "").value().server, "https://first");
  unsetenv("KUBECONFIG");
}

TEST_F(Kubeconfig, AFaultIsNamedWithItsLineAndWithoutSecrets) {
  struct Case {
    std::string cluster;
    std::string user;
    std::string want;
  };
  const std::string server(kServer);
  const std::vector<Case> cases = {
      {"", "", "config:3: server: the cluster has none"},
      {"server: 'http://k8s.example'", "", "not encrypted"},
      {"server: 'https://me:SECRET@k8s.example'", "", "a user or a password"},
      {server + ", certificate-authority-data: DATA+OMITTED", "", "--raw"},
      {server + ", certificate-authority: a, insecure-skip-tls-verify: true", "", "authority too"},
      {server + ", proxy-url: 'ftp://me:SECRET@proxy'", "", "proxy-url: it must begin"},
      {server + ", tls-server-name: a/b", "", "a host's name alone"},
      {server, "token: [SECRET]", "config:4: token: it must be text"},
      {server, "client-certificate: a", "give both"},
      {server, "client-certificate: a, client-key-data: SECRET", "not PEM"},
      {server, "auth-provider: {name: oidc}", "exec plugin"},
      {server, R"(as: "a\r\nB: c")", "line break"},
      {server, "exec: {command: a}", "apiVersion"},
      {server, fmt::format("{} a, interactiveMode: Always}}", kPlugin), "no terminal"},
  };
  for (const Case& each : cases) {
    const std::string message(Message(Read(each.cluster, each.user).status()));
    EXPECT_THAT(message, HasSubstr(each.want));
    EXPECT_THAT(message, Not(HasSubstr("SECRET")));
  }
}

TEST_F(Kubeconfig, ARefusedTokenIsReadAgain) {
  Write("token", "one\n");
  KubeCredentials credentials(Read(kServer, "tokenFile: token").value());
  const KubeCredentials::Ptr first = credentials.Get({}).value();
  EXPECT_EQ(first->token, "one");
  EXPECT_FALSE(credentials.Replace(first, {}));
  Write("token", "two");
  EXPECT_TRUE(credentials.Replace(first, {}));
  EXPECT_EQ(credentials.Get({}).value()->token, "two");
}

TEST_F(Kubeconfig, APluginRunsOnceForAllWhoWereRefused) {
  KubeCredentials credentials(WithPlugin(R"({"token": "t$n"})"));
  const KubeCredentials::Ptr first = credentials.Get({}).value();
  EXPECT_EQ(credentials.Get({}).value()->token, "t1");
  EXPECT_TRUE(credentials.Replace(first, {}));
  EXPECT_TRUE(credentials.Replace(first, {}));
  EXPECT_EQ(credentials.Get({}).value()->token, "t2");
}

TEST_F(Kubeconfig, APluginsFaultIsNamed) {
  const auto fault = [](KubeAccess access) {
    return std::string(Message(KubeCredentials(std::move(access)).Get({}).status()));
  };
  EXPECT_THAT(fault(WithPlugin("{}")), HasSubstr("neither a token"));
  EXPECT_THAT(fault(WithPlugin("{")), HasSubstr("no ExecCredential"));
  EXPECT_THAT(fault(WithPlugin(R"({"token": "a", "expirationTimestamp": "soon"})")),
              HasSubstr("'soon' is no time"));
  EXPECT_THAT(fault(*Read(kServer, fmt::format("{} ./none, installHint: get it}}", kPlugin))),
              HasSubstr("No such file or directory; get it"));
}

TEST(KubeRequests, ANameCannotLeadElsewhere) {
  EXPECT_EQ(KubePath(kKubeIngresses, "a/b", "c?d"),
            "/apis/networking.k8s.io/v1/namespaces/a%2Fb/ingresses/c%3Fd");
  EXPECT_EQ(KubePath(kKubePods, "..", "p", "log"), "/api/v1/namespaces/%2E%2E/pods/p/log");
  EXPECT_NE(KubeDelete(kKubePods, "a", "").path, KubePath(kKubePods, "a"));
}

TEST(KubeRequests, OnlyTheServersOwnFailureLeavesDoubt) {
  const KubeReply taken = ReadKubeReply(409, R"({"reason": "AlreadyExists", "message": "taken"})");
  EXPECT_EQ(taken.status(), absl::AlreadyExistsError("taken"));
  EXPECT_FALSE(taken.in_doubt || taken.transient());
  const KubeReply busy = ReadKubeReply(429, "Too many\n");
  EXPECT_EQ(busy.status(), absl::UnavailableError("HTTP 429 Too many"));
  EXPECT_FALSE(busy.in_doubt);
  EXPECT_TRUE(ReadKubeReply(504, "").in_doubt);
}

TEST(KubeFrames, AreTakenOnlyWhenWhole) {
  const std::string watch = "\0\0\0\2ab\0\0\0\2c"s;
  std::string_view rest = watch;
  EXPECT_EQ(TakeWatchFrame(rest).value(), "ab");
  EXPECT_EQ(TakeWatchFrame(rest).value(), std::nullopt);
  EXPECT_EQ(rest.size(), 5U);
  rest = R"({"type")";
  EXPECT_FALSE(TakeWatchFrame(rest).ok());

  const std::string socket = "\x82\x7e\x01\x00"s + std::string(256, 'x');
  for (std::size_t size = 0; size <= socket.size(); ++size) {
    rest = std::string_view(socket).substr(0, size);
    EXPECT_EQ(TakeServerFrame(rest).value().has_value(), size == socket.size());
  }
}

TEST(KubeFrames, AClientsFrameIsThatOfRfc6455) {
  EXPECT_EQ(ClientFrame({WebSocketFrame::Kind::kPong, "Hello"}, 0x37fa213d),
            "\x8a\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
}

}  // namespace
}  // namespace armada
