option(ARMADA_LOOKOUT "Build the web page into armadad, which takes Node.js 18 or later" ON)

if(NOT ARMADA_LOOKOUT)
  armada_library(web_assets SOURCES no_assets.cc)
  return()
endif()

find_program(NODE_PROGRAM node)
set(vite "${CMAKE_CURRENT_SOURCE_DIR}/node_modules/vite/bin/vite.js")
if(NOT NODE_PROGRAM OR NOT EXISTS "${vite}")
  message(FATAL_ERROR "The web page needs Node.js and its packages. Run `scripts/install-deps web`, "
                      "or leave the page out with -DARMADA_LOOKOUT=OFF.")
endif()

file(GLOB_RECURSE inputs CONFIGURE_DEPENDS src/* "${PROJECT_SOURCE_DIR}/core/api/*.proto")
set(page "${CMAKE_CURRENT_BINARY_DIR}/page")
set(source "${CMAKE_CURRENT_BINARY_DIR}/assets.cc")
add_custom_command(
  OUTPUT "${source}"
  BYPRODUCTS "${source}.bin"
  COMMAND "${CMAKE_COMMAND}" -E env "PROTOC=${PROTOC_PROGRAM}" tools/generate
  COMMAND "${NODE_PROGRAM}" "${vite}" build --logLevel warn --emptyOutDir --outDir "${page}"
  COMMAND "${NODE_PROGRAM}" tools/embed.js "${page}" "${source}"
  DEPENDS ${inputs} index.html package-lock.json tsconfig.json vite.config.ts tools/embed.js
          tools/generate
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMENT "Building the web page"
  VERBATIM)
armada_library(web_assets SOURCES "${source}")
set_target_properties(web_assets PROPERTIES UNITY_BUILD OFF)

# Never built. It gives clang-tidy a command for the source that this configuration leaves out.
add_library(web_no_assets OBJECT EXCLUDE_FROM_ALL no_assets.cc)
target_link_libraries(web_no_assets PRIVATE web_assets)
armada_sources(web_no_assets)
