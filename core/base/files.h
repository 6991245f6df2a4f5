#pragma once

// Thin wrappers over file descriptors. Each descriptor is opened close-on-exec.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/base/status.h"

namespace armada {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() { Close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Close();

 private:
  int fd_ = -1;
};

StatusOr<Fd> OpenFile(const std::string& path, int flags, mode_t mode = 0600);

// Reads to the end. kOutOfRange past `max_bytes`, without reading when the size is known.
StatusOr<std::string> ReadAll(int fd, std::string_view name, std::size_t max_bytes);
StatusOr<std::string> ReadFile(const std::string& path, std::size_t max_bytes = 1U << 20U);

Status WriteAll(int fd, std::string_view data);

// Readers see the old content or the new. Not synced to disk.
Status ReplaceFile(const std::string& path, std::string_view content);

// Like mkdir -p. Folders that it makes are private to the user.
Status MakeFolders(const std::string& path);

bool Exists(const std::string& path);

struct DiskSpace {
  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;  // To an ordinary user.
};
// Of the file system that holds `folder`, if it can be asked.
std::optional<DiskSpace> SpaceAt(const std::string& folder);

// The folder that holds this program.
std::string ProgramFolder();

}  // namespace armada
