# What ./dev package installs into build/packager/.
name: opgate-packager
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63.0
