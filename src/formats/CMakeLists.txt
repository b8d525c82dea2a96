find_package(simdjson REQUIRED)
weft_module(formats USES ctf dat recording symbols)
target_link_libraries(weft_formats PRIVATE simdjson::simdjson)
