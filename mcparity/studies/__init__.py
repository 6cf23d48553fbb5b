"""Read study files and fit the built-in models. `validation` never imports this."""
