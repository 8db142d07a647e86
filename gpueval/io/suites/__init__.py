"""A suite scores models on several data sets, and checks gates for continuous integration."""
