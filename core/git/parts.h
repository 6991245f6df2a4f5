#pragma once

// The parts that a snapshot is stored as. files.proto describes them.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/proto/armadad/files.pb.h"
#include "core/base/status.h"

namespace armada {

namespace v1 = ::armadad::v1;

inline constexpr std::string_view kPackPart = ".pack";
inline constexpr std::string_view kFilePart = ".file";
inline constexpr std::string_view kSnapshotPart = ".snapshot";

// Of one snapshot.
inline constexpr std::uint64_t kMaxSnapshotBytes = std::uint64_t{8} << 30U;
inline constexpr std::uint64_t kMaxSnapshotFiles = 1'000'000;
inline constexpr std::size_t kMaxSnapshotParts = 4000;
inline constexpr std::size_t kMaxDescriptionBytes = std::size_t{8} << 20U;
inline constexpr int kMaxSnapshotDepth = 200;

// Where one user's parts are kept.
class PartStore {
 public:
  virtual ~PartStore() = default;

  virtual StatusOr<bool> Has(const std::string& name) = 0;
  // Stores all of the file.
  virtual Status Put(const std::string& name, int file) = 0;
};

bool IsPartName(std::string_view name);

// 32 hex digits that stand for the bytes.
std::string Digest(std::string_view bytes);
StatusOr<std::string> DigestOfFile(int file);

// The id of the snapshot of a commit, which is known without fetching it.
std::string SnapshotIdOf(std::string_view public_url, std::string_view commit);

// Refuses one that names anything but parts.
StatusOr<v1::Snapshot> ReadSnapshot(int file);
StatusOr<v1::Snapshot> ParseSnapshot(const std::string& bytes);

// Those that it is made of, each once.
std::vector<std::string> PartsOf(const v1::Snapshot& snapshot);

}  // namespace armada
