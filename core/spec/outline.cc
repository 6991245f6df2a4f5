#include "core/spec/outline.h"

#include <algorithm>
#include <array>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <google/protobuf/io/coded_stream.h>

#include "core/base/check.h"
#include "core/spec/job_spec.h"
#include "core/spec/limits.h"

namespace armada {
namespace {

// Far enough below kMaxJobBytes that no defaults could take a job past it.
constexpr std::size_t kMaxOutlinedBytes = kMaxJobBytes / 32;
constexpr std::size_t kMaxPlainWordBytes = 4096;

bool IsPlain(std::string_view text, std::size_t max_bytes) {
  return !text.empty() && text.size() <= max_bytes &&
         std::ranges::all_of(text, absl::ascii_isprint);
}

}  // namespace

// Those before kClientId are messages, and the rest are texts.
enum class JobOutline::Part : std::uint8_t {
  kJob,
  kPod,
  kContainer,
  kVariable,
  kClientId,
  kCommand,
  kArgument,
  kValue,
};

// Copies a job, with what `change` gives for each word and for the client id.
class JobOutline::Rewriter {
 public:
  using Change = absl::FunctionRef<std::string_view(const Word&)>;

  Rewriter(Change change, std::string& out) : change_(change), out_(out) {}

  // False if the bytes are not in the usual encoding.
  bool Copy(Part part, std::string_view message) {
    Input input(reinterpret_cast<const std::uint8_t*>(message.data()),
                static_cast<int>(message.size()));
    std::size_t copied = 0;
    const auto position = [&] { return static_cast<std::size_t>(input.CurrentPosition()); };
    while (position() < message.size()) {
      const std::uint32_t tag = input.ReadTag();
      const std::size_t after_tag = position();
      if (tag == 0) return false;
      if ((tag & 7U) != kLengthDelimited) {
        if (!SkipNumber(tag & 7U, input)) return false;
        continue;
      }
      int size = 0;
      if (!input.ReadVarintSizeAsInt(&size) ||
          position() - after_tag != Output::VarintSize32(size) || !input.Skip(size)) {
        return false;
      }
      if (const std::optional<Part> child = ChildOf(part, static_cast<int>(tag >> 3U))) {
        out_ += message.substr(copied, after_tag - copied);
        if (!CopyWithLength(*child, message.substr(position() - size, size))) return false;
        copied = position();
      }
    }
    out_ += message.substr(copied);
    return true;
  }

 private:
  using Input = google::protobuf::io::CodedInputStream;
  using Output = google::protobuf::io::CodedOutputStream;
  enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

  static bool SkipNumber(std::uint32_t type, Input& input) {
    std::uint64_t ignored = 0;
    if (type == kVarint) return input.ReadVarint64(&ignored);
    return (type == kFixed64 && input.Skip(8)) || (type == kFixed32 && input.Skip(4));
  }

  static std::optional<Part> ChildOf(Part parent, int field) {
    struct Edge {
      Part parent;
      int field;
      Part child;
    };
    using Job = api::JobSubmitRequestItem;
    static constexpr auto kEdges = std::to_array<Edge>({
        {Part::kJob, Job::kPodSpecFieldNumber, Part::kPod},
        {Part::kJob, Job::kPodSpecsFieldNumber, Part::kPod},
        {Part::kJob, Job::kClientIdFieldNumber, Part::kClientId},
        {Part::kPod, k8s::PodSpec::kContainersFieldNumber, Part::kContainer},
        {Part::kContainer, k8s::Container::kCommandFieldNumber, Part::kCommand},
        {Part::kContainer, k8s::Container::kArgsFieldNumber, Part::kArgument},
        {Part::kContainer, k8s::Container::kEnvFieldNumber, Part::kVariable},
        {Part::kVariable, k8s::EnvVar::kValueFieldNumber, Part::kValue},
    });
    for (const Edge& edge : kEdges) {
      if (edge.parent == parent && edge.field == field) return edge.child;
    }
    return std::nullopt;
  }

  bool CopyWithLength(Part part, std::string_view bytes) {
    const std::size_t start = out_.size();
    if (part == Part::kContainer) ++container_;
    if (part >= Part::kClientId) {
      out_ += change_({container_, part, bytes});
    } else if (!Copy(part, bytes)) {
      return false;
    }
    std::array<std::uint8_t, 5> length{};
    const std::uint8_t* end = Output::WriteVarint32ToArray(out_.size() - start, length.data());
    out_.insert(start, reinterpret_cast<const char*>(length.data()), end - length.data());
    return true;
  }

  Change change_;
  std::string& out_;
  int container_ = -1;
};

std::optional<JobOutline> JobOutline::Of(std::string_view job) {
  if (job.size() > kMaxOutlinedBytes) return std::nullopt;
  JobOutline outline;
  outline.frame_.reserve(job.size());
  const auto take = [&](const Word& word) -> std::string_view {
    if (word.part == Part::kClientId) {
      outline.client_id_ = word.text;
      return IsPlain(word.text, kMaxClientIdBytes) ? "x" : word.text;
    }
    outline.words_.push_back(word);
    return IsPlain(word.text, kMaxPlainWordBytes) ? "x" : word.text;
  };
  if (!Rewriter(take, outline.frame_).Copy(Part::kJob, job)) return std::nullopt;
  return outline;
}

std::vector<std::string_view> JobOutline::CommandLine() const {
  std::vector<std::string_view> line;
  line.reserve(words_.size());
  for (const Word& word : words_) {
    if (word.container == 0 && word.part != Part::kValue) line.push_back(word.text);
  }
  return line;
}

bool JobOutline::HasWordsOf(std::string_view job) const {
  const std::optional<JobOutline> other = Of(job);
  return other && other->words_ == words_;
}

std::string JobOutline::Fill(std::string_view model) const {
  std::string job;
  job.reserve(model.size());
  std::size_t next = 0;
  const auto give = [&](const Word& word) {
    return word.part == Part::kClientId ? word.text : words_.at(next++).text;
  };
  CHECK(Rewriter(give, job).Copy(Part::kJob, model) && next == words_.size(),
        "the model has other words than the job");
  return job;
}

}  // namespace armada
