#include "core/spec/outline.h"

#include <rapidcheck.h>

#include "core/spec/job_spec.h"
#include "support.h"

namespace armada {
namespace {

api::JobSubmitRequestItem SweptJob(const std::string& program, const std::string& argument,
                                   const std::string& value) {
  auto job = Make<api::JobSubmitRequestItem>(
      "{podSpecs: [{containers: [{image: a, env: [{name: V}]}, {args: [fixed]}]}]}");
  k8s::Container& container = *job.mutable_pod_specs(0)->mutable_containers(0);
  container.add_command(program);
  container.add_args(argument);
  container.mutable_env(0)->set_value(value);
  return job;
}

std::string FrameOf(const api::JobSubmitRequestItem& job) {
  const std::string bytes = job.SerializeAsString();
  const std::optional<JobOutline> outline = JobOutline::Of(bytes);
  CHECK(outline.has_value(), "the job has no outline");
  return outline->frame();
}

std::string Completed(api::JobSubmitRequestItem job) {
  ApplyDefaults(job);
  return job.SerializeAsString();
}

TEST(JobOutline, FillsAnotherJobsResultAsIfItWereItsOwn) {
  const api::JobSubmitRequestItem first = SweptJob("a", "b", "c");
  EXPECT_TRUE(rc::check([&] {
    // Past 127 bytes, a length takes a second byte.
    const auto word = [] {
      return *rc::gen::container<std::string>(*rc::gen::inRange<std::size_t>(1, 300),
                                              rc::gen::inRange<char>(' ', '\x7f'));
    };
    const std::string program = word();
    const std::string argument = word();
    const api::JobSubmitRequestItem job = SweptJob(program, argument, word());
    const std::string bytes = job.SerializeAsString();
    const std::optional<JobOutline> outline = JobOutline::Of(bytes);

    RC_ASSERT(FrameOf(job) == FrameOf(first));
    RC_ASSERT(outline && outline->Fill(Completed(first)) == Completed(job));
    RC_ASSERT(outline &&
              outline->CommandLine() == std::vector<std::string_view>({program, argument}));
  }));
}

TEST(JobOutline, LeavesInTheFrameWhatSomeCheckMayMind) {
  const std::string plain = FrameOf(SweptJob("a", "b", "c"));
  for (const std::string& word : {std::string(), std::string(1, '\0'), std::string("a\nb"),
                                  std::string("\xff"), std::string(4097, 'a')}) {
    EXPECT_NE(FrameOf(SweptJob(word, "b", "c")), plain);
    EXPECT_NE(FrameOf(SweptJob("a", word, "c")), plain);
    EXPECT_NE(FrameOf(SweptJob("a", "b", word)), plain);
  }
  const auto with_client_id = [](std::size_t size) {
    api::JobSubmitRequestItem job = SweptJob("a", "b", "c");
    job.set_client_id(std::string(size, 'i'));
    return FrameOf(job);
  };
  EXPECT_EQ(with_client_id(100), with_client_id(1));
  EXPECT_NE(with_client_id(101), with_client_id(1));
}

TEST(JobOutline, KnowsWhenParsingHasMovedItsWords) {
  const std::string command_first = "\x12\x08\x12\x06\x1a\x01w\x22\x01w";
  const std::string arguments_first = "\x12\x08\x12\x06\x22\x01w\x1a\x01w";
  api::JobSubmitRequestItem job;
  ASSERT_TRUE(job.ParseFromString(arguments_first));
  ASSERT_EQ(job.SerializeAsString(), command_first);

  const std::optional<JobOutline> outline = JobOutline::Of(arguments_first);

  EXPECT_TRUE(outline && outline->HasWordsOf(arguments_first));
  EXPECT_FALSE(outline && outline->HasWordsOf(command_first));
}

TEST(JobOutline, IsNotMadeOfWhatIsCutShortOrLarge) {
  const std::string whole = SweptJob("a", "b", "c").SerializeAsString();
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_FALSE(JobOutline::Of(std::string_view(whole).substr(0, size))) << size;
  }
  EXPECT_FALSE(JobOutline::Of(SweptJob("a", "b", std::string(1 << 16, 'c')).SerializeAsString()));
}

}  // namespace
}  // namespace armada
