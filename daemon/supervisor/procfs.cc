#include "daemon/supervisor/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "core/base/files.h"
#include "core/base/text.h"

namespace armada {
namespace {

std::string ReadSmallFile(int fd) {
  std::array<char, 4096> buffer;
  const ssize_t size = pread(fd, buffer.data(), buffer.size(), 0);
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

// Empty if the process is gone.
std::string ReadProc(pid_t pid, std::string_view file) {
  const Fd fd(open(fmt::format("/proc/{}/{}", pid, file).c_str(), O_RDONLY | O_CLOEXEC));
  return fd ? ReadSmallFile(fd.get()) : "";
}

// The first number after `label`.
std::optional<std::int64_t> NumberAfter(std::string_view text, std::string_view label) {
  const std::size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  text = Trim(text.substr(at + label.size()));
  return ParseInt(text.substr(0, text.find(' ')));
}

}  // namespace

ProcessStat ReadStat(pid_t pid) {
  // proc(5) numbers the fields from 1. The second is the command, which may hold any character,
  // so these count from the third.
  constexpr std::size_t kState = 0, kParent = 4 - 3, kThreads = 20 - 3, kStartTime = 22 - 3;
  const std::string text = ReadProc(pid, "stat");
  const std::size_t command_end = text.rfind(") ");
  if (command_end == std::string::npos) return {};
  const auto fields = Split(std::string_view(text).substr(command_end + 2), ' ');
  if (fields.size() <= kStartTime) return {};
  // A process shows as a zombie once its first thread has ended, though others go on.
  return {(fields[kState] != "Z" && fields[kState] != "X") || ParseInt(fields[kThreads]) > 1,
          static_cast<pid_t>(ParseInt(fields[kParent]).value_or(0)),
          static_cast<std::uint64_t>(ParseInt(fields[kStartTime]).value_or(0))};
}

std::uint64_t TicksSinceBoot() {
  static const std::int64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return ((now.tv_sec * 1'000'000'000) + now.tv_nsec) / tick_ns;
}

std::vector<pid_t> ListProcesses() {
  std::vector<pid_t> pids;
  DIR* folder = opendir("/proc");
  if (folder == nullptr) return pids;
  while (const dirent* entry = readdir(folder)) {
    if (const auto pid = ParseInt(entry->d_name)) pids.push_back(static_cast<pid_t>(*pid));
  }
  closedir(folder);
  return pids;
}

pid_t NewestPid() {
  static const int kLoadAverage = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
  const std::string text = ReadSmallFile(kLoadAverage);
  return static_cast<pid_t>(ParseInt(Trim(text.substr(text.rfind(' ') + 1))).value_or(0));
}

std::optional<std::int64_t> ReadLockLimit(pid_t pid) {
  return NumberAfter(ReadProc(pid, "limits"), "Max file locks");
}

bool HasOpen(pid_t pid, int fd, std::string_view path) {
  struct stat held{};
  struct stat named{};
  return stat(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), &held) == 0 &&
         stat(std::string(path).c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

std::int64_t ResidentBytes(std::span<const pid_t> pids) {
  std::int64_t private_pages = 0;
  std::int64_t shared_pages = 0;  // Mostly the same libraries in each, so counted once.
  for (const pid_t pid : pids) {
    const std::string text = ReadProc(pid, "statm");
    const auto fields = Split(text, ' ');
    if (fields.size() < 3) continue;
    const std::int64_t shared = ParseInt(fields[2]).value_or(0);
    private_pages += ParseInt(fields[1]).value_or(0) - shared;
    shared_pages = std::max(shared_pages, shared);
  }
  return (private_pages + shared_pages) * sysconf(_SC_PAGESIZE);
}

std::int64_t OwnedBytes(std::span<const pid_t> pids) {
  std::int64_t bytes = 0;
  for (const pid_t pid : pids) {
    const std::string text = ReadProc(pid, "smaps_rollup");
    if (const std::optional<std::int64_t> anonymous = NumberAfter(text, "Pss_Anon:")) {
      bytes += (*anonymous + NumberAfter(text, "Pss_Shmem:").value_or(0)) * 1024;
    } else {
      bytes += ResidentBytes({&pid, 1});  // Linux before 5.3, or a process closed to us.
    }
  }
  return bytes;
}

void ShrinkThisProcess() {
  // Segments that are never written are read from their files again when they are touched.
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void*) {
        const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
        for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
          const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
          const std::uintptr_t first = (start + page - 1) / page * page;
          const std::uintptr_t end = (start + segment.p_filesz) / page * page;
          // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as numbers.
          if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
        }
        return 0;
      },
      nullptr);
  if (const StatusOr<Fd> control = OpenFile("/proc/self/clear_refs", O_WRONLY); control.ok()) {
    WriteAll(control->get(), "5").IgnoreError();
  }
}

}  // namespace armada
