opgate_add_layer(reports PUBLIC opgate_formats PRIVATE pugixml::pugixml)

# The page of --html becomes a string in the program.
set(page "")
foreach(part IN ITEMS page.html page.css page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part})
  file(READ ${part} text)
  string(MAKE_C_IDENTIFIER ${part} name)
  string(APPEND page "constexpr std::string_view ${name} = R\"page(${text})page\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/page.inc CONTENT "@page@" @ONLY)
target_include_directories(opgate_reports SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
