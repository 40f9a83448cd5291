# LibTorch from the PyTorch of Python3_EXECUTABLE. PyTorch's own package wants all of its CUDA
# libraries' headers, and our operators use none of them.
execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE facts COMMAND "${Python3_EXECUTABLE}" -c
  "import torch; print(torch.__path__[0], torch.__version__.partition('+')[0], sep=';', end='')")
list(GET facts 0 folder)
list(GET facts 1 Torch_VERSION)

add_library(c10 SHARED IMPORTED)
set_target_properties(c10 PROPERTIES IMPORTED_LOCATION "${folder}/lib/libc10.so"
  INTERFACE_INCLUDE_DIRECTORIES "${folder}/include;${folder}/include/torch/csrc/api/include")
add_library(torch SHARED IMPORTED)
set_target_properties(torch PROPERTIES IMPORTED_LOCATION "${folder}/lib/libtorch_cpu.so" INTERFACE_LINK_LIBRARIES c10)
