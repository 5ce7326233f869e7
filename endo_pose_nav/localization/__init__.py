"""From video frames and tracker samples to a corrected pose with its uncertainty."""
