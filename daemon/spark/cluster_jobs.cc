#include "daemon/spark/cluster_jobs.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/os/system.h"
#include "core/scheduler/policy.h"
#include "core/spec/annotations.h"
#include "core/spec/expansion.h"
#include "core/spec/job_spec.h"
#include "core/spec/quantity.h"
#include "core/spec/runtimes.h"
#include "daemon/spark/bundled.h"
#include "daemon/spark/job_template.h"

namespace armada {
namespace {

using Item = api::JobSubmitRequestItem;

constexpr std::int64_t kMebibyte = std::int64_t{1} << 20U;
constexpr std::int64_t kLeastOverhead = 384 * kMebibyte;
constexpr std::int64_t kDaemonBytes = 384 * kMebibyte;  // Of a master's or a worker's own JVM.
// It travels in one variable, of which Linux allows 128 KiB.
constexpr std::size_t kMaxConfBytes = 100'000;

struct MemberSize {
  std::int64_t cores = 0;
  std::int64_t heap_bytes = 0;
  std::int64_t overhead_bytes = 0;

  std::string heap() const { return fmt::format("{}m", heap_bytes / kMebibyte); }
};

// A Java properties file.
std::string PropertiesText(const SparkConf& conf) {
  const auto escape = [](std::string_view text, std::string_view special) {
    std::string escaped;
    for (const char c : text) {
      const bool plain = static_cast<unsigned char>(c) >= ' ' && c != '\\' &&
                         special.find(c) == std::string_view::npos;
      escaped += plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
    }
    return escaped;
  };
  std::string text;
  for (const auto& [key, value] : conf) {
    text += fmt::format("{}={}\n", escape(key, " =:#!"), escape(value, ""));
  }
  return text;
}

// With an address of its own, each cluster of a machine can have the same ports.
std::string NewLoopbackAddress() {
  const std::uint64_t bits = RandomSeed();
  return fmt::format("127.{}.{}.{}", 2 + (bits >> 40U) % 253, (bits >> 20U) % 256, 1 + bits % 254);
}

void SetVariable(const std::string& name, std::string_view value, k8s::Container& container) {
  auto& variables = *container.mutable_env();
  variables.erase(std::remove_if(variables.begin(), variables.end(),
                                 [&](const k8s::EnvVar& each) { return each.name() == name; }),
                  variables.end());
  k8s::EnvVar& variable = *variables.Add();
  variable.set_name(name);
  if (!value.empty()) variable.set_value(EscapeReferences(value));
}

class GangPlanner {
 public:
  GangPlanner(const SparkRequest& request, std::size_t place, const sparkv1::Plan& plan,
              const SparkSettings& settings)
      : request_(request),
        place_(place),
        task_(request.tasks[place]),
        plan_(plan),
        settings_(settings),
        name_(fmt::format("spark-{}", plan.id() + 1 + static_cast<std::int64_t>(place))),
        host_(settings.as_processes ? NewLoopbackAddress() : ""),
        driver_(SizeOf("driver", settings.driver, task_.cluster.driver_node_type)),
        worker_(SizeOf("executor", settings.worker, task_.cluster.node_type)) {}

  StatusOr<SparkGang> Plan() const {
    SparkGang gang{.task = Describe()};
    ASSIGN_OR_RETURN(Item master, Master());
    gang.jobs.push_back(std::move(master));
    ASSIGN_OR_RETURN(Item worker, Member("worker", settings_.worker, worker_, worker_.cores));
    for (std::int64_t i = 1; i <= task_.cluster.workers; ++i) {
      Annotate(annotation::kName, fmt::format("{}/worker-{}", task_.key, i), worker);
      gang.jobs.push_back(worker);
    }
    return gang;
  }

 private:
  MemberSize SizeOf(std::string_view process, const SparkRole& role,
                    const std::string& node_type) const {
    const auto type = settings_.node_types.find(node_type);
    const SparkSize usual = type == settings_.node_types.end() ? role.size : type->second;
    const auto stated = [&](std::string_view what) -> std::string_view {
      const auto found = task_.cluster.conf.find(fmt::format("spark.{}.{}", process, what));
      return found == task_.cluster.conf.end() ? std::string_view() : found->second;
    };
    const std::int64_t heap = ParseJvmMemory(stated("memory")).value_or(usual.heap_bytes);
    const auto share =
        static_cast<std::int64_t>(static_cast<double>(heap) * settings_.memory_overhead);
    return {ParseInt(Trim(stated("cores"))).value_or(usual.cores), heap,
            ParseJvmMemory(stated("memoryOverhead")).value_or(std::max(share, kLeastOverhead))};
  }

  // The master puts a driver on any worker that has room. This many cores only the driver's own
  // has, and then none is left there for an executor.
  std::int64_t CoresToPinDriver() const { return worker_.cores + 1; }

  std::string AppName() const {
    return request_.name.empty() ? task_.key : Excerpt(request_.name) + "/" + task_.key;
  }

  sparkv1::Task Describe() const {
    sparkv1::Task task;
    task.set_key(task_.key);
    for (const std::size_t parent : task_.depends_on)
      task.add_depends_on(request_.tasks[parent].key);
    task.set_run_if(task_.run_if);
    task.set_timeout_us(task_.timeout.count());
    task.set_start_timeout_us(settings_.start_timeout.count());
    task.set_workers(task_.cluster.workers);
    task.set_host(host_);
    if (task_.cluster.workers == 0) task.set_local_threads(driver_.cores);
    const std::vector<std::string>& arguments = task_.application.arguments;
    task.mutable_arguments()->Assign(arguments.begin(), arguments.end());

    auto& properties = *task.mutable_properties();
    properties["spark.app.name"] = AppName();
    properties["spark.driver.memory"] = driver_.heap();
    properties["spark.driver.cores"] = std::to_string(CoresToPinDriver());
    for (const char* key : {"spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions",
                            "spark.driver.extraClassPath", "spark.driver.extraLibraryPath"}) {
      if (task_.cluster.conf.contains(key)) properties[key] = task_.cluster.conf.at(key);
    }
    return task;
  }

  StatusOr<Item> Master() const {
    ASSIGN_OR_RETURN(Item job, Member("master", settings_.driver, driver_, CoresToPinDriver()));
    Annotate(annotation::kName, task_.key, job);
    SparkConf conf = task_.cluster.conf;
    conf["spark.submit.deployMode"] = "client";
    conf["spark.driver.cores"] = std::to_string(driver_.cores);
    conf["spark.executor.cores"] = std::to_string(worker_.cores);
    conf["spark.executor.memory"] = worker_.heap();
    conf.emplace("spark.app.name", AppName());
    const std::string text = PropertiesText(conf);
    if (text.size() > kMaxConfBytes) {
      return InvalidArgument("its Spark properties take over {} bytes; set fewer", kMaxConfBytes);
    }
    k8s::Container& container = *job.mutable_pod_spec()->mutable_containers(0);
    SetVariable("ARMADA_SPARK_CONF", text, container);
    if (settings_.as_processes) return job;

    for (const std::uint16_t port : {kSparkMasterPort, kSparkRestPort, kSparkUiPort}) {
      container.add_ports()->set_containerport(port);
    }
    api::ServiceConfig& service = *job.add_services();
    service.set_type(api::Headless);
    service.set_name(name_);
    service.add_ports(kSparkMasterPort);
    return job;
  }

  StatusOr<Item> Member(const std::string& role, const SparkRole& own, const MemberSize& size,
                        std::int64_t offered_cores) const {
    Diagnostics diagnostics("the configuration", /*strict=*/false);
    ASSIGN_OR_RETURN(Item job, SparkJobTemplate(own.overrides, diagnostics));
    job.clear_client_id();
    (*job.mutable_labels())["armadactl/spark-cluster"] = name_;
    (*job.mutable_labels())["armadactl/spark-role"] = role;
    AddAnnotations(job);

    k8s::Container& container = *job.mutable_pod_spec()->mutable_containers(0);
    const bool is_master = role == "master";
    const std::string master = settings_.as_processes ? host_
                               : is_master            ? "$(SPARK_LOCAL_IP)"
                                                      : name_;
    container.clear_command();
    container.clear_args();
    for (const std::string& word :
         {std::string("bash"), std::string("-c"), EscapeReferences(kSparkStartScript),
          std::string("spark"), role, master, std::to_string(offered_cores), size.heap()}) {
      container.add_command(word);
    }
    for (const PipInstall& package : task_.application.packages) {
      container.add_args(EscapeReferences(package.index_url));
      container.add_args(EscapeReferences(package.requirement));
    }
    SetImage(container);
    AddVariables(container);
    Request(size.cores, size.heap_bytes + size.overhead_bytes + (is_master ? 2 : 1) * kDaemonBytes,
            *container.mutable_resources());
    return job;
  }

  void AddAnnotations(Item& job) const {
    SetRuntime(settings_.as_processes ? JobRuntime::kProcess : JobRuntime::kKubernetes, job);
    Annotate(annotation::kOn, "local", job);  // No remote could let us reach the master.
    Annotate(annotation::kFailFast, "true", job);
    job.mutable_annotations()->erase(std::string(annotation::kRetries));
    if (task_.cluster.workers > 0) {
      Annotate(annotation::kGangId, name_, job);
      Annotate(annotation::kGangCardinality, std::to_string(task_.cluster.workers + 1), job);
      Annotate(annotation::kGangUniformity, std::string(kExecutorLabel), job);
    }
    if (!request_.git_url.empty()) {
      Annotate(annotation::kGit, request_.git_url + "@" + plan_.git_commit(), job);
    }
    if (task_.depends_on.empty()) return;
    Annotate(annotation::kAfter, KeysOf(task_.depends_on), job);
    Annotate(annotation::kRunIf, task_.run_if, job);
    // A job is skipped as soon as one parent fails, but what handles that must come last.
    if (task_.run_if != "ALL_SUCCESS" && task_.run_if != "NONE_FAILED") {
      Annotate(annotation::kAfterAny, KeysOf(AncestorsOf(request_.tasks, place_)), job);
    }
  }

  std::string KeysOf(const std::vector<std::size_t>& places) const {
    std::vector<std::string> keys;
    keys.reserve(places.size());
    for (const std::size_t place : places) keys.push_back(request_.tasks[place].key);
    return Join(keys, ",");
  }

  void SetImage(k8s::Container& container) const {
    const auto image = settings_.images.find(task_.cluster.version);
    if (image != settings_.images.end()) container.set_image(image->second);
    if (!task_.cluster.image.empty()) container.set_image(task_.cluster.image);
    if (settings_.as_processes) container.clear_image();
  }

  void AddVariables(k8s::Container& container) const {
    if (!settings_.home.empty()) SetVariable("SPARK_HOME", settings_.home, container);
    for (const auto& [name, value] : task_.cluster.variables) SetVariable(name, value, container);
    if (!request_.git_url.empty()) SetVariable("ARMADA_SPARK_SOURCE", "true", container);
    SetVariable("SPARK_LOCAL_IP", host_, container);
    if (settings_.as_processes) return;
    container.mutable_env()->rbegin()->mutable_valuefrom()->mutable_fieldref()->set_fieldpath(
        "status.podIP");
  }

  // What the template states stays.
  void Request(std::int64_t cores, std::int64_t bytes, k8s::ResourceRequirements& resources) const {
    const auto states = [&](const char* name) {
      return resources.requests().contains(name) || resources.limits().contains(name);
    };
    if (!states("cpu")) (*resources.mutable_requests())["cpu"].set_string(std::to_string(cores));
    if (states("memory")) return;
    const std::string memory = FormatAmount(kMemory, bytes / kMebibyte * kMebibyte);
    (*resources.mutable_requests())["memory"].set_string(memory);
    if (!settings_.as_processes) (*resources.mutable_limits())["memory"].set_string(memory);
  }

  const SparkRequest& request_;
  const std::size_t place_;
  const SparkTaskRequest& task_;
  const sparkv1::Plan& plan_;
  const SparkSettings& settings_;
  const std::string name_;  // Of the gang and of the master's service.
  const std::string host_;
  const MemberSize driver_;
  const MemberSize worker_;
};

}  // namespace

StatusOr<SparkGang> PlanSparkGang(const SparkRequest& request, std::size_t place,
                                  const sparkv1::Plan& plan, const SparkSettings& settings) {
  return GangPlanner(request, place, plan, settings).Plan();
}

}  // namespace armada
