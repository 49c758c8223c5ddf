"""The auditory front end: filterbank, hair cell, frames, correlogram and resynthesis."""
