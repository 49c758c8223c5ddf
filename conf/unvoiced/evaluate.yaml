# The keys and their defaults are in cochsep/cli/schemas.py.
defaults:
  - keys
  - command
  - pitch: null
  - _self_
