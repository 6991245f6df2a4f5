#pragma once

#include <libpq-fe.h>

#include "core/base/status.h"

// clang-format off
#define ARMADA_PQ_FUNCTIONS(F)                                                                     \
  F(clear) F(connectdbParams) F(conninfoFree) F(conninfoParse) F(consumeInput) F(errorMessage)     \
  F(finish) F(flush) F(freemem) F(getResult) F(getlength) F(getvalue) F(isBusy) F(notifies)        \
  F(ntuples) F(resultErrorField) F(resultStatus) F(sendQuery) F(sendQueryParams)     \
  F(setNoticeProcessor) F(setnonblocking) F(socket) F(status)
// clang-format on

namespace armada::postgres {

// The functions that we use, without their prefix. libpq brings some twenty shared libraries with
// it, and most daemons never need it, so it is loaded on first use.
struct Libpq {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared.
#define ARMADA_PQ_MEMBER(name) decltype(&PQ##name) name;
  ARMADA_PQ_FUNCTIONS(ARMADA_PQ_MEMBER)
#undef ARMADA_PQ_MEMBER
};

// Thread-safe. It stays loaded.
StatusOr<const Libpq*> LoadLibpq();

}  // namespace armada::postgres
