"""`FBetaClassifier`: any classifier, tuned on its out-of-fold scores."""
