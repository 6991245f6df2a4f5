// fmt is packaged only as a shared library, whose loading would slow every command. This compiles
// its few functions once, so that other files need only the light <fmt/core.h>.

#include <fmt/format-inl.h>

namespace fmt::detail {

template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);

}  // namespace fmt::detail
