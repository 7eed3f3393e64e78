"""The mathematics. Equation numbers refer to Serra et al. (2017), Bayesian K-SVD."""
