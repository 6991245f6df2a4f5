add_subdirectory(api)
add_subdirectory(cluster)
add_subdirectory(objects)
add_subdirectory(runtime)
