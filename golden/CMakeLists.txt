file(GLOB sources CONFIGURE_DEPENDS comparator/*.cpp)
add_library(opgate_comparator STATIC ${sources})
opgate_sees_folder(opgate_comparator PUBLIC golden/comparator)
target_link_libraries(opgate_comparator PUBLIC opgate_core PRIVATE opgate_highway)

file(GLOB sources CONFIGURE_DEPENDS ops/*.cpp)
opgate_add_golden_modules(opgate_golden ${sources})

add_library(opgate_golden_loader STATIC loader.cpp)
opgate_sees_folder(opgate_golden_loader PUBLIC golden)
target_link_libraries(opgate_golden_loader PUBLIC opgate_core)
add_dependencies(opgate_golden_loader opgate_golden)
opgate_compile_by_folder(opgate_comparator)
