"""The two small trained networks: their shapes, their weights, and what runs them."""
