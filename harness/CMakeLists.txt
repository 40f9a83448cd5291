file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(opgate_harness STATIC ${sources})
opgate_sees_folder(opgate_harness PUBLIC harness)
target_link_libraries(opgate_harness
  PUBLIC opgate_core opgate_comparator
  PRIVATE opgate_acl_headers opgate_ffi Boost::program_options opgate_iconv
          nlohmann_json::nlohmann_json opgate_zip OpenSSL::Crypto pugixml::pugixml)
set_source_files_properties(runner/options.cpp PROPERTIES COMPILE_DEFINITIONS
  "OPGATE_VERSION=\"${PROJECT_VERSION}\";OPGATE_DEFAULT_PYTHON=\"${Python3_EXECUTABLE}\"")
