"""A small catalogue of real films and simulated viewers, to try Hoplight on."""

NOTICE = "The films are real, but a language model wrote their facts from memory. The viewers are simulated."
