"""From two stretches of baskets to the stories that set them apart."""
