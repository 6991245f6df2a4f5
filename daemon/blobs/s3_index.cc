#include "daemon/blobs/s3_index.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/text.h"

namespace armada {
namespace {

// Some 50 MB. The longest log has 80,000 extents.
constexpr std::size_t kMaxIndexWeight = 200'000;
constexpr std::size_t kMaxTouchesKept = 100'000;

// Nothing for an object that holds none of its blob.
std::optional<std::uint64_t> StartOfObject(const S3Object& object) {
  const std::string_view blob = BlobOfObject(object.key);
  if (blob.size() == object.key.size()) return 0;
  const std::string_view range = std::string_view(object.key).substr(blob.size() + 1);
  const std::optional<std::int64_t> start = ParseInt(range.substr(0, range.find('-')));
  if (!start || object.key != ExtentName(blob, *start, *start + object.size)) return std::nullopt;
  return *start;
}

void DropSpareExtents(std::vector<Extent>& extents) {
  std::ranges::sort(extents, {},
                    [](const Extent& one) { return std::pair(one.start, ~one.end()); });
  std::vector<Extent> needed;
  std::uint64_t reached = 0;
  for (Extent& extent : extents) {
    if (extent.start > reached) break;
    if (!needed.empty() && extent.end() <= reached) continue;
    reached = extent.end();
    needed.push_back(std::move(extent));
  }
  extents = std::move(needed);
}

}  // namespace

const Extent& BlobLayout::ExtentAt(std::uint64_t offset) const {
  return *std::ranges::upper_bound(extents, offset, {}, &Extent::end);
}

std::string ExtentName(std::string_view blob, std::uint64_t start, std::uint64_t end) {
  return fmt::format("{}~{:012}-{:012}", blob, start, end);
}

std::string TouchName(std::string_view blob) { return fmt::format("{}~touched", blob); }

std::string_view BlobOfObject(std::string_view name) {
  return name.substr(0, name.find('~', name.rfind('/') + 1));
}

std::map<std::string, BlobLayout> LayOut(std::vector<S3Object> objects) {
  std::map<std::string, BlobLayout> layouts;
  for (S3Object& object : objects) {
    BlobLayout& layout = layouts[std::string(BlobOfObject(object.key))];
    layout.changed_us = std::max(layout.changed_us, object.changed_us);
    layout.bytes += static_cast<std::int64_t>(object.size);
    if (const auto start = StartOfObject(object)) {
      layout.extents.push_back({*start, std::move(object)});
    }
  }
  for (auto& [blob, layout] : layouts) DropSpareExtents(layout.extents);
  return layouts;
}

StatusOr<std::shared_ptr<S3Index::Entry>> S3Index::Load(const std::string& blob) {
  std::unique_lock lock(mutex_);
  // It is in place before the listing, so that forgetting covers a listing that is under way.
  std::shared_ptr<Entry>& place = entries_[blob];
  if (place != nullptr && place->listed) return place;
  auto entry = place = std::make_shared<Entry>();
  Grow(1);
  lock.unlock();

  ASSIGN_OR_RETURN(S3Listing listing, client_.List(blob));
  entry->layout = std::move(LayOut(std::move(listing.objects))[blob]);
  entry->listed = true;
  lock.lock();
  Grow(entry->layout.extents.size());
  return entry;
}

void S3Index::NoteExtent() {
  const std::scoped_lock lock(mutex_);
  Grow(1);
}

void S3Index::Forget(const std::string& blob) {
  const std::scoped_lock lock(mutex_);
  entries_.erase(blob);
}

void S3Index::ForgetAll() {
  const std::scoped_lock lock(mutex_);
  entries_.clear();
  weight_ = 0;
}

void S3Index::NoteTouch(const std::string& blob, std::int64_t now_us) {
  const std::scoped_lock lock(mutex_);
  if (touched_us_.size() >= kMaxTouchesKept) touched_us_.clear();
  touched_us_[blob] = now_us;
}

std::int64_t S3Index::ChangedAt(const std::string& blob, const BlobLayout& layout) {
  const std::scoped_lock lock(mutex_);
  const auto touched = touched_us_.find(blob);
  return std::max(layout.changed_us, touched == touched_us_.end() ? 0 : touched->second);
}

// Starting afresh costs each blob that is still in use one listing.
void S3Index::Grow(std::size_t weight) {
  if (weight_ > kMaxIndexWeight) {
    entries_.clear();
    weight_ = 0;
  }
  weight_ += weight;
}

}  // namespace armada
