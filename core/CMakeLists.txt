add_subdirectory(base)
add_subdirectory(api/proto)
