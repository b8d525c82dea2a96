find_path(WEFT_PROTOZERO protozero/varint.hpp REQUIRED)
weft_module(output USES model)
target_include_directories(weft_output SYSTEM PRIVATE ${WEFT_PROTOZERO})
add_subdirectory(parquet/encoder)
