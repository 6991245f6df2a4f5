# Only libgit2's headers: the library is loaded when it is first needed.
pkg_check_modules(PC_git2 REQUIRED QUIET libgit2>=1.5)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" git2_abi "${PC_git2_VERSION}")

armada_library(core_git
  SOURCES environment.cc freeze.cc libgit2.cc packer.cc parts.cc path_rules.cc pin.cc programs.cc
          remote.cc restore.cc
  PUBLIC core_os files_protos
  PRIVATE dep::grpc ${CMAKE_DL_LIBS})  # gRPC brings OpenSSL, for SHA-256.
target_include_directories(core_git SYSTEM PRIVATE ${PC_git2_INCLUDE_DIRS})
target_compile_definitions(core_git PRIVATE ARMADA_LIBGIT2="libgit2.so.${git2_abi}")
