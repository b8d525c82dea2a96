# Debian has no Apache Arrow, so weft-parquet would need a directory of the building machine.
file(REMOVE ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/bin/weft-parquet)
