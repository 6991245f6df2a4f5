#include "daemon/blobs/object_cache.h"

#include <algorithm>

namespace armada {
namespace {

constexpr std::uint64_t kCachedBlockBytes = std::uint64_t{2} << 20U;
constexpr std::size_t kBytesBesideBlock = 512;

std::string BlockName(const S3Object& object, std::uint64_t start) {
  return fmt::format("{} {} {}", object.key, object.etag, start);
}

}  // namespace

StatusOr<std::string> ObjectCache::Read(const S3Object& object, std::uint64_t offset,
                                        std::size_t limit) {
  const std::uint64_t start = offset - (offset % kCachedBlockBytes);
  const std::string name = BlockName(object, start);
  Block block = Find(name);
  if (block == nullptr) {
    const std::size_t size = std::min(kCachedBlockBytes, object.size - start);
    ASSIGN_OR_RETURN(std::string data, client_.Get(object.key, start, size));
    if (data.size() != size) return NotFound("{} has been replaced", object.key);
    data.shrink_to_fit();
    block = std::make_shared<const std::string>(std::move(data));
    Add(name, block);
  }
  return block->substr(offset - start, limit);
}

void ObjectCache::Keep(const S3Object& object, std::string content) {
  if (content.empty() || content.size() > kCachedBlockBytes) return;
  content.shrink_to_fit();
  Add(BlockName(object, 0), std::make_shared<const std::string>(std::move(content)));
}

void ObjectCache::Drop(const S3Object& object) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_name_.find(BlockName(object, 0)); found != by_name_.end()) {
    Erase(found->second);
  }
}

ObjectCache::Block ObjectCache::Find(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  blocks_.splice(blocks_.begin(), blocks_, found->second);
  return found->second->second;
}

void ObjectCache::Add(const std::string& name, Block block) {
  const std::scoped_lock lock(mutex_);
  if (by_name_.contains(name)) return;
  bytes_ += block->size() + kBytesBesideBlock;
  by_name_[name] = blocks_.emplace(blocks_.begin(), name, std::move(block));
  while (bytes_ > max_bytes_) Erase(std::prev(blocks_.end()));
}

void ObjectCache::Erase(Blocks::iterator entry) {
  bytes_ -= entry->second->size() + kBytesBesideBlock;
  by_name_.erase(entry->first);
  blocks_.erase(entry);
}

}  // namespace armada
