"""The kinds of model: logit, mixture and latent space."""
