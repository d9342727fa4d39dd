"""`uvqa serve`: the web page on which runs answer side by side."""
