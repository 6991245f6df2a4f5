#pragma once

// Work in a tree of folders that somebody else may have filled, so no symbolic link is followed.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/files.h"

namespace armada {

// Whether the path is relative and has no "..".
bool StaysInside(std::string_view path);

// "a" and "b" give "a/b". An empty side is left out.
std::string JoinPath(std::string_view folder, std::string_view name);

// `path` must stay inside `top`, and may be empty. Folders are made as the umask allows.
StatusOr<Fd> OpenFolderIn(int top, std::string_view path);
StatusOr<Fd> MakeFolderIn(int top, std::string_view path);

// The folder that holds, or is to hold, what a path names. It is made if need be.
struct Place {
  Fd folder;
  std::string name;
};
StatusOr<Place> MakePlaceIn(int top, std::string_view path);

// Each fails if the name is taken.
StatusOr<Fd> CreateFileIn(int folder, const std::string& name, bool executable);
Status CreateLinkIn(int folder, const std::string& name, const std::string& target);

// Never blocks, though the name should have become that of a pipe.
StatusOr<Fd> OpenFileIn(int folder, const std::string& name);
StatusOr<std::string> ReadLinkIn(int folder, const std::string& name);

// In order, without "." and "..".
StatusOr<std::vector<std::string>> ListFolder(int folder);

StatusOr<std::uint64_t> SizeOf(int file);

// Shorter only at the end of the file.
StatusOr<std::string> ReadAt(int file, std::uint64_t offset, std::size_t size);

// Writes up to `size` bytes from `offset` of `from` at the position of `to`, and says how many
// there were. The two share their blocks where the file system can.
StatusOr<std::uint64_t> CopyBytes(int from, std::uint64_t offset, std::uint64_t size, int to);

// Files in two sections end with the size of the second, the trailer.
Status WriteTrailerSize(int file, std::uint64_t size);
struct Trailer {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};
StatusOr<Trailer> FindTrailer(int file);
// Likewise, from the file's length and its last kTrailerSizeBytes.
inline constexpr std::uint64_t kTrailerSizeBytes = 8;
StatusOr<Trailer> ParseTrailer(std::uint64_t length, std::string_view last_bytes);

// Gives `file`, which is open as `draft`, its final name, in a way that survives a power cut.
Status Publish(int file, const std::string& draft, const std::string& path);

}  // namespace armada
