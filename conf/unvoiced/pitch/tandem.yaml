# Hu and Wang's tandem algorithm, from its own initial estimate. Its keys are tandem.*.
salience: tandem
