"""A module for each way of laying a recording out in a folder, with `recognises(folder)` and `read(...)`."""
