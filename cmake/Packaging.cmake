# What is installed beside the two programs, and the Debian package of it all.

set(data "${CMAKE_INSTALL_DATADIR}")
install(FILES completions/armadactl.bash
        DESTINATION "${data}/bash-completion/completions" RENAME armadactl)
install(FILES completions/_armadactl DESTINATION "${data}/zsh/site-functions")
install(FILES completions/armadactl.fish DESTINATION "${data}/fish/vendor_completions.d")
install(FILES schema/job.schema.json DESTINATION "${data}/armada")
install(DIRECTORY man/ DESTINATION "${CMAKE_INSTALL_MANDIR}/man1" FILES_MATCHING PATTERN "*.1")
install(FILES man/armadad.8 DESTINATION "${CMAKE_INSTALL_MANDIR}/man8")
install(FILES README.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY docs examples DESTINATION "${CMAKE_INSTALL_DOCDIR}" PATTERN __pycache__ EXCLUDE)
install(CODE "set(BIN_FOLDER [[${CMAKE_INSTALL_BINDIR}]])\nset(DATA_FOLDER [[${data}]])")
install(SCRIPT packaging/install_units.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CPACK_PACKAGE_CONTACT "Local build <root@localhost>" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "batch job queue for one machine or a cluster")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "armadactl queues and runs jobs with no set-up, shares the machine fairly
between queues, and keeps every job through a crash. The daemon, armadad,
reads the job files and serves the API of the Armada scheduler.")
set(CPACK_STRIP_FILES ON)
# So that the units name /usr, and not the folder that the files are staged in.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_SOURCE_DIR}/packaging/debian/stage.cmake")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded on first use, so dpkg-shlibdeps does not see them.
string(REGEX MATCH "^[0-9]+\\.[0-9]+" git2_series "${PC_git2_VERSION}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4 (>= 7.85), libgit2-${git2_series}, libpq5")
# Nor does it see what our SQL needs.
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libsqlite3-0 (>= 3.37)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, git")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, git-lfs, podman | docker.io")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(script IN ITEMS postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/packaging/debian/${script}")
endforeach()
include(CPack)
