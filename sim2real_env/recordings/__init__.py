"""Reading LeRobot data sets, v2 and v3, without LeRobot. `datasets/` writes them."""
