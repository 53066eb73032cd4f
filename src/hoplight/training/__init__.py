"""The one training loop, and the optimiser, losses and samplers that models share."""
