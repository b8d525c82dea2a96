find_package(simdjson REQUIRED)
weft_module(formats USES ctf dat)
target_link_libraries(weft_formats PRIVATE simdjson::simdjson)
