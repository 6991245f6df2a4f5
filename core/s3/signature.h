#pragma once

// Signature Version 4. libcurl has it too, but 7.88 signs a query as it is written and sends no
// digest of the body, which S3 requires.

#include <string>
#include <string_view>
#include <vector>

#include "core/base/time.h"
#include "core/s3/access.h"
#include "core/s3/request.h"

namespace armada {

struct SignedRequest {
  std::string url;
  std::vector<std::string> header_lines;
};

SignedRequest SignS3Request(const S3Access& access, const S3Request& request, Time now);

// The value of a Content-MD5 header.
std::string ContentMd5(std::string_view body);

}  // namespace armada
