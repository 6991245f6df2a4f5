#pragma once

// Armada's events and states, as news for the engine. All text is bounded here.

#include <optional>
#include <string>

#include "core/api/proto/armada/event.pb.h"
#include "core/engine/remote_messages.h"

namespace armada {

// Empty for a kind of event that is not known.
const std::string& JobIdOf(const api::EventMessage& event);

// Whether the event says why a run ends, ahead of the `failed` event that ends it.
bool IsPrelude(const api::EventMessage& event);
// What such an event says.
v1::Outcome PreludeOf(const api::EventMessage& event);

// Without its job and key. Nothing for an event that changes nothing here, nor for `submitted`.
std::optional<RemoteNews> NewsOf(const api::EventMessage& event, const v1::Outcome* prelude);

// For a job whose last events are gone, and of which only the state is known.
RemoteNews NewsOfState(api::JobState state, const std::string& remote);

}  // namespace armada
