# What ./dev package installs into build/packager/.
name: opgate-packager
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63.0
  - python=3.13
  - nanobind=2.12.0
  - python-build
  - scikit-build-core
  - auditwheel
  - patchelf
  - wheel
