# The keys and their defaults are in cochsep/cli/schemas.py.
defaults:
  - demo_keys
  - command
  - _self_
