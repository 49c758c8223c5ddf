# The keys and their defaults are in cochsep/settings/verbs.py and cochsep/tasks/unvoiced/settings.py.
defaults:
  - keys
  - command
  - pitch: null
  - _self_
