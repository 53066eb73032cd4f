"""`auto`: for each task, a panel of models whose candidates one small ranker puts in order."""
