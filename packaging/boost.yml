# The wheel's Boost. It is loaded into a user's Python, so it must run on the system's C++ runtime.
name: opgate-boost
channels:
  - conda-forge
  - nodefaults
dependencies:
  - boost-cpp=1.78.0
