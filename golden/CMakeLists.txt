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

file(GLOB sources CONFIGURE_DEPENDS ensemble/*.cpp)
add_library(opgate_ensemble STATIC ${sources})
opgate_sees_folder(opgate_ensemble PUBLIC golden/ensemble)
target_link_libraries(opgate_ensemble PUBLIC opgate_comparator PRIVATE opgate_highway)
# Its loops are plain C++, which the compiler turns into vector code for each Highway target.
target_compile_options(opgate_ensemble PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math)
opgate_compile_by_folder(opgate_ensemble)
