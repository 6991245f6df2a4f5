#pragma once

// Recognises what people submit in place of a job file. Each answer says what the file is and
// what to do with it.

#include <optional>
#include <string>
#include <string_view>

#include "core/api/codec/yaml.h"

namespace armada {

// For a file that could not be read as a job file, since a job file too may begin with #!.
std::optional<std::string> RecognizeProgram(std::string_view name, std::string_view first_bytes);

// For a document that has no list of jobs.
std::optional<std::string> RecognizeDocument(const YamlNode& document);

}  // namespace armada
