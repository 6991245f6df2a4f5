#include "daemon/runtime_settings.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/spec/quantity.h"
#include "daemon/executor/container_rules.h"
#include "daemon/executor/gpus.h"

namespace armada {
namespace {

void SetGpus(std::vector<std::string> ids, NodeOverrides& node) {
  node.resources.erase(std::string(kGpu));
  if (!ids.empty()) node.resources.emplace(kGpu, ids.size());
  node.gpus = std::move(ids);
}

std::vector<std::string> ReadGpuIds(const Setting& list) {
  std::vector<std::string> ids;
  for (const Setting& item : list.Items()) {
    std::string id = item.Name();
    if (!IsGpuId(id)) {
      item.Refuse("this names no GPU; write its number or its UUID, as `nvidia-smi -L` lists them");
    } else if (ids.size() == kMaxGpus) {
      item.Refuse(fmt::format("a machine has at most {} GPUs; list fewer", kMaxGpus));
    } else if (std::ranges::count(ids, id) > 0) {
      item.Refuse("this GPU is listed twice; remove one");
    } else {
      ids.push_back(std::move(id));
    }
  }
  return ids;
}

std::vector<std::string> FirstGpus(const Setting& setting, std::size_t count) {
  if (count > kMaxGpus) {
    setting.Refuse(fmt::format("a machine has at most {} GPUs; lower {}", kMaxGpus, kGpu));
    return {};
  }
  std::vector<std::string> ids = DetectGpus().value_or(NumberedGpus(count));
  if (ids.size() < count) {
    setting.Warn(fmt::format("the daemon sees {}, not {}, so it offers no more; check its {}",
                             Count(ids.size(), "GPU"), count, kVisibleGpus));
  }
  ids.resize(std::min(ids.size(), count));
  return ids;
}

}  // namespace

ContainerOptions ReadContainerOptions(const Section& file) {
  const Section fields =
      file["container"].Map({"engine", "network", "extraArgs", "pauseImage", "accountImages"});
  ContainerOptions options{
      .by_default = file["runtime"].Choice({"process", "container"}, "process") == "container",
      .engine = fields["engine"].Text(),
      .network = fields["network"].Name(),
      .pause_image = fields["pauseImage"].Text()};
  for (const std::string_view known : Keys{"podman", "docker", kNoEngine}) {
    if (EqualsIgnoringCase(options.engine, known)) options.engine = known;
  }
  if (!options.engine.starts_with('/') && options.engine.find('/') != std::string::npos) {
    fields["engine"].Refuse("this is a relative path; write podman, docker, none or a full path");
  }
  if (!options.pause_image.empty() && !IsImageName(options.pause_image)) {
    fields["pauseImage"].Refuse(
        "this is not an image's name; write one such as example.com/pause:1");
  }
  for (const Setting& item : fields["extraArgs"].Items()) {
    const std::string& word = options.extra_arguments.emplace_back(item.Text());
    if (!word.starts_with("--") || word.size() == 2 || word.find('\0') != std::string::npos) {
      item.Refuse("this is not a long option; write each as one word, as in --shm-size=1g");
    }
  }
  for (const Setting& item : fields["accountImages"].Items()) {
    options.account_images.push_back(item.Name());
  }
  if (options.by_default || (!options.engine.empty() && options.engine != kNoEngine)) {
    // Only a warning, as the PATH may be an accident of how the daemon was started.
    if (const StatusOr<ContainerEngine> engine = FindEngine(options); !engine.ok()) {
      (options.engine.empty() ? file["runtime"] : fields["engine"]).Warn(Message(engine.status()));
    }
  }
  return options;
}

void ReadGpus(const Section& fields, NodeOverrides& node) {
  const Setting gpus = fields["gpus"];
  const auto counted = node.resources.find(std::string(kGpu));
  if (counted != node.resources.end()) {
    if (gpus.present()) gpus.Refuse(fmt::format("node.resources also has {}; keep one", kGpu));
    SetGpus(FirstGpus(fields["resources"], counted->second), node);
  } else if (!gpus.present()) {
    UseDetectedGpus(node);
  } else if (gpus.node()->kind == YamlNode::Kind::kScalar) {
    SetGpus(FirstGpus(gpus, gpus.Integer(0, 0, kMaxGpus)), node);
  } else {
    SetGpus(ReadGpuIds(gpus), node);
  }
}

void UseDetectedGpus(NodeOverrides& node) {
  SetGpus(DetectGpus().value_or(std::vector<std::string>()), node);
}

}  // namespace armada
