"""A class for each kind of predictions. Each makes the tallies that its metrics need, and reads them."""
