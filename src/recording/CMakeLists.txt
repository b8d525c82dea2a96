find_package(nlohmann_json REQUIRED)
weft_module(recording USES clock event LIBRARIES nlohmann_json::nlohmann_json)
