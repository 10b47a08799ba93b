"""Training for F directly: the multivariate SVM and its latent form."""
