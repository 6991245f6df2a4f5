# Only libcurl's headers: the library is loaded when it is first needed.
pkg_check_modules(PC_curl REQUIRED QUIET libcurl>=7.85)

armada_library(core_http
  SOURCES fetch.cc libcurl.cc urls.cc
  PUBLIC core_base
  PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(core_http SYSTEM PRIVATE ${PC_curl_INCLUDE_DIRS})
