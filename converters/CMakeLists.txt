file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opgate_converters STATIC ${sources})
opgate_sees_folder(opgate_converters PUBLIC converters)
target_link_libraries(opgate_converters
  PUBLIC opgate_core
  PRIVATE opgate_harness nlohmann_json::nlohmann_json)
target_compile_definitions(opgate_converters PRIVATE
  "OPGATE_VERSION=\"${PROJECT_VERSION}\"" "OPGATE_DEFAULT_PYTHON=\"${Python3_EXECUTABLE}\"")

add_executable(params_to_cases "${PROJECT_SOURCE_DIR}/apps/params_to_cases.cpp")
target_link_libraries(params_to_cases PRIVATE opgate_builtin opgate_converters)

opgate_compile_by_folder(opgate_converters)
