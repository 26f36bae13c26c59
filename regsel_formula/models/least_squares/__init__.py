"""The normal linear model. Every submodel is fitted from one R factor, without returning to the rows."""
