#include "daemon/workspace/snapshot_copy.h"

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "core/os/system.h"
#include "temp_folder.h"

namespace armada {
namespace {

constexpr std::size_t kPartBytes = std::size_t{64} << 10U;

class SnapshotCopy : public testing::Test {
 protected:
  // Gives the control plane a snapshot of one pack for each letter.
  std::string Offer(const std::string& letters) {
    v1::Snapshot snapshot;
    v1::Snapshot::Repository& repository = *snapshot.add_repositories();
    for (const char letter : letters) {
      repository.add_packs(Pack(letter));
      offered_[Pack(letter)] = std::string(kPartBytes, letter);
    }
    std::string name = Digest(letters).append(kSnapshotPart);
    offered_[name] = snapshot.SerializeAsString();
    return name;
  }

  Status Copy(const std::string& name) {
    const auto read = [&](const std::string& part, std::uint64_t offset) -> StatusOr<std::string> {
      if (!offered_.contains(part)) return NotFound("no {}", part);
      if (offset == 0 && part != name) asked_.push_back(part);
      return offered_.at(part).substr(offset, 10'000);
    };
    return CopySnapshot(name, read, shelf_);
  }

  void LetAnHourPass() const {
    for (const auto& part : std::filesystem::directory_iterator(shelf_.Folder().value())) {
      std::filesystem::last_write_time(part, part.last_write_time() - std::chrono::hours(1));
    }
  }

  static std::string Pack(char letter) { return std::string(32, letter).append(kPackPart); }

  TempFolder folder_;
  std::unique_ptr<BlobStore> blobs_ = MakeFolderBlobStore(folder_ / "blobs");
  Shelf shelf_{*blobs_, "local"};
  std::map<std::string, std::string> offered_;
  std::vector<std::string> asked_;
};

TEST_F(SnapshotCopy, ReadsEachPartOnce) {
  ASSERT_EQ(Copy(Offer("ab")), OkStatus());
  ASSERT_EQ(Copy(Offer("bc")), OkStatus());

  EXPECT_EQ(asked_, (std::vector{Pack('a'), Pack('b'), Pack('c')}));
  EXPECT_EQ(ReadFile(shelf_.Folder().value() + "/" + Pack('c')).value(), offered_.at(Pack('c')));
}

TEST_F(SnapshotCopy, OneThatFailsMidwayIsNotWhole) {
  const std::string name = Offer("ab");
  offered_.erase(Pack('b'));

  EXPECT_TRUE(absl::IsNotFound(Copy(name)));
  EXPECT_FALSE(HasWholeSnapshot(shelf_, name));
}

TEST_F(SnapshotCopy, RefusesAPartThatIsAPath) {
  const std::string name = Offer("a");
  v1::Snapshot snapshot;
  snapshot.add_repositories()->add_packs("../outside");
  offered_[name] = snapshot.SerializeAsString();
  offered_["../outside"] = "text";

  EXPECT_TRUE(absl::IsInvalidArgument(Copy(name)));
  EXPECT_TRUE(asked_.empty());
}

TEST_F(SnapshotCopy, TrimmingTakesWhatWasUsedLongestAgoAndSparesWhatIsInUse) {
  const std::vector<std::string> names = {Offer("a"), Offer("b"), Offer("c")};
  for (const std::string& name : {names[0], names[1], names[2], names[0]}) {
    LetAnHourPass();
    ASSERT_EQ(Copy(name), OkStatus());
  }
  const Time lately = Now() - std::chrono::minutes(1);

  ASSERT_EQ(TrimSnapshots(*blobs_, kPartBytes * 5 / 2, lately), OkStatus());
  EXPECT_FALSE(blobs_->Has("snapshots/local/" + Pack('b')).value());
  EXPECT_TRUE(blobs_->Has("snapshots/local/" + Pack('c')).value());

  ASSERT_EQ(TrimSnapshots(*blobs_, 0, lately), OkStatus());
  EXPECT_FALSE(HasWholeSnapshot(shelf_, names[2]));
  EXPECT_TRUE(HasWholeSnapshot(shelf_, names[0]));
}

}  // namespace
}  // namespace armada
