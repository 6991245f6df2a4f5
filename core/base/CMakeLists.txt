armada_library(core_base
  SOURCES amounts.cc check.cc files.cc fmt.cc folders.cc ids.cc status.cc text.cc time.cc
  PUBLIC dep::absl)
target_include_directories(core_base SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(fmt.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
