# What ./dev installs into build/nvcc/ for the preset ci, where there is no nvcc.
name: opgate-nvcc
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-nvcc-impl=13.0.88
