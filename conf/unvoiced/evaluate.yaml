# The keys and their defaults are in cochsep/cli/schemas.
defaults:
  - keys
  - command
  - pitch: null
  - _self_
