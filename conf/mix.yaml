# The keys and their defaults are in cochsep/cli/schemas.py.
defaults:
  - mix_keys
  - command
  - _self_
