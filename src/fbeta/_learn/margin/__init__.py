"""The solvers of the multivariate SVM, in the primal, in the dual and with latent variables."""
