"""What each of the two papers ran, and the figures that it published."""
