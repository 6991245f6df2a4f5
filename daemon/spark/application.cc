#include "daemon/spark/application.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

// From the driver's folder. start.sh makes the link.
constexpr std::string_view kSourceFolder = "../source/";
// A run with no primary jar. Its class is looked for in spark.jars.
constexpr const char* kNoResource = "spark-internal";

// The options of spark-submit that must be known before the driver starts, or that libraries add
// to.
constexpr auto kOptionProperties = std::to_array<std::pair<std::string_view, const char*>>({
    {"--driver-memory", "spark.driver.memory"},
    {"--driver-cores", "spark.driver.cores"},
    {"--driver-java-options", "spark.driver.extraJavaOptions"},
    {"--driver-class-path", "spark.driver.extraClassPath"},
    {"--driver-library-path", "spark.driver.extraLibraryPath"},
    {"--executor-memory", "spark.executor.memory"},
    {"--executor-cores", "spark.executor.cores"},
    {"--packages", "spark.jars.packages"},
    {"--repositories", "spark.jars.repositories"},
    {"--exclude-packages", "spark.jars.excludes"},
});
constexpr auto kFileOptions = std::to_array<std::pair<std::string_view, const char*>>({
    {"--jars", "spark.jars"},
    {"--py-files", "spark.submit.pyFiles"},
    {"--files", "spark.files"},
    {"--archives", "spark.archives"},
});
constexpr auto kPassedOptions = std::to_array<std::string_view>(
    {"--class", "--name", "--total-executor-cores", "--num-executors", "--proxy-user",
     "--principal", "--keytab", "--queue"});

class ApplicationReader {
 public:
  ApplicationReader(bool has_source, SparkConf& conf) : has_source_(has_source), conf_(conf) {}

  SparkApplication Take() { return std::move(application_); }

  void JarTask(const Setting& setting) {
    const Section fields = setting.Map({"main_class_name", "parameters", "jar_uri", "run_as_repl"});
    if (const Setting jar = fields["jar_uri"]; !jar.Text().empty()) AddJar(jar);
    const std::string main_class = fields.Required("main_class_name").Name();
    application_.arguments = {"--class", main_class, kNoResource};
    AddParameters(fields["parameters"].Items());
  }

  void PythonTask(const Setting& setting) {
    const Section fields = setting.Map({"python_file", "parameters", "source"});
    const Setting file = fields.Required("python_file");
    std::string path = ReadLiteral(file);
    if (fields["source"].Choice({"GIT", "WORKSPACE"}) == "GIT") {
      if (!has_source_) fields["source"].Refuse("the run has no git_source; add one");
      path.erase(0, path.find_first_not_of('/'));
    }
    if (!path.ends_with(".py")) {
      file.Refuse("Spark knows Python only by .py at the very end; rename it, and give no query");
    }
    application_.arguments = {ForSpark(file, path)};
    AddParameters(fields["parameters"].Items());
  }

  void SubmitTask(const Setting& setting) {
    const std::vector<Setting> all = setting.Map({"parameters"})["parameters"].Items();
    std::span<const Setting> words = all;
    while (!words.empty() && words.front().Text().starts_with('-')) {
      words = words.subspan(TakeOption(words));
    }
    if (words.empty()) {
      return setting.Refuse("its parameters name no jar or Python file; add one after the options");
    }
    application_.arguments.push_back(ForSpark(words.front(), ReadLiteral(words.front())));
    AddParameters(words.subspan(1));
  }

  void Library(const Setting& setting) {
    const Section fields =
        setting.Map({"jar", "maven", "pypi", "whl", "requirements", "egg", "cran"});
    if (fields["jar"].present()) {
      AddJar(fields["jar"]);
    } else if (fields["maven"].present()) {
      AddMaven(fields["maven"].Map({"coordinates", "repo", "exclusions"}));
    } else if (fields["pypi"].present()) {
      const Section pypi = fields["pypi"].Map({"package", "repo"});
      const std::string package = ReadLiteral(pypi.Required("package"));
      if (package.empty() || package.starts_with('-')) {
        pypi["package"].Refuse("this is no package; write one such as pandas==2.2.3");
      }
      application_.packages.push_back({ReadLiteral(pypi["repo"]), package});
    } else if (fields["whl"].present()) {
      application_.packages.push_back({"", ForPip(fields["whl"])});
    } else if (fields["requirements"].present()) {
      application_.packages.push_back({"", "--requirement=" + ForPip(fields["requirements"])});
    } else {
      setting.Refuse(
          "this kind of library cannot be installed; use jar, maven, pypi, whl or requirements");
    }
  }

 private:
  // Returns how many words it took.
  std::size_t TakeOption(std::span<const Setting> words) {
    const Setting& where = words.front();
    const std::string word = ReadLiteral(where);
    if (word == "--supervise") return 1;  // A failure would then never end the task.
    if (word == "--verbose" || word == "-v") {
      application_.arguments.push_back(word);
      return 1;
    }
    const std::size_t equals = word.starts_with("--") ? word.find('=') : std::string::npos;
    if (equals != std::string::npos) {
      SetOption(where, word.substr(0, equals), word.substr(equals + 1));
      return 1;
    }
    if (words.size() < 2) where.Refuse(fmt::format("{} has no value; add one", Excerpt(word)));
    if (words.size() < 2) return 1;
    SetOption(where, word, ReadLiteral(words[1]));
    return 2;
  }

  void SetOption(const Setting& where, const std::string& option, const std::string& value) {
    const auto is_it = [&](const auto& row) { return row.first == option; };
    if (option == "--conf" || option == "-c") {
      const std::size_t equals = value.find('=');
      if (equals == 0 || equals == std::string::npos) {
        return where.Refuse(fmt::format("'{}' is no property; write KEY=VALUE", Excerpt(value)));
      }
      SetSparkProperty(where, value.substr(0, equals), value.substr(equals + 1), conf_);
    } else if (const auto* row = std::ranges::find_if(kOptionProperties, is_it);
               row != kOptionProperties.end()) {
      SetSparkProperty(where, row->second, value, conf_);
    } else if (row = std::ranges::find_if(kFileOptions, is_it); row != kFileOptions.end()) {
      for (const std::string_view file : Split(value, ',')) {
        if (!file.empty()) Append(row->second, ForSpark(where, std::string(file)));
      }
    } else if (std::ranges::count(kPassedOptions, option) > 0) {
      application_.arguments.insert(application_.arguments.end(), {option, value});
    } else if (option == "--master" || option == "--deploy-mode" || option == "--remote") {
      where.Refuse(fmt::format("the task gets a cluster of its own; remove {}", option));
    } else {
      where.Refuse(
          fmt::format("spark-submit takes no {} here; remove it, or use --conf", Excerpt(option)));
    }
  }

  void AddParameters(std::span<const Setting> parameters) {
    for (const Setting& each : parameters) application_.arguments.push_back(ReadLiteral(each));
  }

  void AddJar(const Setting& jar) { Append("spark.jars", ForSpark(jar, ReadLiteral(jar))); }

  void AddMaven(const Section& maven) {
    Append("spark.jars.packages", maven.Required("coordinates").Name());
    if (const std::string repo = ReadLiteral(maven["repo"]); !repo.empty()) {
      Append("spark.jars.repositories", repo);
    }
    for (const Setting& each : maven["exclusions"].Items()) {
      Append("spark.jars.excludes", each.Name());
    }
  }

  void Append(const char* property, const std::string& item) {
    std::string& list = conf_[property];
    list += (list.empty() ? "" : ",") + item;
  }

  // Empty for a path.
  static std::string SchemeOf(const std::string& file) {
    static const RE2 form("^([A-Za-z][A-Za-z0-9+.-]*):/");
    std::string scheme;
    RE2::PartialMatch(file, form, &scheme);
    return Lower(scheme);
  }

  // Whether it is a file of the git_source. Refuses one that cannot be had.
  bool IsInSource(const Setting& where, const std::string& file) const {
    const std::string scheme = SchemeOf(file);
    if (scheme == "dbfs") {
      where.Refuse("there is no DBFS here; use a URL, a path of the image, or a git_source");
    }
    if (!scheme.empty() || file.starts_with('/')) return false;
    if (!has_source_ || file.empty()) {
      where.Refuse(fmt::format("'{}' is relative; write a whole path or a URL, or add a git_source",
                               Excerpt(file)));
    }
    return true;
  }

  std::string ForSpark(const Setting& where, const std::string& file) const {
    if (file.find(',') != std::string::npos) {
      where.Refuse("Spark cannot take a file with a comma in its name; rename it");
    }
    return IsInSource(where, file) ? std::string(kSourceFolder) + file : file;
  }

  std::string ForPip(const Setting& where) const {
    std::string file = ReadLiteral(where);
    if (IsInSource(where, file)) return "./" + file;
    const std::string scheme = SchemeOf(file);
    if (!scheme.empty() && scheme != "http" && scheme != "https" && scheme != "file") {
      where.Refuse(fmt::format("pip cannot read {}: URLs; use https, or a path", scheme));
    }
    return file;
  }

  const bool has_source_;
  SparkConf& conf_;
  SparkApplication application_;
};

}  // namespace

SparkApplication ReadSparkApplication(const Setting& task, const Section& fields, bool has_source,
                                      SparkConf& conf) {
  constexpr std::string_view kKinds = "spark_jar_task, spark_python_task or spark_submit_task";
  ApplicationReader reader(has_source, conf);
  int kinds = 0;
  for (const Setting& entry : task.Entries()) {
    const std::string key = Folded(entry.key());
    if (!entry.present() || !key.ends_with("task") || key.starts_with("x-")) continue;
    ++kinds;
    if (key == "sparkjartask") {
      reader.JarTask(entry);
    } else if (key == "sparkpythontask") {
      reader.PythonTask(entry);
    } else if (key == "sparksubmittask") {
      reader.SubmitTask(entry);
    } else {
      entry.Refuse(fmt::format("this kind of task cannot run here; use a {}", kKinds));
    }
  }
  if (kinds != 1) task.Refuse(fmt::format("a task is of one kind; give one {}", kKinds));
  for (const Setting& library : fields["libraries"].Items()) reader.Library(library);
  return reader.Take();
}

}  // namespace armada
