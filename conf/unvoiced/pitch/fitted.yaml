# A correlogram tracker whose channel selection, likelihoods and dynamics `train` fits to the
# training speakers, and stores in the model. It has no neural network.
salience: fitted
sharpness: 5.0
candidates: 6
