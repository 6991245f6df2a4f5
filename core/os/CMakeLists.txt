armada_library(core_os
  SOURCES addresses.cc file_systems.cc home.cc launch.cc service.cc sockets.cc system.cc
  PUBLIC core_base)
set_source_files_properties(system.cc PROPERTIES
  COMPILE_DEFINITIONS ARMADA_VERSION="${PROJECT_VERSION}")
