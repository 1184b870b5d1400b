"""What takes several fits: comparisons, attachment kernels and plots."""
