"""Real films with simulated viewers, and a simulated grocer, to try Hoplight on."""

NOTICE = "The films are real, but a language model wrote their facts from memory. The viewers are simulated."
SHOP_NOTICE = "The shop, its products and its shoppers are all simulated."
