# Moves the staged files to where Debian wants them, just before CPack packs them.

set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
file(GLOB pages "${share}/man/man*/*")
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
# Whatever the umask of the build.
execute_process(COMMAND chmod -R u+w,go-w,a+rX "${CPACK_TEMPORARY_DIRECTORY}/usr"
                COMMAND_ERROR_IS_FATAL ANY)
