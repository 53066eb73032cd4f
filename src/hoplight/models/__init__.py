"""The models, and the contract that they share. A model knows integers only."""
