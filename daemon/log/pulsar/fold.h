#pragma once

// Decides which messages of the topic count. Every replica applies these rules to the same messages
// in the same order, so a deposed leader's message, or one that was sent twice, has no effect even
// if the broker stores it.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/log/event_log.h"
#include "daemon/log/pulsar/entries.pb.h"

namespace armada::pulsar {

constexpr std::uint32_t kFormat = 1;

// kUnimplemented if it is a later one.
Status CheckFormat(std::uint32_t format);

std::string Encode(Entry& entry);
// None if the message is not ours.
std::optional<Entry> Decode(std::string_view message);

// Whether `a` is further on in the log than `b`.
bool IsAfter(const Cursor& a, const Cursor& b);

// Moves `cursor` past the entry, but for its message id, and returns whether the entry counts.
// kDataLoss: messages before it are missing.
StatusOr<bool> Advance(Cursor& cursor, const Entry& entry);

// Likewise for the whole state.
StatusOr<bool> Fold(State& state, const Entry& entry, std::string_view message_id);

// The last known place from which the record after `position` can be read.
const Cursor& PlaceBefore(const State& state, Position position);

}  // namespace armada::pulsar
