"""Photos to states: estimators and their training, render-and-compare, and tracking."""
