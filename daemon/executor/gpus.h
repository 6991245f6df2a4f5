#pragma once

// This machine's NVIDIA GPUs. Each has an id that CUDA_VISIBLE_DEVICES and the container toolkit
// take: its number, as nvidia-smi gives it, or its UUID.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/os/home.h"

namespace armada {

inline constexpr const char* kVisibleGpus = "CUDA_VISIBLE_DEVICES";
inline constexpr std::size_t kMaxGpus = 1024;

bool IsGpuId(std::string_view id);

// "0" to `count` - 1.
std::vector<std::string> NumberedGpus(std::size_t count);

// The ids that this process may use, or nothing if neither the driver nor CUDA_VISIBLE_DEVICES
// says. It lists two folders and opens no device, which would wake one that sleeps.
std::optional<std::vector<std::string>> DetectGpus();

// A daemon that one of its own jobs starts has that job's CUDA_VISIBLE_DEVICES. So each daemon
// saves its value, and such a one restores the last, before it starts any thread.
void SaveVisibleGpus(const Home& home);
void RestoreVisibleGpus(const Home& home);

}  // namespace armada
