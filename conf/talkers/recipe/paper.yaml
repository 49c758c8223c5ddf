# @package _global_
# The published method. Its values are the defaults in cochsep/settings.
recipe: paper
