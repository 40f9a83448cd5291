file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opgate_core STATIC ${sources})
opgate_sees_folder(opgate_core PUBLIC core)
target_link_libraries(opgate_core
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE opgate_highway ${CMAKE_DL_LIBS})
opgate_compile_by_folder(opgate_core)
