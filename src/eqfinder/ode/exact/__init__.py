"""`fit`: many ways to propose constants, and the likelihood of the exact solution to judge them."""
