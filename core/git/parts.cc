#include "core/git/parts.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "core/base/check.h"
#include "core/base/folders.h"

namespace armada {
namespace {

constexpr std::size_t kDigits = 32;
constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;

class Hasher {
 public:
  Hasher() { CHECK(EVP_DigestInit(context_.get(), EVP_sha256()) == 1, "OpenSSL lacks SHA-256"); }

  void Add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string Finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
    EVP_DigestFinal(context_.get(), sum.data(), nullptr);
    std::string digits;
    for (std::size_t i = 0; i < kDigits / 2; ++i) digits += fmt::format("{:02x}", sum[i]);
    return digits;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
};

}  // namespace

bool IsPartName(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kDigits) return false;
  const std::string_view ending = name.substr(kDigits);
  return ending == kPackPart || ending == kFilePart || ending == kSnapshotPart;
}

std::string Digest(std::string_view bytes) {
  Hasher hasher;
  hasher.Add(bytes);
  return hasher.Finish();
}

StatusOr<std::string> DigestOfFile(int file) {
  Hasher hasher;
  for (std::uint64_t offset = 0;; offset += kPieceBytes) {
    ASSIGN_OR_RETURN(const std::string piece, ReadAt(file, offset, kPieceBytes));
    hasher.Add(piece);
    if (piece.size() < kPieceBytes) return hasher.Finish();
  }
}

std::string SnapshotIdOf(std::string_view public_url, std::string_view commit) {
  return Digest(fmt::format("commit {} of {}", commit, public_url));
}

StatusOr<v1::Snapshot> ReadSnapshot(int file) {
  ASSIGN_OR_RETURN(const std::uint64_t size, SizeOf(file));
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadAt(file, 0, std::min<std::uint64_t>(size, kMaxDescriptionBytes + 1)));
  return ParseSnapshot(bytes);
}

StatusOr<v1::Snapshot> ParseSnapshot(const std::string& bytes) {
  v1::Snapshot snapshot;
  if (bytes.size() <= kMaxDescriptionBytes && snapshot.ParseFromString(bytes) &&
      !snapshot.repositories().empty()) {
    const std::vector<std::string> parts = PartsOf(snapshot);
    if (parts.size() <= kMaxSnapshotParts && std::ranges::all_of(parts, IsPartName))
      return snapshot;
  }
  return InvalidArgument("the snapshot is not a valid armadad.v1.Snapshot of at most {} parts",
                         kMaxSnapshotParts);
}

std::vector<std::string> PartsOf(const v1::Snapshot& snapshot) {
  std::set<std::string> names;
  for (const v1::Snapshot::Repository& repository : snapshot.repositories()) {
    names.insert(repository.packs().begin(), repository.packs().end());
  }
  for (const v1::Snapshot::LargeFile& file : snapshot.large_files()) names.insert(file.part());
  return {names.begin(), names.end()};
}

}  // namespace armada
