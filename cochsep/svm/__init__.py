"""One RBF SVM per channel: predictor, solvers, cross-validation and thresholds."""
