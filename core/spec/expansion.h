#pragma once

// Kubernetes' $(NAME) references, in a container's command, arguments and variables.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace armada {

using VariableLookup = std::function<std::optional<std::string>(std::string_view name)>;

// $(NAME) becomes the variable's value, or stays as it is if there is none. $$ becomes $.
std::string ExpandReferences(std::string_view text, const VariableLookup& lookup);

// The least changed text that ExpandReferences turns back into `text`, whatever the variables.
std::string EscapeReferences(std::string_view text);

}  // namespace armada
