"""The models. Each knows integers only, and meets the contract in `base`."""
