# Writes the systemd units. It runs at install time, as only then is the prefix known.
# Needs BIN_FOLDER and DATA_FOLDER, which may be relative to the prefix.

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
get_filename_component(PROGRAMS "${BIN_FOLDER}" ABSOLUTE BASE_DIR "${prefix}")
string(REPLACE "%" "%%" PROGRAMS "${PROGRAMS}")

macro(install_units folder suffix)
  foreach(name IN ITEMS armadad armadad-executor)
    set(path "${folder}/${name}${suffix}")
    message(STATUS "Installing: $ENV{DESTDIR}${path}")
    configure_file("${CMAKE_CURRENT_LIST_DIR}/${name}.service.in" "$ENV{DESTDIR}${path}" @ONLY
                   NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${path}")
  endforeach()
endmacro()

# Under ~/.local, systemd looks in share and not in lib.
if(prefix MATCHES "^/usr(/local)?$")
  set(user_units "${prefix}/lib")
else()
  get_filename_component(user_units "${DATA_FOLDER}" ABSOLUTE BASE_DIR "${prefix}")
endif()
set(TARGET default.target)
install_units("${user_units}/systemd/user" .service)

set(FOR_WHOM " of %i")
set(USER_LINE "\nUser=%i")
set(TARGET multi-user.target)
install_units("${prefix}/lib/systemd/system" @.service)
