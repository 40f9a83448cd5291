# For its headers: the stable ABI that the binding uses starts with Python 3.12.
name: opgate-python3.11
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
