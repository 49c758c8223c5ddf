# The keys and their defaults are in cochsep/cli/schemas.py.
defaults:
  - separate_keys
  - command
  - _self_
