"""One Gaussian for each class: moments, covariances, missing values and the search."""
