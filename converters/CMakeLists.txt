opgate_add_layer(converters
  PUBLIC opgate_core
  PRIVATE opgate_engine opgate_formats opgate_paths opgate_reports)

add_executable(params_to_cases "${PROJECT_SOURCE_DIR}/apps/params_to_cases.cpp")
target_link_libraries(params_to_cases PRIVATE opgate_builtin opgate_converters)
