# Changes the installed files, before they are packed, to what Debian expects.
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)
# Debian has no Apache Arrow, so weft-parquet would need a directory of the building machine.
file(REMOVE ${usr}/bin/weft-parquet)
file(REMOVE_RECURSE ${usr}/share/zsh/site-functions)
file(COPY_FILE ${usr}/share/doc/weft/LICENSE ${usr}/share/doc/weft/copyright)
file(GLOB pages ${usr}/share/man/man1/*.1)
if(pages)
  execute_process(COMMAND gzip -9nf ${pages} COMMAND_ERROR_IS_FATAL ANY)
endif()
