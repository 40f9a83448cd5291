# Build it with ./dev package, which sets the variables and takes the versions from environment.yml.
package:
  name: opgate
  version: ${{ env.get("OPGATE_VERSION") }}

source:
  path: ../..

build:
  number: 0
  script:
    env:
      CMAKE_BUILD_PARALLEL_LEVEL: ${{ env.get("OPGATE_JOBS") }}
    # The runners use the environment's Python, so the build's is not recorded.
    # CMAKE_ARGS confines the search for libraries to conda's folders, and CUDA's runtime is not there.
    content:
      - >-
        cmake -S . -B build -G Ninja ${CMAKE_ARGS} -DCMAKE_INSTALL_PREFIX="$PREFIX"
        -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"
        -DOPGATE_TESTS=OFF -DCMAKE_DISABLE_FIND_PACKAGE_Python3=ON
        -DOPGATE_PYTHONS="$PREFIX/bin/python" -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=BOTH
      - cmake --build build
      - cmake --install build --strip
      # So that the environment's Python imports the package.
      - for site in "$PREFIX"/lib/python3.*/site-packages; do echo ../../python >"$site/opgate.pth"; done

requirements:
  build:
    - gcc_linux-64
    - gxx_linux-64
    - sysroot_linux-64
    - cmake
    - ninja
  host:
    - eigen
    - fmt
    - libboost-devel
    - libffi
    - libhwy
    - libiconv
    - libtorch
    - libzip
    - nanobind
    - nlohmann_json
    - openssl
    - pugixml
    - python
    - pytorch-cpu
  run:
    # Inductor compiles the code that it generates.
    - gxx_linux-64 ${{ gxx_linux_64 }}.*
    - cloudpickle
    - numpy
    - python
    # The compiled legs load libopgate_torch.so, and LibTorch has no stable C++ interface.
    - ${{ pin_compatible("pytorch", upper_bound="x.x.x") }}

tests:
  - script:
      - cases=$PREFIX/share/opgate/assets/recurrent_gated_delta_rule
      - aclnn_runner -i "$cases/smoke_aclnn.csv"
      - e2e_runner -i "$cases/smoke_e2e.csv" --ti 0 -c
      - python -c "import opgate; opgate.generate_inputs('recurrent_gated_delta_rule')"

about:
  summary: Validates an operator's kernel on the C API, eager LibTorch and torch.compile
