"""The compiled sums behind the operators."""
