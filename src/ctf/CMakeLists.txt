find_package(nlohmann_json REQUIRED)
weft_module(ctf USES event clock LIBRARIES nlohmann_json::nlohmann_json)
