# The toolchain that ./dev installs into .toolchain/.
name: opgate
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compilers and build tools. The old sysroot keeps our libraries loadable on old systems.
  - gcc_linux-64=14.3.0
  - gxx_linux-64=14.3.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  # Libraries
  - benchmark=1.9.5
  - eigen=5.0.1
  - fmt=12.1.0
  - gtest=1.18.0
  - libboost-devel=1.91.0
  - libffi=3.7.0
  - libhwy=1.4.0
  - libzip=1.12.1
  - nlohmann_json=3.12.0
  - openssl=3.6.5
  - pugixml=1.15
  # The framework path
  - python=3.13.16
  - pytorch-cpu=2.14.1
  - libtorch=2.14.1
  - nanobind=2.12.0
  - numpy=2.5.4
  - cloudpickle=3.1.2
  # Tests and linters
  - pytest=9.1.1
  - openpyxl=3.1.5
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - clang-22=22.1.0  # the built-in headers that clang-tidy needs
  - mypy=1.20.0
  - pip=26.2.1  # for import-linter, which conda-forge lacks
  - ruff=0.16.9
  - shellcheck=0.11.0
