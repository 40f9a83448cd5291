file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(opgate_assets STATIC ${sources})
opgate_sees_folder(opgate_assets PUBLIC assets)
target_link_libraries(opgate_assets PUBLIC opgate_core PRIVATE opgate_golden_loader)
