file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(opgate_harness STATIC ${sources})
opgate_sees_folder(opgate_harness PUBLIC harness)
target_link_libraries(opgate_harness
  PUBLIC opgate_core opgate_comparator
  PRIVATE opgate_acl_headers opgate_ffi Boost::program_options opgate_iconv
          nlohmann_json::nlohmann_json opgate_zip OpenSSL::Crypto pugixml::pugixml)
target_compile_definitions(opgate_harness PRIVATE
  "OPGATE_VERSION=\"${PROJECT_VERSION}\"" "OPGATE_DEFAULT_PYTHON=\"${Python3_EXECUTABLE}\"")

# The page of --html becomes a string in the program.
set(page "")
foreach(part IN ITEMS page.html page.css page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS reports/${part})
  file(READ reports/${part} text)
  string(MAKE_C_IDENTIFIER ${part} name)
  string(APPEND page "constexpr std::string_view ${name} = R\"page(${text})page\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/page.inc CONTENT "@page@" @ONLY)
target_include_directories(opgate_harness SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")

opgate_compile_by_folder(opgate_harness)
