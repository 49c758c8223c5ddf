# @package _global_
# The best that has been measured at high speed.
recipe: default
method: grouping
full_band: true
voices:
  enabled: true
refiner:
  enabled: true
