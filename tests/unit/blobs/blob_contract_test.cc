// What every BlobStore promises. The cases on S3 take their server from the AWS_* variables.

#include <chrono>
#include <future>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/files.h"
#include "core/base/folders.h"
#include "core/http/urls.h"
#include "core/os/system.h"
#include "daemon/blobs/blob_settings.h"
#include "daemon/blobs/copy_blobs.h"
#include "temp_folder.h"

namespace armada {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::size_t kKi = 1024;
constexpr std::size_t kMi = kKi * kKi;
constexpr const char* kLog = "logs/0/job.1.0.out";
constexpr const char* kFiles = "outputs/0/job.1.files";

std::string Noise(std::size_t size) {
  std::mt19937_64 random(size);
  std::vector<std::uint64_t> words((size / sizeof(std::uint64_t)) + 1);
  for (std::uint64_t& word : words) word = random();
  return {reinterpret_cast<const char*>(words.data()), size};
}

std::string Whole(BlobStore& store, const std::string& key) {
  return store.Read(key, 0, 100 * kMi).value();
}

std::vector<std::string> KeysIn(BlobStore& store, const std::string& folder) {
  const std::vector<BlobInfo> blobs = store.List(folder).value();
  std::vector<std::string> keys;
  keys.reserve(blobs.size());
  for (const BlobInfo& blob : blobs) keys.push_back(blob.key);
  return keys;
}

class AnyStore : public testing::TestWithParam<std::string> {
 protected:
  // As another replica would. The cache is too small for the larger blobs.
  std::unique_ptr<BlobStore> Open() const {
    BlobSettings settings;
    if (GetParam() == "shared") settings.folder = folder_ / ".";
    if (GetParam() == "s3") {
      settings.s3 = {.access = {.bucket = "armada"}, .prefix = prefix_, .cache_bytes = 5 * kMi};
      FillFromEnvironment(settings.s3->access);
      CHECK(IsLoopbackUrl(settings.s3->access.endpoint), "run this by scripts/test --replicas");
    }
    return OpenBlobStore(settings, folder_ / "own").value();
  }

  TempFolder folder_;
  std::string prefix_ = fmt::format("contract/{:x}/", RandomSeed());
  std::unique_ptr<BlobStore> store_ = Open();
};

TEST_P(AnyStore, TellsAnEmptyBlobFromNone) {
  EXPECT_FALSE(store_->Has(kLog).value());
  EXPECT_EQ(Whole(*store_, kLog), "");
  EXPECT_FALSE(store_->Touch(kLog).value());

  ASSERT_EQ(store_->Append(kLog, 0, ""), OkStatus());

  EXPECT_TRUE(Open()->Has(kLog).value());
  EXPECT_FALSE(Open()->Has("logs/0/job.1.0.o").value());
  EXPECT_TRUE(absl::IsOutOfRange(store_->Read(kLog, 1, 1).status()));
}

TEST_P(AnyStore, AppendsWhatIsNewAndLeavesNoGap) {
  ASSERT_EQ(store_->Append(kLog, 0, "one "), OkStatus());
  ASSERT_EQ(store_->Append(kLog, 0, "one "), OkStatus());
  ASSERT_EQ(store_->Append(kLog, 2, "XXtwo"), OkStatus());
  EXPECT_TRUE(absl::IsOutOfRange(store_->Append(kLog, 8, "gap")));

  EXPECT_EQ(Whole(*store_, kLog), "one two");
  EXPECT_EQ(Whole(*Open(), kLog), "one two");
}

// Neither drops its cache, as a leader does not that has yet to learn that it was replaced.
TEST_P(AnyStore, KeepsALogWholeWhileTwoLeadersTakeItsPieces) {
  const std::string log = Noise(kMi);
  const std::unique_ptr<BlobStore> other = Open();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (std::size_t acknowledged = 0; acknowledged < log.size();) {
    BlobStore& leader = random() % 3 == 0 ? *other : *store_;
    const std::size_t offset = acknowledged - std::min(acknowledged, random() % 4 * 9 * kKi);
    const std::string piece = log.substr(offset, random() % (80 * kKi));
    ASSERT_EQ(leader.Append(kLog, offset, piece), OkStatus());
    acknowledged = std::max(acknowledged, offset + piece.size());
  }

  for (BlobStore* store : {store_.get(), other.get()}) {
    store->DropCache();
    EXPECT_TRUE(Whole(*store, kLog) == log);
    EXPECT_TRUE(store->Read(kLog, 100'001, 300 * kKi).value() == log.substr(100'001, 300 * kKi));
  }
}

TEST_P(AnyStore, SeesAnotherLeadersChangesOnceItDropsItsCache) {
  ASSERT_EQ(store_->PutPiece({.key = kFiles, .data = "old", .last = true}), OkStatus());
  ASSERT_EQ(Whole(*store_, kFiles), "old");
  ASSERT_FALSE(store_->Has(kLog).value());
  const std::unique_ptr<BlobStore> other = Open();
  ASSERT_EQ(other->Remove(kFiles), OkStatus());
  ASSERT_EQ(other->PutPiece({.key = kFiles, .data = "new", .last = true}), OkStatus());
  ASSERT_EQ(other->Append(kLog, 0, "log"), OkStatus());

  store_->DropCache();

  EXPECT_EQ(Whole(*store_, kFiles), "new");
  EXPECT_EQ(Whole(*store_, kLog), "log");
}

TEST_P(AnyStore, ShowsALargeBlobOnlyOnceItIsWhole) {
  const std::string content = Noise((17 * kMi) + 5);
  for (std::size_t offset = 0; offset < content.size(); offset += kMi) {
    const BlobPiece piece{kFiles, 7, offset, std::string_view(content).substr(offset, kMi),
                          offset + kMi >= content.size()};
    EXPECT_FALSE(store_->Has(kFiles).value());
    ASSERT_EQ(store_->PutPiece(piece), OkStatus());
    if (!piece.last) {
      ASSERT_EQ(store_->PutPiece(piece), OkStatus());
    }
  }

  EXPECT_TRUE(Whole(*Open(), kFiles) == content);
  EXPECT_THAT(KeysIn(*store_, "outputs/0"), ElementsAre(kFiles));
}

TEST_P(AnyStore, EndsAnUploadThatHasAGapOrIsRefusedOrAbandoned) {
  const BlobPiece first{.key = kFiles, .data = "ab"};
  const BlobPiece last{.key = kFiles, .offset = 2, .data = "c", .last = true};
  BlobPiece refused = last;
  refused.check = [](int file) { return FailedPrecondition("{}", ReadAt(file, 0, 9).value()); };

  EXPECT_TRUE(absl::IsOutOfRange(store_->PutPiece(last)));
  ASSERT_EQ(store_->PutPiece(first), OkStatus());
  EXPECT_EQ(store_->PutPiece(refused), FailedPrecondition("abc"));
  EXPECT_TRUE(absl::IsOutOfRange(store_->PutPiece(last)));
  ASSERT_EQ(store_->PutPiece(first), OkStatus());
  store_->Abandon(kFiles, 0);
  EXPECT_TRUE(absl::IsOutOfRange(store_->PutPiece(last)));

  EXPECT_THAT(KeysIn(*store_, "outputs/0"), IsEmpty());
}

TEST_P(AnyStore, ListsAndRemovesMoreThanAPage) {
  constexpr int kThreads = 8;
  constexpr int kBlobs = 1008;
  std::vector<std::jthread> writers;
  writers.reserve(kThreads);
  for (int first = 0; first < kThreads; ++first) {
    writers.emplace_back([this, first] {
      for (int i = first; i < kBlobs; i += kThreads) {
        EXPECT_EQ(store_->Append(fmt::format("logs/3/{:04}.out", i), 0, "x"), OkStatus());
      }
    });
  }
  writers.clear();
  ASSERT_EQ(store_->Append(kLog, 0, "kept"), OkStatus());
  EXPECT_THAT(store_->ListFolders("logs").value(), testing::UnorderedElementsAre("0", "3"));
  const std::vector<BlobInfo> listed = store_->List("logs/3").value();
  ASSERT_EQ(listed.size(), kBlobs);

  std::int64_t freed_bytes = 0;
  ASSERT_EQ(store_->RemoveListed(std::span(listed).subspan(1), freed_bytes), OkStatus());

  EXPECT_GE(freed_bytes, kBlobs - 1);
  EXPECT_FALSE(store_->Has(listed.back().key).value());
  EXPECT_THAT(KeysIn(*store_, "logs/3"), ElementsAre("logs/3/0000.out"));
}

TEST_P(AnyStore, WakesAWatcher) {
  std::promise<void> woken;
  std::once_flag once;
  const Subscription watch =
      store_->Watch(kLog, [&] { std::call_once(once, [&] { woken.set_value(); }); });

  ASSERT_EQ(store_->Append("logs/0/job.2.0.err", 0, "x"), OkStatus());

  EXPECT_EQ(woken.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
}

TEST_P(AnyStore, TakesACopyAndThenOnlyWhatHasChanged) {
  const TempFolder elsewhere;
  const std::unique_ptr<BlobStore> from = MakeFolderBlobStore(elsewhere / "from");
  const std::string large = Noise(4 * kMi);
  const std::string rewritten = "logs/1/other.1.0.err";
  ASSERT_EQ(from->Append(kLog, 0, large), OkStatus());
  ASSERT_EQ(from->Append(rewritten, 0, "first"), OkStatus());
  ASSERT_EQ(from->PutPiece({.key = kFiles, .data = large, .last = true}), OkStatus());
  ASSERT_EQ(from->PutPiece({.key = "snapshots/local/a.pack", .last = true}), OkStatus());
  ASSERT_EQ(from->PutPiece({.key = "snapshots/local/b.pack", .data = "unfinished"}), OkStatus());

  EXPECT_EQ(CopyBlobs(*from, *store_).value(), 4);
  EXPECT_EQ(CopyBlobs(*from, *Open()).value(), 0);
  ASSERT_EQ(from->Append(kLog, large.size(), "more"), OkStatus());
  ASSERT_EQ(ReplaceFile(from->FileFor(rewritten).value(), "second"), OkStatus());
  EXPECT_EQ(CopyBlobs(*from, *store_).value(), 2);

  const std::unique_ptr<BlobStore> back = MakeFolderBlobStore(elsewhere / "back");
  EXPECT_EQ(CopyBlobs(*Open(), *back).value(), 4);
  EXPECT_TRUE(Whole(*back, kLog) == large + "more");
  EXPECT_TRUE(Whole(*back, kFiles) == large);
  EXPECT_EQ(Whole(*back, rewritten), "second");
  EXPECT_THAT(KeysIn(*back, "snapshots/local"), ElementsAre("snapshots/local/a.pack"));
}

INSTANTIATE_TEST_SUITE_P(Folders, AnyStore, testing::Values("own", "shared"),
                         [](const auto& row) { return row.param; });
INSTANTIATE_TEST_SUITE_P(Bucket, AnyStore, testing::Values("s3"),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace armada
