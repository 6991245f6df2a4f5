#include "daemon/kubernetes/cluster/archive.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <memory>
#include <numeric>

#include <zlib.h>

#include "core/base/folders.h"
#include "core/base/text.h"

namespace armada {
namespace {

constexpr std::size_t kBlockBytes = 512;
constexpr std::size_t kNameBytes = 100;
constexpr std::size_t kArchiveChunkBytes = std::size_t{256} << 10U;
constexpr std::uint64_t kMaxFileBytes = (std::uint64_t{1} << 33U) - 1;  // Eleven octal digits.

// GNU's form of tar, whose long names BusyBox and BSD read too.
class TarWriter {
 public:
  TarWriter(gzFile out, const std::stop_token& stop) : out_(out), stop_(stop) {}

  Status Add(int folder, const std::string& name, const std::string& path) {
    struct stat facts{};
    if (fstatat(folder, name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0) {
      return SystemError(errno, "cannot read " + Printable(path));
    }
    if (S_ISLNK(facts.st_mode)) {
      ASSIGN_OR_RETURN(const std::string target, ReadLinkIn(folder, name));
      return Entry('2', path, 0777, 0, target);
    }
    if (S_ISDIR(facts.st_mode)) {
      RETURN_IF_ERROR(Entry('5', path + "/", 0777, 0));
      ASSIGN_OR_RETURN(const Fd inner, OpenFolderIn(folder, name));
      ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(inner.get()));
      for (const std::string& each : names) {
        RETURN_IF_ERROR(Add(inner.get(), each, JoinPath(path, each)));
      }
      return OkStatus();
    }
    const auto size = static_cast<std::uint64_t>(facts.st_size);
    if (size > kMaxFileBytes) return InvalidArgument("{} is 8Gi or more", Printable(path));
    ASSIGN_OR_RETURN(const Fd file, OpenFileIn(folder, name));
    RETURN_IF_ERROR(Entry('0', path, (facts.st_mode & S_IXUSR) != 0 ? 0777 : 0666, size));
    for (std::uint64_t at = 0; at < size;) {
      ASSIGN_OR_RETURN(const std::string chunk, ReadAt(file.get(), at, kArchiveChunkBytes));
      at += chunk.size();
      if (chunk.empty() || at > size) return Unavailable("{} has changed", Printable(path));
      RETURN_IF_ERROR(Write(chunk));
    }
    return Pad(size);
  }

  Status End() { return Write(std::string(2 * kBlockBytes, '\0')); }

 private:
  Status Entry(char type, const std::string& path, unsigned mode, std::uint64_t size,
               const std::string& target = "") {
    if (target.size() >= kNameBytes) RETURN_IF_ERROR(LongName('K', target));
    if (path.size() >= kNameBytes) RETURN_IF_ERROR(LongName('L', path));
    std::string block(kBlockBytes, '\0');
    const auto put = [&](std::size_t at, std::string_view text) {
      block.replace(at, text.size(), text);
    };
    put(0, path.substr(0, kNameBytes - 1));
    put(100, fmt::format("{:07o}", mode));
    put(108, "0000000");  // The user.
    put(116, "0000000");  // The group.
    put(124, fmt::format("{:011o}", size));
    put(136, "00000000000");  // The time, which the reader sets.
    put(148, "        ");     // The checksum, as it counts towards itself.
    block[156] = type;
    put(157, target.substr(0, kNameBytes - 1));
    put(257, "ustar  ");
    const unsigned sum = std::accumulate(block.begin(), block.end(), 0U,
                                         [](unsigned to, unsigned char c) { return to + c; });
    put(148, fmt::format("{:06o}", sum) + '\0');
    return Write(block);
  }

  Status LongName(char type, const std::string& name) {
    RETURN_IF_ERROR(Entry(type, "././@LongLink", 0, name.size() + 1));
    RETURN_IF_ERROR(Write(name + '\0'));
    return Pad(name.size() + 1);
  }

  Status Pad(std::uint64_t size) {
    return Write(std::string((kBlockBytes - (size % kBlockBytes)) % kBlockBytes, '\0'));
  }

  Status Write(std::string_view data) {
    if (stop_.stop_requested()) return absl::CancelledError();
    if (gzfwrite(data.data(), 1, data.size(), out_) == data.size()) return OkStatus();
    return SystemError(errno, "cannot write the archive");
  }

  gzFile out_;
  const std::stop_token& stop_;
};

}  // namespace

Status WriteArchive(int folder, const std::string& name, int file, const std::stop_token& stop) {
  gzFile out = gzdopen(fcntl(file, F_DUPFD_CLOEXEC, 0), "wb1");
  if (out == nullptr) return SystemError(errno, "cannot write the archive");
  TarWriter writer(out, stop);
  Status status = writer.Add(folder, name, name);
  if (status.ok()) status = writer.End();
  if (gzclose(out) != Z_OK) status.Update(SystemError(errno, "cannot write the archive"));
  return status;
}

}  // namespace armada
