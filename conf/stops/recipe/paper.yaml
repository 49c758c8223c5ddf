# @package _global_
# Our reading of the 2003 paper. Its values are the defaults in cochsep/settings.
recipe: paper
